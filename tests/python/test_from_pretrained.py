"""`gemmd.torch.from_pretrained`, packed layers, and transformers' own FP8 layers."""

import copy
import functools
import json
import pickle

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

import checkpoints
import fusing
import gemmd
import gemmd.torch
from accuracy import relative_error
from checkpoints import FP8_STATEMENT, block_fp8, gptq, gptq_statement, mxfp8
from daemons import PROGRAMS
from observing import launched

LAYER = "model.layers.0.mlp.down_proj"
MIXTURES = {
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128},
}
# e4m3 keeps four bits of each input, an error of 2.6%, and a block has four products in turn.
FP8_INPUTS_ERROR = 0.08


def tokens(device="cpu"):
    return torch.arange(3, 23, device=device).reshape(2, 10)


def load(folder, **options):
    return gemmd.torch.from_pretrained(folder, on_miss="never", **options)


def logits_error(model, exact):
    with torch.no_grad():
        return relative_error(model(tokens(model.device)).logits.cpu(), exact(tokens()).logits)


@pytest.mark.parametrize("act_order", [False, True])
@pytest.mark.parametrize("version", [1, 2])
def test_both_versions_of_gptq(tmp_path, version, act_order, device):
    quantize = functools.partial(gptq, version=version, act_order=act_order)
    exact = checkpoints.write(tmp_path, quantize, gptq_statement(version, desc_act=act_order))
    model = load(tmp_path, device_map=device)
    weight = model.get_submodule(LAYER).packed.unpack().t()
    assert torch.equal(weight.cpu(), exact.get_submodule(LAYER).weight)
    assert logits_error(model, exact) < 1e-5
    assert gemmd.torch.report(model).share == 1


@pytest.mark.parametrize(("version", "stored"), [(1, 7), (2, 8)])
def test_each_version_has_its_own_way_to_store_a_zero_of_8(tmp_path, version, stored):
    def change(tensors):
        tensors[f"{LAYER}.qweight"] = checkpoints.words(torch.full((128, 256), 8)).t()
        tensors[f"{LAYER}.qzeros"] = checkpoints.words(torch.full((8, 128), stored))

    checkpoints.write(tmp_path, gptq, gptq_statement(version), change=change)
    assert not load(tmp_path).get_submodule(LAYER)(torch.ones(256)).any()


def test_no_weight_is_ever_held_in_floats(tmp_path):
    checkpoints.write(tmp_path, gptq, gptq_statement(), intermediate_size=1024)
    sizes = [0]

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args, kwargs=None):
            result = op(*args, **kwargs or {})
            if torch.is_tensor(result) and result.is_floating_point() and not result.is_meta:
                sizes.append(result.untyped_storage().nbytes() // result.itemsize)
            return result

    with Watch():
        model = load(tmp_path, dtype="bfloat16")
    assert max(sizes) < 1024 * 128 / 2
    assert model.get_memory_footprint() <= 1.1 * (tmp_path / "model.safetensors").stat().st_size


def with_adapters(model):
    """LoRA's: for each linear layer, two thin ones beside it."""
    adapters = []
    model.requires_grad_(False)
    torch.manual_seed(2)
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.Linear) and name.endswith("_proj"):
            down, up = (
                torch.randn(4, size) / 20 for size in (layer.in_features, layer.out_features)
            )
            down, up = (each.to(model.device).requires_grad_() for each in (down, up))
            layer.register_forward_hook(lambda _, x, y, d=down, u=up: y + x[0] @ d.t() @ u)
            adapters += [down, up]
    return adapters


def adapter_gradients(model):
    adapters, ids = with_adapters(model), tokens(model.device)
    gradients = torch.autograd.grad(model(ids, labels=ids).loss, adapters)
    return torch.cat([each.flatten().cpu() for each in gradients])


@pytest.mark.parametrize("kind", ["llama", *MIXTURES])
@pytest.mark.parametrize(
    ("quantize", "statement", "limit"),
    [(gptq, gptq_statement(), 1e-5), (block_fp8, FP8_STATEMENT, 2 * FP8_INPUTS_ERROR)],
    ids=["gptq", "fp8"],
)
def test_gradients_reach_adapters_through_layers_and_experts(
    tmp_path, kind, quantize, statement, limit
):
    # With every expert chosen, no rounding can change the routing.
    sizes = MIXTURES.get(kind, {}) | ({} if kind == "llama" else {"num_experts_per_tok": 4})
    exact = checkpoints.write(tmp_path, quantize, statement, kind, **sizes)
    model = load(tmp_path)
    assert logits_error(model, exact) < limit
    assert relative_error(adapter_gradients(model), adapter_gradients(exact)) < limit


