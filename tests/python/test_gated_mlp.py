"""In eager inference, an accelerated gated MLP makes one call of its two products and its gate."""

import copy
import csv
import pickle

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch.nn import functional as F

from accuracy import normal
from fusing import inferred, kind_of, trained
from gemmd.torch import FallbackWarning, accelerate, record, report, restore
from observing import launched

pytestmark = pytest.mark.filterwarnings("error::gemmd.torch.FallbackWarning")
FUSED, UNFUSED = ["silu gate", "plain"], ["plain"] * 3
seen = []


class Mlp(nn.Module):
    def __init__(self, act=None, bias=True):
        super().__init__()
        self.one, self.two = nn.Linear(16, 24, bias), nn.Linear(16, 24, bias)
        self.both, self.down = nn.Linear(16, 48, bias), nn.Linear(24, 16)
        self.act, self.drop = act or nn.SiLU(), nn.Dropout(0.0)

    def forward(self, x):
        return self.down(self.act(self.one(x)) * self.two(x))


def variant(forward, **arguments):
    return type("Variant", (Mlp,), {"forward": forward})(**arguments)


def fused(model, device="cpu"):
    return accelerate(model.to(device), on_miss="never")


def tokens(device="cpu"):
    return 4 * normal(2, 3, 16, device=device)


def kinds(model, device="cpu"):
    return inferred(model, tokens(device), run=model)


def chunked(self, x):
    up, gate = self.both(x).chunk(2, dim=-1)
    return self.drop(self.down(up * F.gelu(gate)))


def clamped(self, x):
    both = self.both(x)
    gate, up = both[..., ::2].clamp(max=7), both[..., 1::2].clamp(-7, 7)
    return self.down((up + 1) * gate * torch.sigmoid(1.702 * gate))


def by_numbered_axis(self, x):
    gate, up = self.both(x).chunk(2, dim=1)
    return F.silu(gate) * up


def keeping(self, x):
    self.latest = self.act(self.one(x))
    return self.down(self.latest * self.two(x))


def telling(self, x):
    seen.append(1)
    return self.down(self.act(self.one(x)) * self.two(x))


FORWARDS = [
    (Mlp.forward, FUSED),
    (lambda self, x: self.one(x) * self.two(x).relu(), ["relu gate"]),
    (chunked, ["gelu gate", "plain"]),
    (clamped, ["swiglu_oai gate", "plain"]),
    (lambda self, x: self.down(self.one(x).sigmoid() * self.two(x)), UNFUSED),
    (lambda self, x: self.down(self.drop(self.act(self.one(x))) * self.two(x)), UNFUSED),
    (lambda self, x: self.down(self.act(self.one(x)) * self.two(x)) * 2, UNFUSED),
    (lambda self, x: self.down(self.act(self.one(x)) * self.two(x)) + x, UNFUSED),
    (lambda self, x: self.down(self.act(self.one(x)) * self.two(2 * x)), UNFUSED),
    (keeping, UNFUSED),
]


@pytest.mark.parametrize(("forward", "expected"), FORWARDS)
def test_a_module_is_known_by_what_its_forward_does(forward, expected, device):
    assert kinds(fused(variant(forward, bias=False), device), device) == expected


def test_biases_are_taken(device):
    assert kinds(fused(Mlp(), device), device) == FUSED
    assert kinds(fused(variant(chunked), device), device) == ["gelu gate", "plain"]
    assert kinds(fused(variant(clamped), device), device) == ["plain", "plain"]


def test_halves_of_another_axis_are_no_gate():
    model = fused(variant(by_numbered_axis))
    assert inferred(model, normal(2, 4, 16), run=model) == ["plain"]


def test_a_forward_with_side_effects_is_run_only_when_called():
    model = fused(variant(telling))
    assert seen == []
    assert kinds(model) == UNFUSED


@pytest.mark.parametrize("family", ["llama", "gemma", "phi3", "mistral", "qwen3"])
def test_the_mlps_of_transformers_are_fused(family):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "vocab_size": 8}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "pad_token_id": 0}
    config = transformers.AutoConfig.for_model(family, **sizes, **heads)
    mlp = accelerate(transformers.AutoModel.from_config(config), on_miss="never").layers[0].mlp
    assert kinds(mlp) == ["gelu_tanh gate" if family == "gemma" else "silu gate", "plain"]


