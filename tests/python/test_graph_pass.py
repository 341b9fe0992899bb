"""What the graph pass fuses, and what it must leave."""

import math
from functools import partial

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch.nn import functional as F

from accuracy import normal
from fusing import (
    Adapted,
    Block,
    assert_close,
    both_passes,
    compiled,
    in_float64,
    inferred,
    kind_of,
    sizes,
    trained,
)
from gemmd.torch import accelerate, linear, report
from observing import launched

pytestmark = pytest.mark.filterwarnings("error::gemmd.torch.FallbackWarning")


def block(function, device="cpu", dtype=torch.float32, bias=True):
    """`a`, `b` and `c` go from 16 to 16 features, `both` to 32 and `thin` to 4."""
    widths = {"a": 16, "b": 16, "c": 16, "both": 32, "thin": 4}
    names = {"both" if name == "chunked" else name for name in function.__code__.co_names}
    used = {name: nn.Linear(16, width, bias) for name, width in widths.items() if name in names}
    return accelerate(Block(function, **used).to(device, dtype), on_miss="never")


def tokens(device="cpu", dtype=torch.float32):
    return 4 * normal(2, 3, 16, dtype=dtype, device=device)


def new_gelu(v):
    return 0.5 * v * (1 + torch.tanh(math.sqrt(2 / math.pi) * (v + 0.044715 * torch.pow(v, 3.0))))


def swiglu_oai(gate, up, limit=7.0):
    gate, up = gate.clamp(min=None, max=limit), up.clamp(min=-limit, max=limit)
    return (up + 1) * (gate * torch.sigmoid(gate * 1.702))


SPELLINGS = [
    ("relu", torch.relu),
    ("relu", lambda v: torch.maximum(v, torch.full(v.shape, 0.0, device=v.device))),
    ("gelu", F.gelu),
    ("gelu", lambda v: v * 0.5 * (1.0 + torch.erf(v / 1.41421))),
    ("gelu_tanh", lambda v: F.gelu(v, approximate="tanh")),
    ("gelu_tanh", new_gelu),
    ("gelu_tanh", lambda v: v * 0.5 * (1 + torch.tanh(0.79788456 * v * (1 + 0.044715 * v * v)))),
    ("silu", lambda v: F.silu(v, inplace=True)),
    ("silu", lambda v: v.view(2, 3, 4, 4) * v.sigmoid().view(2, 3, 4, 4)),
    ("plain", lambda v: v * torch.sigmoid(1.702 * v)),
    ("plain", lambda v: F.leaky_relu(v, 1e-4)),
    ("plain", lambda v: F.silu(v.half()).float()),
    ("plain", lambda v: v.clamp(max=60000).relu()),
    ("plain", lambda v: F.gelu(v.transpose(0, 1))),
]


@torch.no_grad()
def test_an_activation_is_found_by_its_values(device):
    layers = nn.ModuleList(nn.Linear(16, 16) for _ in SPELLINGS).to(device)
    inputs = [tokens(device) for _ in SPELLINGS]

    def each(inputs):
        return [f(layer(x)) for (_, f), layer, x in zip(SPELLINGS, layers, inputs, strict=True)]

    expected = each(inputs)
    accelerate(layers, on_miss="never")
    for decompose in (True, False):
        with launched() as calls:
            results = compiled(each, decompose=decompose)(inputs)
        torch.testing.assert_close(results, expected, rtol=1e-3, atol=1e-4)
        assert [kind_of(call) for call in calls] == [name for name, _ in SPELLINGS]


def chunked(m, x):
    gate, up = m.both(x).chunk(2, -1)
    return up * F.silu(gate)


def split(m, x):
    up, gate = m.both(x).split([16, 16], 2)
    return new_gelu(gate) * up


def interleaved(m, x):
    both = m.both(2 * x)
    return swiglu_oai(both[..., ::2], both[..., 1::2])


def reuses_activation(m, x):
    gate = F.silu(m.a(x))
    return gate * m.b(x), gate


def reuses_sigmoid(m, x):
    v = m.a(x)
    s = v.sigmoid()
    return v * s, s


def reuses_sum(m, x):
    v = m.a(x)
    return F.gelu(v), v


def reuses_term(m, x):
    v = m.a(x)
    return v + x, v