@pytest.mark.parametrize("kind", MIXTURES)
def test_experts_are_two_calls_that_the_report_counts(tmp_path, kind, device):
    exact = checkpoints.write(tmp_path, gptq, gptq_statement(), kind, **MIXTURES[kind])
    model = load(tmp_path, device_map=device)
    with launched() as calls:
        assert logits_error(model, exact) < 1e-5
    assert len(calls) == 4 + 2 + 1
    [down] = (row for row in gemmd.torch.report(model).layers if row.name.endswith("experts.down"))
    assert (down.taken, down.dtype, down.hits + down.misses) == (True, "int4", 1)


@pytest.mark.parametrize("kind", ["llama", *MIXTURES])
@pytest.mark.parametrize(
    ("quantize", "statement"),
    [(gptq, gptq_statement()), (block_fp8, FP8_STATEMENT), (mxfp8, {"quant_method": "mxfp8"})],
    ids=["gptq", "fp8", "mxfp8"],
)
def test_after_gemmctl_tune_inference_and_training_tune_nothing(
    tmp_path, daemon, kind, quantize, statement
):
    checkpoints.write(tmp_path, quantize, statement, kind, **MIXTURES.get(kind, {}))
    daemon.run(PROGRAMS / "gemmctl", "tune", tmp_path, "--tokens", "20", "--train")
    gemmd.refresh()
    model = load(tmp_path)
    logits_error(model, model)
    adapter_gradients(model)
    assert [row.missed for row in gemmd.torch.report(model).layers if row.misses] == []


def test_a_loaded_model_compiles_copies_casts_and_generates(tmp_path):
    exact = checkpoints.write(tmp_path, gptq, gptq_statement(), "mixtral", **MIXTURES["mixtral"])
    model = load(tmp_path)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    assert logits_error(compiled, exact) < 1e-5
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert logits_error(other, exact) < 1e-5
    options = {"max_new_tokens": 3, "do_sample": False, "pad_token_id": 0}
    assert torch.equal(model.generate(tokens(), **options), exact.generate(tokens(), **options))
    assert logits_error(model.half(), exact) < 1e-2
    for part in (model, model.model):
        with pytest.raises(gemmd.UnsupportedError, match="never stored"):
            part.save_pretrained(tmp_path / "again")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_packed_weight_passes_gradients_and_is_traced(dtype, device):
    codes = torch.randint(16, (96, 40), dtype=torch.uint8, device=device)
    weight = gemmd.pack(codes, torch.full((3, 40), 0.25, device=device), dtype="int4")
    values = (codes.double() - 8) / 4
    x = torch.randint(-2, 3, (2, 5, 96), device=device).to(dtype).requires_grad_()
    bias = torch.ones(40, dtype=dtype, device=device, requires_grad=True)
    y = gemmd.torch.linear(x, weight.mT, bias, on_miss="never")
    y.sum().backward()
    assert torch.equal(y, (x.double() @ values + 1).to(dtype))
    assert torch.equal(x.grad, values.sum(1).to(dtype).expand_as(x))
    assert (bias.grad == 10).all()
    traced = torch.compile(
        lambda a: gemmd.matmul(a, weight, on_miss="never"), backend="aot_eager", fullgraph=True
    )
    assert torch.equal(traced(x.detach()), (x.double() @ values).to(dtype))


def small_weight():
    """Packed from NumPy's arrays, and its values."""
    codes = torch.randint(16, (32, 8), dtype=torch.uint8)
    return gemmd.pack(codes.numpy(), 0.25, dtype="int4"), (codes.float() - 8) / 4


def test_the_compiler_traces_a_packed_weights_transpose_and_parts():
    codes = torch.randint(16, (2, 32, 8), dtype=torch.uint8)
    stack, values = gemmd.pack(codes, 0.25, dtype="int4"), (codes.float() - 8) / 4

    def there_and_back(x):
        y = gemmd.torch.linear(x, stack[0].mT, on_miss="never")
        return gemmd.matmul(y, stack[1].mT, on_miss="never")

    x = torch.ones(3, 32)
    traced = torch.compile(there_and_back, backend="aot_eager", fullgraph=True)
    assert torch.equal(traced(x), x @ values[0] @ values[1].t())


def test_a_layer_whose_bytes_were_cast_says_so():
    layer = gemmd.torch.PackedLinear(small_weight()[0], on_miss="never").type(torch.float32)
    with pytest.raises(gemmd.InvalidArgumentError, match=r"as Module\.type does"):
        layer(torch.ones(1, layer.in_features))


