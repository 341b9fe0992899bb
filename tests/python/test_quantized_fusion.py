"""What the graph pass fuses of quantised layers, and that `gemmctl` lists the same."""

import functools
import json

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

from torch.nn import functional as F

import checkpoints
import gemmd
from accuracy import normal, relative_error
from checkpoints import FP8_STATEMENT, block_fp8, gptq, gptq_statement
from daemons import PROGRAMS
from fusing import Block, assert_close, compiled, kind_of
from gemmd.torch import PackedLinear, _fused, _packed_settings, accelerate, from_pretrained, report
from observing import launched

SIZE = 256
TOGETHER = ["3 weights", "silu gate", "residual"]
ONLY_GATED = ["plain"] * 3 + ["silu gate", "residual"]
APART = ["plain"] * 3 + ["silu", "plain", "residual"]


def scales(rows, columns, dtype=torch.float32):
    return ((torch.rand(rows, columns) + 0.5) / 64).to(dtype)


def nibbles(n):
    return torch.randint(16, (SIZE, n), dtype=torch.uint8)


def int4(n, group=32, **options):
    scale = scales(SIZE // group, n, torch.bfloat16)
    return gemmd.pack(nibbles(n), scale, dtype="int4", **options)


def act_order(n):
    return int4(n, g_idx=torch.randperm(SIZE) // 32)


def nvfp4(n):
    scale = (64 * scales(SIZE // 16, n)).to(torch.float8_e4m3fn)
    return gemmd.pack(nibbles(n), scale, dtype="e2m1", global_scale=float(scales(1, 1)))


def int8(n):
    codes = torch.randint(-8, 8, (n, SIZE), dtype=torch.int8)
    return gemmd.pack(codes.t(), scales(1, n), dtype="int8")


def fp8(n):
    codes = (4 * torch.randn(n, SIZE)).to(torch.float8_e4m3fn)
    return gemmd.pack(codes.t(), scales(SIZE // 128, n // 128), dtype="e4m3")


def layer(pack, n=SIZE, quantize_a=None, bias=True, dtype=torch.float32):
    bias = normal(n, dtype=dtype) if bias else None
    return PackedLinear(pack(n), bias, dtype=dtype, quantize_a=quantize_a, on_miss="never")


def every_step(m, x):
    """No product takes another's result, whose last bits could change a quantised input."""
    shared = m.q(x).sum(-1) + m.k(x).mean(-1) - m.v(x).amax(-1)
    return shared, F.silu(m.gate(x)) * m.up(x), m.down(x) + x


def block(pack, **options):
    widths = {"q": SIZE, "k": 128, "v": 128, "gate": SIZE, "up": SIZE, "down": SIZE}
    return Block(every_step, **{name: layer(pack, n, **options) for name, n in widths.items()})


@torch.no_grad()
def inferred(model, x, **options):
    """Checks the results against the unfused model's, and returns the kinds of the launches."""
    with launched() as calls:
        got = compiled(model, **options)(x)
    assert_close(got, model(x), x.dtype)
    return [kind_of(call) for call in calls]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("pack", "quantize_a", "kinds"),
    [
        (int4, None, TOGETHER),
        (nvfp4, None, TOGETHER),
        (fp8, "block", ONLY_GATED),
        (int8, "row", ONLY_GATED),
        (fp8, None, APART),
        (int8, None, APART),
        (act_order, None, APART),
    ],
)
def test_each_format_is_fused_as_far_as_it_allows(pack, quantize_a, kinds, dtype, device):
    model = block(pack, quantize_a=quantize_a, dtype=dtype).to(device)
    assert inferred(model, normal(2, 3, SIZE, dtype=dtype, device=device)) == kinds


def test_the_token_count_may_be_dynamic():
    assert inferred(block(int4, bias=False), normal(2, 3, SIZE), dynamic=True) == TOGETHER


def test_weights_of_two_formats_share_no_call():
    model = block(int4)
    model.v, model.up = layer(nvfp4, 128), layer(functools.partial(int4, group=64))
    kinds = inferred(model, normal(3, SIZE))
    assert sorted(kinds) == ["2 weights", "plain", "plain", "residual", "silu"]


def test_a_packed_weight_is_not_cut_into_a_gates_halves():
    def mlp(m, x):
        gate, up = m.both(x).chunk(2, -1)
        return F.silu(gate) * up

    assert inferred(Block(mlp, both=layer(int4)), normal(3, SIZE)) == ["plain"]


def test_fusion_can_be_turned_off():
    model = accelerate(block(int4), on_miss="never", fuse=False)
    assert inferred(model, normal(3, SIZE)) == ["plain"] * 6


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize(
    ("pack", "quantize_a", "buffer"), [(int4, None, "codes"), (fp8, "block", "codes_scale")]
)
@torch.no_grad()
def test_packed_weights_are_constant_only_while_unchanged(pack, quantize_a, buffer, is_compiled):
    def changed_calls():
        with launched() as calls:
            run(x)
        return [kind_of(call) for call in calls if not call["constant_b"]]

    model, x = block(pack, quantize_a=quantize_a), normal(3, SIZE)
    run = compiled(model) if is_compiled else model
    every_call = changed_calls()
    assert len(every_call) >= len(TOGETHER)
    assert changed_calls() == []
    model.gate.get_buffer(buffer).add_(0)
    assert changed_calls() == ["silu gate" if is_compiled else "plain"]
    assert changed_calls() == []
    accelerate(model, on_miss="never", constant_b=False)
    assert changed_calls() == every_call


@pytest.mark.parametrize("has_residual", [False, True])
@pytest.mark.parametrize("fuse", [False, True])
@pytest.mark.parametrize(("pack", "buffer"), [(int4, "codes"), (fp8, "codes_scale")])
@torch.no_grad()
def test_a_graph_that_writes_a_packed_weight_ends_its_constancy(pack, buffer, fuse, has_residual):
    def use_and_write(m, x):
        y = m.one(x) + x if has_residual else m.one(x)
        getattr(m.one, buffer).copy_(new)
        return y

    model = accelerate(Block(use_and_write, one=layer(pack)), on_miss="never", fuse=fuse)
    run, x, new = compiled(model), normal(3, SIZE), model.one.get_buffer(buffer).clone()
    with launched() as calls:
        for step in (run, run, model.one, model.one):
            step(x)
    assert [call["constant_b"] for call in calls] == [False, False, False, True]


@torch.no_grad()
def test_a_weight_that_no_module_holds_is_sought_once_until_one_is_made(monkeypatch):
    def look_in(module, address):
        visited.append(module)
        return place_in(module, address)

    other, weight, x = layer(int4), int4(SIZE), normal(3, SIZE)
    visited, place_in = [], _packed_settings._place_in
    monkeypatch.setattr(_packed_settings, "_place_in", look_in)
    gemmd.torch.linear(x, weight.mT, on_miss="never")
    assert other in visited
    visited.clear()
    gemmd.torch.linear(x, weight.mT, on_miss="never")
    assert visited == []
    holder = PackedLinear(weight, dtype=x.dtype, on_miss="never")
    with launched() as calls:
        holder(x)
        holder(x)
    assert [call["constant_b"] for call in calls] == [False, True]


def test_a_refused_fusion_runs_as_separate_calls(monkeypatch):
    def refuse(*arguments):
        raise gemmd.UnsupportedError("no kernel")

    monkeypatch.setattr(_fused, "_find_route", refuse)
    monkeypatch.setattr(_fused, "add_refusal", lambda key, error: error)
    assert inferred(block(int4), normal(7, SIZE)) == ["plain"] * 6


@pytest.mark.parametrize(("pack", "quantize_a"), [(int4, None), (fp8, "block")])
def test_gradients_pass_through_fused_layers(pack, quantize_a):
    def gradients(run):
        loss = sum(out.square().sum() for out in run(x))
        return torch.autograd.grad(loss, [x, *model.parameters()])

    model, x = block(pack, quantize_a=quantize_a), normal(3, SIZE).requires_grad_()
    with launched() as calls:
        got = gradients(compiled(model))
    assert_close(got, gradients(model))
    assert "silu gate kept" in map(kind_of, calls)


@torch.no_grad()
def test_inductor_runs_the_fused_layers():
    torch.compiler.reset()
    model, x = block(int4), normal(3, SIZE)
    with launched() as calls:
        got = torch.compile(model, fullgraph=True)(x)
    assert_close(got, model(x))
    assert sorted(map(kind_of, calls)) == sorted(TOGETHER)


def row_fp8(weight):
    codes, scale = torch.randn(weight.shape).to(torch.float8_e4m3fn), scales(len(weight), 1)
    return {"weight": codes, "weight_scale": scale}, codes.float() * scale


ONLY_FP8_WEIGHTS = {
    "quant_method": "compressed-tensors",
    "format": "float-quantized",
    "ignore": ["lm_head"],
    "config_groups": {
        "all": {
            "targets": ["Linear"],
            "weights": {"type": "float", "num_bits": 8, "strategy": "channel"},
        }
    },
}


@pytest.mark.parametrize(
    ("quantize", "statement", "count", "of_q", "of_gate"),
    [
        (gptq, gptq_statement(), 4, ("shared input",), ("silu gate",)),
        (block_fp8, FP8_STATEMENT, 6, (), ("silu gate",)),
        (functools.partial(gptq, act_order=True), gptq_statement(desc_act=True), 7, (), ("silu",)),
        (row_fp8, ONLY_FP8_WEIGHTS, 7, (), ("silu",)),
    ],
    ids=["gptq", "fp8", "act_order", "only_fp8_weights"],
)
@torch.no_grad()
def test_after_gemmctl_tune_a_compiled_llama_has_only_hits(
    tmp_path, daemon, quantize, statement, count, of_q, of_gate
):
    checkpoints.write(tmp_path, quantize, statement)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"dtype": "float16"}))
    daemon.run(PROGRAMS / "gemmctl", "tune", tmp_path, "--tokens", "20")
    gemmd.refresh()
    model, tokens = from_pretrained(tmp_path, on_miss="never"), torch.arange(20).reshape(2, 10)
    with launched() as calls:
        logits = compiled(model)(tokens, use_cache=False).logits
    assert len(calls) == count + 1  # With the head.
    rows = {row.name.rpartition(".")[2]: row for row in report(model).layers}
    assert {(row.hits, row.misses) for row in rows.values()} == {(1, 0)}
    fused = [rows[f"{name}_proj"].fused for name in ("q", "gate", "o", "down")]
    assert fused == [of_q, of_gate, ("residual",), ("residual",)]
    assert relative_error(logits, model(tokens).logits) < (0.08 if quantize is block_fp8 else 1e-2)