def writes_input(m, x):
    y = x.clone()
    v = m.a(y)
    y.zero_()
    return v + x + y


INFERENCE = {
    "gate": (lambda m, x: F.silu(m.a(x)) * m.b(x), ["silu gate"]),
    "gate with up first": (lambda m, x: m.a(x) * F.gelu(m.b(x)), ["gelu gate"]),
    "chunked gate": (chunked, ["silu gate"]),
    "split gate": (split, ["gelu_tanh gate"]),
    "interleaved gate": (interleaved, ["swiglu_oai gate"]),
    "another limit": (lambda m, x: swiglu_oai(m.a(x), m.b(x), 9.0), ["2 weights"]),
    "gate of two inputs": (lambda m, x: F.silu(m.a(x)) * m.b(2 * x), ["silu", "plain"]),
    "halves of the tokens": (
        lambda m, x: F.silu(m.a(x).chunk(2, 0)[0]) * m.b(x).chunk(2, 0)[1],
        ["2 weights"],
    ),
    "broadcast gate": (lambda m, x: F.silu(m.a(x[:1])) * m.b(x), ["silu", "plain"]),
    "activation used twice": (reuses_activation, ["silu", "plain"]),
    "step used twice": (reuses_sigmoid, ["plain"]),
    "sum used twice": (reuses_sum, ["gelu kept"]),
    "mlp": (lambda m, x: x + m.c(F.silu(m.a(x)) * m.b(x)), ["silu gate", "residual"]),
    "gate and residual": (lambda m, x: chunked(m, x) + x, ["silu gate residual"]),
    "reshaped residual": (
        lambda m, x: m.a(x).relu().view(6, 4, 4) + x.view(6, 4, 4),
        ["relu residual"],
    ),
    "term used twice": (reuses_term, ["plain"]),
    "broadcast residual": (lambda m, x: m.a(x) + x[:1], ["plain"]),
    "wider residual": (lambda m, x: m.a(x) + x.double(), ["plain"]),
    "scaled residual": (lambda m, x: torch.add(m.a(x), x, alpha=2), ["plain"]),
    "activation after residual": (lambda m, x: F.relu(m.a(x) + x), ["residual"]),
    "input written later": (writes_input, ["residual"]),
    "three of one input": (lambda m, x: (m.thin(x), m.a(x), m.both(x)), ["3 weights"]),
    "four of one input": (
        lambda m, x: m.thin(x).sum() * m.a(x) * m.b(x) * m.c(x),
        ["plain", "3 weights"],
    ),
}


@pytest.mark.parametrize("case", INFERENCE)
def test_inference_is_fused_where_that_keeps_its_meaning(case, device):
    function, kinds = INFERENCE[case]
    assert sorted(inferred(block(function, device), tokens(device))) == sorted(kinds)


TRAINING = {
    "mlp": (INFERENCE["mlp"][0], ["silu gate kept", "residual"]),
    "chunked gate": (chunked, ["silu gate kept"]),
    "split gate": (split, ["gelu_tanh gate kept"]),
    "interleaved gate": (interleaved, ["plain"]),
    "gelu": (lambda m, x: m.b(F.gelu(m.a(x))), ["gelu kept", "plain"]),
    "relu": (lambda m, x: m.b(F.relu(m.a(x))), ["relu", "plain"]),
    "attention": (
        lambda m, x: F.scaled_dot_product_attention(m.a(x) / 8, m.b(x).tanh(), m.c(x)),
        ["3 weights"],
    ),
}


@pytest.mark.parametrize("case", TRAINING)
def test_gradients_match_pytorchs(case, device):
    function, kinds = TRAINING[case]
    assert trained(block(function, device), tokens(device)) == kinds


def test_an_adapter_shares_its_layers_call_and_adds_to_its_result(device):
    model = block(lambda m, x: m.a(x) + m.up(m.thin(x)) * 0.25, device, bias=False)
    model.up = accelerate(nn.Linear(4, 16, bias=False).to(device), on_miss="never")
    assert inferred(model, tokens(device)) == ["2 weights", "residual"]
    assert trained(model, tokens(device)) == ["2 weights", "residual"]


