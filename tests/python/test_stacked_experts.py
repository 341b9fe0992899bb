"""`from_pretrained` on checkpoints that have all of a layer's experts in one tensor."""

import json

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from safetensors.torch import save_file

import gemmd
import gemmd.torch
from accuracy import relative_error
from checkpoints import FP8_STATEMENT, SIZES
from daemons import PROGRAMS
from observing import launched

EXPERTS = 3
TEXT = SIZES | {"hidden_size": 256, "num_experts": EXPERTS, "num_experts_per_tok": 2}
TEXT |= {"num_local_experts": EXPERTS, "moe_intermediate_size": 256}
VISION = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "patch_size": 2}
VISION |= {"out_hidden_size": 256, "num_position_embeddings": 4, "deepstack_visual_indexes": []}
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
WEIGHTS_ONLY = {
    "quant_method": "compressed-tensors",
    "config_groups": {"all": {"weights": {"type": "float", "num_bits": 8}}},
}


def fp8(rows, columns, suffix="_scale_inv", stored=lambda scale: scale):
    """With a scale for each block of this size, where None is the whole axis."""

    def quantize(shape):
        _, height, width = shape
        block = (rows or height, columns or width)
        codes = torch.randn(shape).to(torch.float8_e4m3fn)
        scale = (torch.rand(EXPERTS, -(-height // block[0]), -(-width // block[1])) + 0.2) / 10
        scale = scale[:1].expand_as(scale) if stored(scale).numel() == 1 else scale
        spread = scale.repeat_interleave(block[0], 1).repeat_interleave(block[1], 2)
        return {"": codes, suffix: stored(scale)}, codes.float() * spread[:, :height, :width]

    return quantize


def turned(quantize, turns_scale=True):
    def quantize_turned(shape):
        tensors, values = quantize(shape)
        return {end: t.mT if turns_scale or not end else t for end, t in tensors.items()}, values

    return quantize_turned


def mxfp4(shape):
    experts, k, n = shape
    codes = torch.randint(16, (experts, n, k // 32, 32))
    scales = torch.randint(121, 124, (experts, n, k // 32))
    values = (E2M1[codes] * 2.0 ** (scales[..., None] - 127)).flatten(2).mT
    return {
        "_blocks": (codes[..., ::2] + 16 * codes[..., 1::2]).byte(),
        "_scales": scales.byte(),
    }, values


def write(folder, kind, quantize, statement, change=None, **sizes):
    """Returns the model in f32 with the same values, and its experts' path."""
    if kind == "qwen3_vl_moe":
        rope = {"rope_type": "default", "mrope_section": [4, 6, 6]}
        text = TEXT | sizes | {"rope_parameters": rope}
        config = transformers.Qwen3VLMoeConfig(text_config=text, vision_config=VISION)
        model = transformers.Qwen3VLMoeForConditionalGeneration(config)
    else:
        config = transformers.AutoConfig.for_model(kind, **TEXT | sizes)
        model = transformers.AutoModelForCausalLM.from_config(config)
    tensors = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    for name, parameter in model.requires_grad_(False).named_parameters():
        if name.endswith("_proj_bias"):
            tensors[name] = parameter.normal_()
        elif parameter.dim() == 3:
            stored, values = quantize(tensors.pop(name).shape)
            parameter.copy_(values)
            tensors |= {name + end: tensor for end, tensor in stored.items()}
            path = name.rpartition(".")[0]
    if change is not None:
        change(tensors, path)
    save_file({n: t.contiguous() for n, t in tensors.items()}, folder / "model.safetensors")
    stated = config.to_dict() | {"architectures": [type(model).__name__], "dtype": "float32"}
    (folder / "config.json").write_text(json.dumps(stated | {"quantization_config": statement}))
    return model, path


def load(folder):
    return gemmd.torch.from_pretrained(folder, on_miss="never")


def output_of(experts):
    x = 3 * torch.randn(5, 256, generator=torch.Generator().manual_seed(1))
    ids = torch.tensor([[0, 1], [2, 0], [1, 2], [2, 1], [0, 2]])
    with torch.no_grad():
        return experts(x, ids, torch.tensor([[0.25, 0.75]] * 5))


BLOCKS = fp8(128, 128)
# Each has a model, its stacks' form and its sizes.
FORMS = {
    "blocks": ("qwen3_moe", BLOCKS, {}),
    "blocks that the gate and up share whole": ("qwen3_moe", BLOCKS, {"moe_intermediate_size": 64}),
    "rows": ("mixtral", fp8(1, None, "_scale"), {}),
    "a vector of rows": ("mixtral", fp8(1, None, "_weight_scale", lambda s: s[..., 0]), {}),
    "one for each expert": ("mixtral", fp8(None, None, "_weight_scale", torch.flatten), {}),
    "one for all": ("mixtral", fp8(None, None, "_weight_scale", lambda s: s[0, 0, 0]), {}),
    "turned blocks": ("qwen3_vl_moe", turned(BLOCKS), {"moe_intermediate_size": 384}),
    "turned but for rows": (
        "qwen3_vl_moe",
        turned(fp8(1, None), turns_scale=False),
        {"moe_intermediate_size": 96},
    ),
    "not turned, though it may be": ("qwen3_vl_moe", BLOCKS, {"moe_intermediate_size": 384}),
    "interleaved rows": ("gpt_oss", fp8(None, 1, "_scale"), {"intermediate_size": 96}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_stack_of_fp8_has_its_values_and_is_held_once(tmp_path, form):
    kind, quantize, sizes = FORMS[form]
    exact, path = write(tmp_path, kind, quantize, WEIGHTS_ONLY, **sizes)
    experts, theirs = load(tmp_path).get_submodule(path), exact.get_submodule(path)
    with launched() as calls:
        assert relative_error(output_of(experts), output_of(theirs)) < 1e-5
    assert [(call["b_dtype"], call["gate"]) for call in calls] == [("e4m3", True), ("e4m3", False)]
    held = sum(each.untyped_storage().nbytes() for each in experts.buffers())
    assert held < 1.1 * (theirs.gate_up_proj.numel() + theirs.down_proj.numel())


def one_by_one(tensors, path):
    for name in [name for name in tensors if name.startswith(path)]:
        stack, end = tensors.pop(name), name.partition("_proj")[2]
        parts = ("gate", "up") if "gate_up" in name else ("down",)
        for expert, both in enumerate(stack):
            for part, tensor in zip(parts, both.chunk(len(parts)), strict=True):
                tensors[f"{path}.{expert}.{part}_proj.weight{end}"] = tensor.clone()


def test_a_stack_runs_as_its_experts_stored_apart_do_and_is_tuned_ahead(tmp_path, daemon):
    torch.manual_seed(1)
    _, path = write(tmp_path, "qwen3_moe", BLOCKS, FP8_STATEMENT)
    daemon.run(PROGRAMS / "gemmctl", "tune", tmp_path, "--tokens", "5", "--problem-budget", "0.02")
    gemmd.refresh()
    model = load(tmp_path)
    with launched() as calls:
        stacked = output_of(model.get_submodule(path))
    assert [call["quantize_a"] for call in calls] == ["block", "block"]
    assert [row.missed for row in gemmd.torch.report(model).layers if row.misses] == []

    # Only now does it get the same kernels, and so the same bits.
    torch.manual_seed(1)
    (tmp_path / "apart").mkdir()
    write(tmp_path / "apart", "qwen3_moe", BLOCKS, FP8_STATEMENT, one_by_one)
    assert torch.equal(output_of(load(tmp_path / "apart").get_submodule(path)), stacked)


def test_gpt_osss_blocks_are_held_once_and_its_gate_is_fused(tmp_path):
    exact, path = write(tmp_path, "gpt_oss", mxfp4, {"quant_method": "mxfp4"})
    experts, theirs = load(tmp_path).get_submodule(path), exact.get_submodule(path)
    for run in (experts, torch.compile(experts, backend="aot_eager", fullgraph=True)):
        with launched() as calls:
            assert relative_error(output_of(run), output_of(theirs)) < 1e-5
        assert [call["activation"] for call in calls] == ["swiglu_oai", "none"]
    held = sum(each.untyped_storage().nbytes() for each in experts.buffers())
    assert held < 1.1 * (theirs.gate_up_proj.numel() + theirs.down_proj.numel()) * 17 / 32
    for each in (experts, theirs):
        each._apply_gate = lambda both: both[..., ::2] - both[..., 1::2]
    assert relative_error(output_of(experts), output_of(theirs)) < 1e-5


def changing(name, change):
    return lambda tensors, path: tensors.update(
        {f"{path}.{name}": change(tensors[f"{path}.{name}"])}
    )


def widened(tensors, path):
    for name in ("gate_up_proj", "down_proj"):
        tensors[f"{path}.{name}"] = tensors[f"{path}.{name}"].float()


@pytest.mark.parametrize(
    ("change", "inner", "message"),
    [
        (lambda t, path: t.pop(f"{path}.down_proj_scale_inv"), 128, "down_proj: .* is missing"),
        (changing("down_proj_scale_inv", lambda s: s[:2]), 128, "down_proj: .* has 3 experts"),
        (
            changing("down_proj_scale_inv", lambda s: s.mT),
            128,
            r"down_proj: its scales are \[1, 2\]",
        ),
        (changing("down_proj", lambda w: w.mT), 128, r"down_proj: .* must be \[3, 256, 128\]"),
        (changing("down_proj", lambda w: w.view(torch.int8)), 128, "down_proj: .* only as FP8"),
        (widened, 128, "scales something that is not stored quantised"),
        (None, 192, "gate_up_proj: its gate and up projections share blocks"),
    ],
)
def test_a_stack_that_cannot_be_read_is_named_with_the_cause(tmp_path, change, inner, message):
    write(tmp_path, "qwen3_moe", BLOCKS, FP8_STATEMENT, change, moe_intermediate_size=inner)
    with pytest.raises(gemmd.Error, match=f"cannot load the layer .*experts.*{message}"):
        load(tmp_path)


def test_experts_outside_the_registry_are_refused(tmp_path):
    write(tmp_path, "llama4_text", fp8(None, 1, "_scale"), {"quant_method": "fbgemm_fp8"})
    with pytest.raises(gemmd.UnsupportedError, match="a quantised Llama4TextExperts"):
        load(tmp_path)
