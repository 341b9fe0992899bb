"""The graph pass in Inductor itself: its slot, its cache, and the code that it generates."""

import csv
import uuid

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.nn import functional as F

from accuracy import normal
from fusing import Adapted, Block, both_passes, compiled, inferred, sizes, trained
from gemmd.torch import accelerate, record
from gemmd.torch._graph_pass import install

pytestmark = pytest.mark.filterwarnings("error::gemmd.torch.FallbackWarning")


@pytest.fixture(autouse=True)
def _empty_slot():
    torch.compiler.reset()
    with config.patch(post_grad_custom_pre_pass=None):
        yield


def mlp(m, x):
    return x + m.down(F.silu(m.gate(x)) * m.up(x))


def transformer(m, x):
    q, k, v = (layer(x).view(2, -1, 2, 8).transpose(1, 2) for layer in (m.q, m.k, m.v))
    return mlp(m, x + m.o(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)))


def model_of(function, device="cpu"):
    names = ["gate", "up", "down", *("qkvo" if function is transformer else "")]
    layers = {name: nn.Linear(16, 16, bias=name not in "qkv") for name in names}
    return Block(function, **layers).to(device)


class Counting(CustomGraphPass):
    def __init__(self, key):
        self.key, self.calls = key, 0

    def __call__(self, graph):
        self.calls += 1

    def uuid(self):
        return self.key


def test_a_compiled_block_makes_four_calls(device, tmp_path):
    model = accelerate(model_of(transformer, device), on_miss="never")
    run, x = torch.compile(model, fullgraph=True), normal(2, 5, 16, device=device)
    kinds = ["3 weights", "residual", "silu gate", "residual"]
    assert inferred(model, x, run=run) == kinds
    with torch.no_grad(), record(tmp_path / "shapes.csv"):
        run(x)
    rows = csv.DictReader((tmp_path / "shapes.csv").read_text().splitlines())
    assert [(row["n2"], row["gate"], row["residual"], row["count"]) for row in rows] == [
        ("16", "false", "false", "1"),
        ("0", "false", "true", "2"),
        ("0", "true", "false", "1"),
    ]
    assert trained(model, x, run=run) == [kind.replace("gate", "gate kept") for kind in kinds]


def test_siblings_of_one_vector_can_leave_a_branch(device):
    def branching(m, x):
        q, k, v = torch.cond(
            x.sum() > 0,
            lambda x: (m.q(x), m.k(x), m.v(x)),
            lambda x: (m.q(-x), m.k(-x), m.v(-x)),
            (x,),
        )
        return q * k + v

    model = Block(branching, **{name: nn.Linear(32, 32) for name in "qkv"})
    model = accelerate(model.to(device), on_miss="never")
    run = torch.compile(model, fullgraph=True)
    assert inferred(model, normal(32, device=device), run=run) == ["3 weights"]


@pytest.mark.parametrize("shape", [(32,), (3, 32)])
@pytest.mark.parametrize("is_region", [False, True])
def test_a_sibling_that_is_written_by_index_has_its_own_memory(is_region, shape, device):
    def masking(m, x):
        q, k, v = m.q(x), m.k(x), m.v(x)
        k[..., m.columns] = 0
        return q * 2, k, v.clone()

    inner = torch.compiler.nested_compile_region(masking) if is_region else masking
    model = Block(
        lambda m, x: [each * 2 for each in inner(m, x)] if is_region else inner(m, x),
        columns=torch.tensor([1, 3], device=device),
        **{name: nn.Linear(32, 32) for name in "qkv"},
    )
    model = accelerate(model.to(device), on_miss="never")
    run, x = torch.compile(model, fullgraph=True), normal(*shape, device=device)
    assert inferred(model, x, run=run) == ["3 weights"]
    with torch.no_grad():
        assert [(out.is_contiguous(), out.storage_offset()) for out in run(x)] == [(True, 0)] * 3


def test_joined_adapters_gradients_can_leave_a_region_that_is_used_twice(device):
    region = torch.compiler.nested_compile_region(lambda m, x: (m.q(x) * m.k(x)).tanh())
    members = {name: Adapted(32, 4, 0.5, torch.float32) for name in "qk"}
    model = Block(lambda m, x: region(m, region(m, x)), **members)
    model = accelerate(model.to(device), on_miss="never")
    run = torch.compile(model, fullgraph=True)
    _, backward = both_passes(model, normal(6, 32, device=device), run)
    assert sizes(backward).count((8, 32, 6)) == 2


def test_a_backward_pass_with_joined_adapters_and_padded_rows_compiles(device):
    members = {name: Adapted(48, 4, 0.5, torch.float32) for name in "qk"}
    model = Block(lambda m, x: m.head(m.q(x) * m.k(x)).sin(), head=nn.Linear(48, 35), **members)
    model = accelerate(model.to(device), on_miss="never")
    x = normal(2, 3, 32, device=device)
    _, backward = both_passes(model, x, torch.compile(model, fullgraph=True))
    assert {(6, 32, 8), (8, 32, 6)} <= set(sizes(backward))
    assert {call["a_alignment"] for call in backward} == {16}


def test_a_program_that_is_not_accelerated_is_fused_once_that_is_installed(device):
    model, x = model_of(mlp, device), normal(2, 5, 16, device=device)
    install("never")
    assert inferred(model, x, run=torch.compile(model)) == ["silu gate", "residual"]
    assert trained(model, x) == ["silu gate kept", "residual"]
    assert inferred(model.up, x) == []
    install(None)
    assert inferred(model, x) == []


@torch.no_grad()
def test_a_pass_that_is_in_the_slot_runs_too_and_is_part_of_the_key():
    model, keys = accelerate(model_of(mlp), on_miss="never"), []
    for theirs in (Counting("first"), Counting("second")):
        config.post_grad_custom_pre_pass = theirs
        for _ in range(2):
            assert inferred(model, normal(3, 16)) == ["silu gate", "residual"]
        assert theirs.calls == 2
        keys.append(config.post_grad_custom_pre_pass.uuid())
    for on_miss in ("never", "adapt"):
        install(on_miss)
        keys.append(config.post_grad_custom_pre_pass.uuid())
    assert len(set(keys)) == 4
    for uncached in (Counting(None), lambda graph: None):
        config.post_grad_custom_pre_pass = uncached
        compiled(model)(normal(3, 16))
        assert config.post_grad_custom_pre_pass.uuid() is None


def test_code_from_inductors_cache_is_fused():
    config.post_grad_custom_pre_pass = theirs = Counting(uuid.uuid4().hex)
    for _ in range(2):
        torch.compiler.reset()
        model = accelerate(nn.Sequential(nn.Linear(16, 8), nn.ReLU()), on_miss="never")
        assert inferred(model, normal(3, 16), run=torch.compile(model)) == ["relu"]
    assert theirs.calls == 1