@pytest.mark.parametrize(
    ("dtype", "dynamic"), [(torch.float32, False), (torch.float32, True), (torch.bfloat16, False)]
)
def test_adapters_of_one_input_share_three_products(dtype, dynamic, device):
    members = {"q": (48, 8, 0.5), "k": (40, 4, 3.0), "v": (40, 4, 2)}
    model = Block(
        lambda m, x: torch.cat([m.q(x), m.k(x).tanh() * m.v(x)], -1),
        **{name: Adapted(*settings, dtype) for name, settings in members.items()},
    )
    model = accelerate(model.to(device), on_miss="never")
    x = normal(2, 3, 32, dtype=dtype, device=device)
    with torch._dynamo.config.patch(specialize_float=True):
        forward, backward = map(sizes, both_passes(model, x, compiled(model, dynamic=dynamic)))
    assert sorted(forward) == [(6, 16, 32), (6, 40, 4), (6, 40, 4), (6, 48, 8), (6, 128, 32)]
    assert {(6, 32, 16), (16, 32, 6)} <= set(backward)
    assert len(backward) == 3 * 3 + 2
    assert all(layer.hits + layer.misses > 0 for layer in report(model).taken)


def test_an_adapter_whose_weight_is_made_from_anothers_output_is_trained():
    def chained(m, x):
        gain = m.first.up(m.first.down(x)).mean(0)
        down = F.linear if x.dtype == torch.float64 else partial(linear, on_miss="never")
        return m.second.up(down(x, m.second.down.weight * gain))

    adapters = {name: Adapted(32, 4, 1.0, torch.float32) for name in ("first", "second")}
    model = accelerate(Block(chained, **adapters), on_miss="never")
    _, backward = both_passes(model, normal(6, 32))
    assert sizes(backward).count((4, 32, 6)) == 2


def test_a_product_of_the_input_with_itself_can_be_a_siblings_weight():
    def powers(x, w, product):
        first, square = product(x, w), product(x, x)
        return first, square, product(x, square)

    x, w = normal(16, 16), normal(16, 16)
    got = compiled(powers)(x, w, partial(linear, on_miss="never"))
    assert_close(got, powers(x.double(), w.double(), F.linear))


def test_siblings_keep_the_order_of_random_draws():
    def dropping(x, a, b, product):
        first = F.dropout(product(x, a))
        return first, product(x, F.dropout(b))

    operands = normal(6, 16), normal(16, 16), normal(16, 16)
    torch.manual_seed(2)
    expected = dropping(*operands, F.linear)
    torch.manual_seed(2)
    got = compiled(dropping, decompose=False)(*operands, partial(linear, on_miss="never"))
    assert_close(got, expected)


def test_an_adapters_factor_goes_into_its_products_in_both_passes():
    model = accelerate(Adapted(48, 4, 0.25, torch.float32), on_miss="never")
    forward, backward = both_passes(model, normal(2, 3, 32))
    scaled = [call for call in forward + backward if call["alpha"] == 0.25]
    assert sorted(sizes(scaled)) == [(6, 4, 48), (6, 48, 4), (48, 4, 6)]


def test_with_many_tokens_an_adapter_has_its_own_call():
    model = block(lambda m, x: m.a(x) + m.up(m.thin(x)), bias=False)
    model.up = accelerate(nn.Linear(4, 16, bias=False), on_miss="never")
    assert inferred(model, normal(2, 300, 16)) == ["plain", "plain", "residual"]


@pytest.mark.parametrize("fuse", [True, False])
def test_both_gradients_read_unaligned_rows_from_one_padded_copy(fuse, device):
    model = accelerate(nn.Sequential(nn.Linear(16, 35)).to(device), on_miss="never", fuse=fuse)
    _, backward = both_passes(model, tokens(device))
    assert [call["a_alignment"] for call in backward] == [16 if fuse else 4] * 2


def test_a_bias_that_is_added_apart_is_taken():
    model = block(lambda m, x: F.gelu(m.a(x) + m.shift), bias=False)
    model.shift = nn.Parameter(normal(16))
    assert inferred(model, tokens()) == ["gelu"]


@torch.no_grad()
def test_results_that_leave_the_graph_have_memory_of_their_own():
    results = compiled(block(INFERENCE["three of one input"][0]))(tokens())
    assert all(result.is_contiguous() for result in results)
    assert len({result.untyped_storage().data_ptr() for result in results}) == 3