def test_a_layer_on_the_meta_device_gives_its_shape():
    layer = gemmd.torch.PackedLinear(small_weight()[0], on_miss="never").to("meta")
    out = layer(torch.empty(3, layer.in_features, dtype=torch.bfloat16, device="meta"))
    assert (out.shape, out.is_meta) == ((3, layer.out_features), True)


@pytest.mark.parametrize("trains", [False, True])
def test_packed_experts_name_shapes_that_disagree(tmp_path, trains):
    checkpoints.write(tmp_path, gptq, gptq_statement(), "mixtral", **MIXTURES["mixtral"])
    experts = load(tmp_path, dtype=torch.float32).model.layers[0].mlp.experts
    x = torch.randn(3, 128, requires_grad=trains)
    with pytest.raises(gemmd.InvalidArgumentError, match=r"ids of \[3, 2\] and weights of \[3, 1"):
        experts(x, torch.zeros(3, 2).long(), torch.ones(3, 1))


def test_a_layer_takes_numpys_codes_in_reverse():
    codes = torch.randint(-8, 8, (16, 8), dtype=torch.int8)
    layer = gemmd.torch.PackedLinear(
        gemmd.pack(codes.numpy()[::-1], 1, dtype="int8"), on_miss="never"
    )
    assert torch.equal(layer(torch.eye(16)), codes.flip(0).float())


@pytest.mark.parametrize("jacobian", [torch.func.jacfwd, torch.func.jacrev])
def test_torch_func_differentiates_a_packed_layer(jacobian):
    weight, values = small_weight()
    layer = functools.partial(gemmd.torch.linear, on_miss="never")
    by_x, by_bias = jacobian(layer, (0, 2))(torch.ones(32), weight.mT, torch.ones(8))
    assert torch.equal(by_x, values.t())
    assert torch.equal(by_bias, torch.eye(8))


@pytest.mark.parametrize("kind", ["llama", "mixtral"])
def test_a_tangent_passes_through_packed_layers_and_experts(tmp_path, kind):
    def tangent(model):
        with torch.no_grad(), forward_ad.dual_level():
            return forward_ad.unpack_dual(model.model.layers[0].mlp(forward_ad.make_dual(x, dx)))[1]

    exact = checkpoints.write(tmp_path, gptq, gptq_statement(), kind, **MIXTURES.get(kind, {}))
    exact.set_experts_implementation("eager")
    x, dx = torch.randn(1, 3, 128), torch.randn(1, 3, 128)
    assert relative_error(tangent(load(tmp_path)), tangent(exact)) < 1e-5


def in_transformers_fp8(folder, exact):
    """As transformers loads it for a GPU. For a CPU it would widen the weights."""
    from transformers.integrations.finegrained_fp8 import replace_with_fp8_linear

    ours, model = load(folder), copy.deepcopy(exact)
    config = transformers.FineGrainedFP8Config()
    replace_with_fp8_linear(model, ["lm_head"], config, pre_quantized=True)
    for name, module in model.named_modules():
        own = ours.get_submodule(name) if "FP8" in type(module).__name__ else None
        for target, parts in (
            ("weight", ["codes"]),
            ("gate_up_proj", ["gate", "up"]),
            ("down_proj", ["down"]),
        ):
            if own is not None and hasattr(module, target):
                for end, dtype in (("", torch.float8_e4m3fn), ("_scale", torch.float32)):
                    joined = torch.cat([getattr(own, part + end) for part in parts], -1)
                    parameter = torch.nn.Parameter(joined.mT.contiguous().view(dtype), False)
                    setattr(module, target + end.replace("scale", "scale_inv"), parameter)
    return model, ours


@pytest.mark.parametrize("kind", ["llama", "qwen3_moe"])
def test_accelerate_takes_transformers_own_fp8_layers(tmp_path, kind):
    exact = checkpoints.write(tmp_path, block_fp8, FP8_STATEMENT, kind, **MIXTURES.get(kind, {}))
    model, ours = in_transformers_fp8(tmp_path, exact)
    classes = [type(module) for module in model.modules()]
    gemmd.torch.accelerate(model, on_miss="never")
    assert logits_error(model, ours) == 0
    assert all(row.taken for row in gemmd.torch.report(model).layers if row.dtype == "e4m3")
    assert gemmd.torch.report(model).share > 0.99
    assert [type(module) for module in gemmd.torch.restore(model).modules()] == classes