@pytest.mark.parametrize("name", ["one", "two", "act", "down"])
def test_a_hook_on_an_inner_module_is_called(name):
    model = fused(Mlp())
    hook = getattr(model, name).register_forward_hook(lambda module, inputs, out: 3 * out)
    assert kinds(model) == (FUSED if name == "down" else UNFUSED)
    hook.remove()
    assert kinds(model) == FUSED


def test_changes_to_the_module_keep_their_meaning():
    model = fused(Mlp(nn.GELU()))
    assert kinds(model) == ["gelu gate", "plain"]
    model.act.approximate = "tanh"
    assert kinds(model) == UNFUSED
    assert kinds(fused(model)) == ["gelu_tanh gate", "plain"]
    layer, model.one = model.one, nn.Sequential(model.one, nn.Tanh())  # As an adapter wraps it.
    assert kinds(model) == UNFUSED
    model.one = layer
    assert kinds(model) == ["gelu_tanh gate", "plain"]
    restore(layer)
    assert kinds(model) == ["plain", "plain"]


def test_a_forward_that_is_patched_on_a_class_is_run():
    act = type("Act", (nn.Module,), {"forward": lambda self, x: F.silu(x)})
    model = variant(Mlp.forward, act=act())
    own_class = type(model)
    assert kinds(fused(model)) == FUSED
    act.forward = lambda self, x: F.relu(x)
    assert kinds(model) == UNFUSED
    assert kinds(fused(model)) == ["relu gate", "plain"]
    own_class.forward = lambda self, x: self.down(self.one(x))
    assert kinds(model) == ["plain", "plain"]


@pytest.mark.parametrize(
    ("name", "method"), [("act", "__call__"), ("one", "__call__"), ("one", "forward")]
)
def test_an_inner_module_with_a_method_of_its_own_is_called(name, method):
    model, x = fused(Mlp()), tokens()
    inner = getattr(model, name)
    original = getattr(type(inner), method)
    inner.__class__ = type("Negated", (type(inner),), {method: lambda *args: -original(*args)})
    with torch.no_grad():
        assert torch.equal(fused(model)(x), Mlp.forward(model, x))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_fused_and_has_its_own_weights(duplicate):
    other = duplicate(fused(Mlp()))
    with torch.no_grad():
        other.one.weight.normal_()
    assert kinds(other) == FUSED


def test_the_state_stays_and_it_can_be_undone():
    model = Mlp()
    attributes, state = set(vars(model)), copy.deepcopy(model.state_dict())
    torch.testing.assert_close(fused(fused(model)).state_dict(), state, rtol=0, atol=0)
    assert kinds(accelerate(model, on_miss="never", fuse=False)) == UNFUSED
    assert kinds(restore(fused(model))) == []
    assert (type(model), set(vars(model))) == (Mlp, attributes)


def test_training_runs_the_layers_one_by_one():
    model = Mlp()
    del model.both
    assert trained(fused(model), tokens(), run=model) == UNFUSED
    assert trained(model, tokens()) == ["silu gate kept", "plain"]


@torch.no_grad()
def test_what_gemmd_cannot_take_is_left_to_pytorch():
    model = fused(Mlp())
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        model(normal(2, 17))
    assert inferred(model, normal(16, 5).t(), run=model) == FUSED
    assert model(normal(0, 16)).shape == (0, 16)
    x = tokens()
    expected = model(x)
    model.one.weight.data = model.one.weight.repeat_interleave(2, 1)[:, ::2]
    with pytest.warns(FallbackWarning, match="contiguous"):
        torch.testing.assert_close(model(x), expected)


@torch.no_grad()
def test_weights_are_constant_only_while_both_are_unchanged():
    model = fused(Mlp())
    with launched() as calls:
        for step in range(4):
            if step == 2:
                model.one.weight.mul_(2)
            model(tokens())
    assert [c["constant_b"] for c in calls if kind_of(c) != "plain"] == [False, True] * 2


@torch.no_grad()
def test_the_report_and_a_recording_have_the_gate(tmp_path):
    model = accelerate(Mlp(), on_miss="never")
    with record(tmp_path / "shapes.csv"):
        model(tokens())
    rows = csv.DictReader((tmp_path / "shapes.csv").read_text().splitlines())
    assert [(row["n"], row["activation"], row["gate"]) for row in rows] == [
        ("24", "silu", "true"),
        ("16", "none", "false"),
    ]
    assert [layer.fused for layer in report(model).taken] == [("silu gate",), ("silu gate",), ()]


@pytest.mark.gpu
def test_a_gpu_fuses_unasked():
    assert kinds(accelerate(Mlp().cuda(), on_miss="never"), "cuda") == ["silu gate", "plain"]