@pytest.mark.parametrize(("depth", "kinds"), [(1, ["2 weights"]), (2, ["plain", "plain"])])
def test_siblings_are_parted_by_a_batched_product_unless_it_is_an_outer_one(depth, kinds):
    def function(m, x):
        query = m.a(x).tanh()
        return query * (x[..., :depth] @ x[:, :depth]).sin() * m.b(x).tanh()

    assert inferred(block(function), tokens()) == kinds


def test_a_weight_that_is_made_from_a_sibling_keeps_its_own_call():
    def function(m, x):
        return linear(x, m.b.weight * m.a(x).mean(), m.b.bias, on_miss="never")

    model = block(function)
    with torch.no_grad(), launched() as calls:
        x = tokens()
        result = compiled(model)(x)
    assert [kind_of(call) for call in calls] == ["plain", "plain"]
    twin = in_float64(model)
    assert_close(
        result, F.linear(x.double(), twin.b.weight * twin.a(x.double()).mean(), twin.b.bias)
    )


def test_bf16_and_autocast_are_fused(device):
    function, kinds = TRAINING["mlp"]
    bf16 = torch.bfloat16
    assert trained(block(function, device, bf16), tokens(device, bf16)) == kinds
    model, x = block(function, device), tokens(device)
    with torch.no_grad(), torch.autocast(device, bf16), launched() as calls:
        result = compiled(model)(x)
    # The residual is f32, and so is the sum.
    assert [kind_of(call) for call in calls] == ["silu gate", "plain"]
    assert result.dtype == torch.float32
    assert_close(result, in_float64(model)(x.double()), bf16)


def test_one_graph_serves_every_token_count():
    model = block(lambda m, x: x + m.c(chunked(m, x).view(-1, 16)).view(x.shape))
    run = compiled(model, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for lead in ((2, 3), (5, 7)):
            assert inferred(model, normal(*lead, 16), run=run) == ["silu gate", "residual"]


@torch.no_grad()
def test_an_empty_batch_compiles_beside_a_size_that_no_input_has():
    def function(m, x):
        twice = torch.cat([x, x], 1)
        return m.a(twice.flatten(0, 1)).view(twice.shape) + twice

    assert compiled(block(function), dynamic=True)(normal(0, 3, 16)).shape == (0, 6, 16)


def test_fusion_can_be_turned_off():
    model = accelerate(block(INFERENCE["mlp"][0]), on_miss="never", fuse=False)
    assert inferred(model, tokens()) == ["plain"] * 3


@pytest.mark.gpu
def test_a_gpu_fuses_unasked():
    model = accelerate(block(INFERENCE["mlp"][0], "cuda"), on_miss="never")
    assert inferred(model, tokens("cuda")) == ["silu gate", "residual"]


def test_the_report_names_what_was_fused():
    model = block(INFERENCE["mlp"][0])
    inferred(model, tokens())
    layers = {layer.name: (layer.hits + layer.misses, layer.fused) for layer in report(model).taken}
    assert layers == {"a": (1, ("silu gate",)), "b": (1, ("silu gate",)), "c": (1, ("residual",))}
    assert "taken; fused: silu gate" in str(report(model))


def promises(run, calls=2):
    with launched() as launches:
        for _ in range(calls):
            run(tokens())
    return [launch["constant_b"] for launch in launches]


def test_weights_are_constant_only_while_unchanged():
    model = block(INFERENCE["gate"][0])
    run = compiled(model)
    with torch.no_grad():
        assert promises(run) == [False, True]
        model.a.weight.mul_(2)
        assert promises(run) == [False, True]
    assert promises(run) == [False, False]
    with torch.no_grad():
        assert promises(run) == [False, True]
        with torch.autocast("cpu"):
            assert promises(run) == [False, False]
        accelerate(model, on_miss="never", constant_b=False)
        assert promises(run) == [False, False]


@torch.no_grad()
def test_a_weight_that_the_graph_writes_is_never_constant():
    def function(m, x):
        before = m.a(x)
        m.a.weight.mul_(0.5)
        return before * m.a(x)

    model = block(function)
    inferred(model, tokens())
    assert promises(compiled(model), 3) == [False] * 3