def test_transformers_own_fp8_layers_are_fused_when_compiled(tmp_path):
    exact = checkpoints.write(tmp_path, block_fp8, FP8_STATEMENT)
    model, ours = in_transformers_fp8(tmp_path, exact)
    gemmd.torch.accelerate(model, on_miss="never")
    with torch.no_grad(), launched() as calls:
        logits = fusing.compiled(model)(tokens(), use_cache=False).logits
    kinds = ["plain"] * 3 + ["residual", "silu gate", "residual", "plain"]
    assert [fusing.kind_of(call) for call in calls] == kinds
    assert relative_error(logits, ours(tokens()).logits.detach()) < 1e-3


@pytest.mark.gpu
def test_fp8_layers_are_taken_on_a_gpu(tmp_path):
    exact = checkpoints.write(tmp_path, block_fp8, FP8_STATEMENT)
    model = in_transformers_fp8(tmp_path, exact)[0].cuda()
    assert logits_error(gemmd.torch.accelerate(model), exact) < FP8_INPUTS_ERROR
    assert gemmd.torch.report(model).share > 0.99


def without(name):
    return lambda tensors: tensors.pop(name)


def giving(name, tensor):
    return lambda tensors: tensors.update({name: tensor})


@pytest.mark.parametrize(
    ("statement", "change", "message"),
    [
        ({"bits": 3}, None, "gptq_v2 weights of 3 bits"),
        ({"checkpoint_format": "marlin"}, None, "format 'marlin'"),
        ({"quant_method": "awq", "version": "gemv"}, None, "version 'gemv'"),
        ({"quant_method": "hqq"}, None, "method 'hqq'"),
        ({"quant_method": "awq"}, None, r"qweight is \[\d+, \d+\], but by the config"),
        ({"quant_method": "fp8"}, None, "no config says that it is GPTQ's or AWQ's"),
        ({"group_size": 64}, None, r"qzeros is \[\d+, \d+\], but by the config"),
        ({}, without(f"{LAYER}.scales"), f"{LAYER}: its tensor scales is missing"),
        ({}, without(f"{LAYER}.qweight"), f"{LAYER}: the checkpoint has no tensor"),
        ({}, without("model.norm.weight"), "model.norm: the checkpoint has no tensor"),
        ({}, giving("model.norm.weight", torch.ones(5)), r"model.norm: .* must be \[128\]"),
        ({}, giving(f"{LAYER}.scales", torch.ones(8, 64)), rf"{LAYER}: .* must be \[8, 128\]"),
        ({}, giving(f"{LAYER}.g_idx", torch.arange(256)), f"{LAYER}: g_idx runs from 0 to 255"),
        ({}, giving(f"{LAYER}.bias", torch.ones(128)), f"{LAYER}: it is stored with a bias"),
        ({}, giving(f"{LAYER}.pre_quant_scale", torch.ones(256)), f"{LAYER}: .* pre_quant_scale"),
        ({}, giving("model.layers.0.mlp.act.scales", torch.ones(256)), "mlp.act: .* scales"),
    ],
)
def test_a_refusal_names_the_layer_and_the_cause(tmp_path, statement, change, message):
    checkpoints.write(tmp_path, gptq, gptq_statement() | statement, change=change)
    with pytest.raises(gemmd.Error, match=f"cannot load the layer (?=model).*?{message}"):
        load(tmp_path)


def test_a_missing_expert_is_named(tmp_path):
    def change(tensors):
        for name in [name for name in tensors if "experts.2.w3" in name]:
            del tensors[name]

    checkpoints.write(tmp_path, gptq, gptq_statement(), "mixtral", change, **MIXTURES["mixtral"])
    with pytest.raises(gemmd.InvalidArgumentError, match="up projection of expert 2 is missing"):
        load(tmp_path)


def test_the_statement_may_be_in_the_quantisers_file_and_a_bias_of_zeros_is_dropped(tmp_path):
    change = giving(f"{LAYER}.bias", torch.zeros(128))
    exact = checkpoints.write(tmp_path, gptq, None, change=change)
    (tmp_path / "quantize_config.json").write_text(json.dumps(gptq_statement()))
    assert logits_error(load(tmp_path), exact) < 1e-5


def test_a_damaged_folder_is_named(tmp_path):
    checkpoints.write(tmp_path, gptq, gptq_statement())
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-10])
    with pytest.raises(gemmd.InvalidArgumentError, match=r"model\.safetensors cannot be read"):
        load(tmp_path)
    with pytest.raises(gemmd.InvalidArgumentError, match="is no folder"):
        load(tmp_path / "absent")
