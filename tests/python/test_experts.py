"""`accelerate` on transformers' mixtures of experts."""

import copy
import inspect
import pickle

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from accuracy import relative_error
from gemmd import InvalidArgumentError, UnavailableError
from gemmd.torch import (
    FallbackWarning,
    _expert_ops,
    accelerate,
    disable,
    enable,
    report,
    restore,
)
from gemmd.torch._expert_layer import activation_name
from gemmd.torch._graph_pass import install
from mixtures import FAMILIES, mixture
from observing import launched

pytestmark = pytest.mark.filterwarnings("error::gemmd.torch.FallbackWarning")

TOKENS = torch.arange(26).view(2, 13) * 7 % 64


def in_float64(model):
    exact = copy.deepcopy(model).double()
    exact.set_experts_implementation("eager")
    return exact


def logits_and_gradients(model, run=None):
    tokens = TOKENS.to(model.device)
    logits = (model if run is None else run)(tokens, use_cache=False).logits
    (logits * torch.arange(64, device=model.device).cos()).sum().backward()
    return {"logits": logits} | {name: each.grad for name, each in model.named_parameters()}


def assert_close(got, exact, limit=2e-5):
    errors = {name: relative_error(got[name], exact[name]) for name in exact}
    assert {name: error for name, error in errors.items() if not error < limit} == {}


def stacks_of(model):
    return [layer for layer in report(model).layers if ".experts." in layer.name]


def calls_of(model):
    return [layer.hits + layer.misses for layer in stacks_of(model)]


def experts_of(model):
    return model.model.layers[0].mlp.experts


def experts_results(experts, ids, run=None):
    """The output, and the gradient of every input and parameter."""
    like, generator = experts.down_proj, torch.Generator().manual_seed(1)
    x, weights = (torch.randn(len(ids), size, generator=generator) for size in (32, ids.shape[1]))
    x, weights = (each.bfloat16().to(like).requires_grad_() for each in (x, weights))
    out = (experts if run is None else run)(x, ids.to(like.device), weights)
    inputs = {"x": x, "weights": weights, **dict(experts.named_parameters())}
    gradients = torch.autograd.grad(out.square().sum(), list(inputs.values()))
    return {"out": out, **dict(zip(inputs, gradients, strict=True))}


def results_without_absent_experts(experts, ids):
    return experts_results(experts, ids, lambda x, ids, w: experts(x, ids % 6, w * (ids < 6)))


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_mixture_gives_pytorchs_outputs_and_gradients(family, compiled, device):
    model = mixture(family, num_hidden_layers=1 if compiled else 2).to(device)
    exact = logits_and_gradients(in_float64(model))
    accelerate(model, on_miss="never")
    torch.compiler.reset()
    run = torch.compile(model, fullgraph=True, backend="aot_eager") if compiled else model
    with launched() as calls:
        assert_close(logits_and_gradients(model, run), exact)
    assert {call["grouping"] for call in calls} == {"none", "rows", "sums"}
    assert set(calls_of(model)) == {3}
    with torch.no_grad():
        assert (
            relative_error(run(TOKENS.to(device), use_cache=False).logits, exact["logits"]) < 2e-5
        )
    assert set(calls_of(model)) == {4}
    assert all(layer.taken and not layer.fallbacks for layer in stacks_of(model))


@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])
def test_in_bf16_experts_are_no_further_from_the_truth_than_pytorchs(family, device):
    model = mixture(family).bfloat16().to(device)
    ids = torch.randn(40, 6).topk(2).indices
    exact = experts_results(experts_of(in_float64(model)), ids)
    theirs = experts_results(experts_of(model), ids)
    ours = experts_results(experts_of(accelerate(model)), ids)
    for name, value in exact.items():
        assert relative_error(ours[name], value) < 1.5 * relative_error(theirs[name], value), name


def test_inductor_compiles_both_passes(device):
    model, ids = mixture("mixtral").to(device), torch.randn(9, 7).topk(2).indices
    exact = results_without_absent_experts(experts_of(in_float64(model)), ids)
    experts = experts_of(accelerate(model, on_miss="never"))
    run = torch.compile(experts, fullgraph=True, dynamic=True)
    with torch._inductor.config.patch(post_grad_custom_pre_pass=None):
        install(None)
        assert_close(experts_results(experts, ids, run), exact)
    assert calls_of(model) == [3, 3, 0, 0]


@pytest.fixture
def unwritten_is_nan():
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(before)


@pytest.mark.usefixtures("unwritten_is_nan")
@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])
def test_a_choice_of_another_ranks_expert_adds_nothing(family, compiled):
    model, ids = mixture(family), torch.tensor([[6, 0], [6, 6], [5, 6], [0, 5]])
    exact = results_without_absent_experts(experts_of(in_float64(model)), ids)
    experts = experts_of(accelerate(model, on_miss="never"))
    torch.compiler.reset()
    run = torch.compile(experts, fullgraph=True, backend="aot_eager") if compiled else experts
    assert_close(experts_results(experts, ids, run), exact)
    assert_close(experts_results(experts, torch.where(ids == 6, -1, ids), run), exact)


@pytest.mark.usefixtures("unwritten_is_nan")
@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])
def test_a_choice_with_no_expert_is_no_anomaly(family):
    model, ids = mixture(family), torch.tensor([[6, 0], [6, 6], [5, 6]])
    exact = results_without_absent_experts(experts_of(in_float64(model)), ids)
    with torch.autograd.set_detect_anomaly(True):
        assert_close(experts_results(experts_of(accelerate(model, on_miss="never")), ids), exact)


def test_training_takes_ids_with_any_strides():
    model, ids = mixture("mixtral"), torch.tensor([[0, 1, 2, 5, 4], [3, 0, 5, 1, 2]]).t()
    exact = experts_results(experts_of(in_float64(model)), ids)
    assert_close(experts_results(experts_of(accelerate(model, on_miss="never")), ids), exact)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("activation", ["silu", "relu", "gelu", "gelu_pytorch_tanh", "mish"])
def test_the_gate_is_fused_only_if_it_is_known(activation, compiled):
    model = mixture("mixtral", hidden_act=activation, num_hidden_layers=1).requires_grad_(False)
    exact = in_float64(model)(TOKENS).logits
    accelerate(model, on_miss="never")
    torch.compiler.reset()
    run = torch.compile(model, fullgraph=True, backend="aot_eager") if compiled else model
    assert relative_error(run(TOKENS, use_cache=False).logits, exact) < 2e-5
    assert ("gate" in stacks_of(model)[0].missed[0].split()) == (activation != "mish")


def test_experts_with_no_gate_and_a_norm_of_their_own_are_taken():
    moe = pytest.importorskip("transformers.integrations.moe")
    if "has_post_expert_norm" not in inspect.signature(moe.use_experts_implementation).parameters:
        pytest.skip("this transformers has no such experts")

    @moe.use_experts_implementation(has_gate=False, has_post_expert_norm=True)
    class Experts(nn.Module):
        def __init__(self, config):
            super().__init__()
            self.num_experts, self.act_fn = 6, nn.Tanh()
            self.up_proj = nn.Parameter(torch.randn(6, 8, 32) / 6)
            self.down_proj = nn.Parameter(torch.randn(6, 32, 8))

        def _apply_post_expert_norm(self, rows, ids):
            return nn.functional.normalize(rows) * (ids[:, None] + 1)

    config = mixture("mixtral").config
    config._experts_implementation = "batched_mm"
    experts, ids = Experts(config), torch.randn(9, 6).topk(2).indices
    exact = experts_results(copy.deepcopy(experts).double(), ids)
    assert_close(experts_results(accelerate(experts, on_miss="never"), ids), exact)
    assert report(experts).misses == 6


@torch.no_grad()
@pytest.mark.parametrize("on_class", [False, True])
def test_an_activation_whose_forward_was_replaced_is_run(on_class, monkeypatch):
    model = accelerate(mixture("mixtral", num_hidden_layers=1), on_miss="never")
    act_fn = experts_of(model).act_fn
    monkeypatch.setattr(type(act_fn) if on_class else act_fn, "forward", lambda *args: -args[-1])
    logits = model(TOKENS).logits
    assert relative_error(logits, in_float64(restore(model))(TOKENS).logits) < 2e-5


@pytest.mark.parametrize(("act", "name"), [("gelu", "gelu"), ("gelu_pytorch_tanh", "gelu_tanh")])
def test_a_gelu_is_fused_until_its_function_is_replaced(act, name):
    model = accelerate(mixture("mixtral", num_hidden_layers=1, hidden_act=act), on_miss="never")
    act_fn = experts_of(model).act_fn
    traced = torch.compile(lambda: activation_name(act_fn), backend="eager", fullgraph=True)
    assert traced() == name
    act_fn.act = torch.neg
    logits = model(TOKENS).logits
    assert relative_error(logits, in_float64(restore(model))(TOKENS).logits) < 2e-5


def test_experts_built_from_a_taken_modules_config_run_with_their_class_wrapped(monkeypatch):
    taken = experts_of(accelerate(mixture("mixtral"), on_miss="never"))
    built, forward = type(taken)(taken.config), type(taken).forward
    built.load_state_dict(taken.state_dict())
    call = (torch.randn(2, 32), torch.tensor([[0, 1], [5, 2]]), torch.rand(2, 2))
    wanted = built(*call)
    monkeypatch.setattr(type(taken), "forward", lambda *args: forward(*args))
    assert relative_error(taken(*call), wanted) < 2e-5


def test_a_gradient_can_be_differentiated_again():
    def second_gradients(experts):
        x = torch.arange(96).view(3, 32).cos().to(experts.down_proj).requires_grad_()
        out = experts(x, torch.tensor([[0, 1], [1, 2], [0, 2]]), x[:, :2].softmax(1))
        inputs = [x, *experts.parameters()]
        first = torch.autograd.grad(out.square().sum(), inputs, create_graph=True)
        return dict(enumerate(torch.autograd.grad(sum(g.square().sum() for g in first), inputs)))

    model = mixture("mixtral")
    exact = second_gradients(experts_of(in_float64(model)))
    assert_close(second_gradients(experts_of(accelerate(model, on_miss="never"))), exact)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])
def test_a_trace_can_be_saved_and_trained(family, tmp_path):
    model, ids = mixture(family), torch.tensor([[6, 0], [1, 2], [5, 1]])
    exact = results_without_absent_experts(experts_of(in_float64(model)), ids)
    experts = experts_of(accelerate(model, on_miss="never"))
    example = (torch.randn(3, 32), ids, torch.rand(3, 2))
    torch.jit.trace(experts, example, check_trace=False).save(tmp_path / "experts.pt")
    assert_close(experts_results(torch.jit.load(tmp_path / "experts.pt"), ids), exact)


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize(
    ("tokens", "ids", "weights"),
    [(3, (3, 2), (2, 3)), (3, (3, 2), (3, 3)), (4, (3, 2), (3, 2)), (3, (3,), (3,))],
)
def test_shapes_that_disagree_are_named(tokens, ids, weights, trains):
    experts = experts_of(accelerate(mixture("mixtral"), on_miss="never")).requires_grad_(trains)
    with pytest.raises(InvalidArgumentError) as error:
        experts(torch.randn(tokens, 32), torch.zeros(ids).long(), torch.rand(weights))
    assert f"[{tokens}, 32], ids of {list(ids)} and weights of {list(weights)}" in str(error.value)


def test_autocast_runs_the_experts_in_its_type():
    model, ids = mixture("mixtral"), torch.randn(9, 6).topk(2).indices
    exact = experts_results(experts_of(in_float64(model)), ids)
    run = torch.autocast("cpu")(experts_of(accelerate(model, on_miss="never")))
    assert_close(experts_results(experts_of(model), ids, run), exact, limit=2e-2)
    assert {problem.split()[2] for problem in report(model).missed} == {"bf16"}


def test_what_gemmd_cannot_run_goes_to_pytorch_and_is_counted(monkeypatch):
    def refuse(*arguments, **named):
        raise UnavailableError("no daemon")

    model, ids = mixture("gpt_oss"), torch.tensor([[6, 0], [1, 2], [5, 1]])
    exact_model = in_float64(model)
    exact = results_without_absent_experts(experts_of(exact_model), ids)
    monkeypatch.setattr(_expert_ops, "launch", refuse)
    monkeypatch.setattr(_expert_ops, "_refused", {})
    monkeypatch.setattr("gemmd.torch._fallback._reported", set())
    with pytest.warns(FallbackWarning, match="no daemon"):
        assert_close(experts_results(experts_of(accelerate(model)), ids), exact)
    assert [(each.fallbacks, each.reason) for each in stacks_of(model)[:2]] == [
        (3, "no daemon")
    ] * 2
    with pytest.warns(FallbackWarning, match="float64"):
        assert_close(
            results_without_absent_experts(experts_of(accelerate(exact_model)), ids), exact
        )


def test_experts_are_left_only_when_they_are_declined():
    model = accelerate(mixture("mixtral"), on_miss="never", experts=False)
    model(TOKENS)
    assert {(each.taken, each.misses, each.reason) for each in stacks_of(model)} == {
        (False, 0, "it is not accelerated")
    }
    accelerate(model, on_miss="never", experts=None)(TOKENS)
    assert calls_of(model) == [1] * 4


@pytest.mark.parametrize("family", FAMILIES)
def test_after_tuning_a_folder_its_experts_tune_nothing(family, daemon, tmp_path):
    model = mixture(family).bfloat16()
    model.save_pretrained(tmp_path)
    flags = ["--tokens", "26", "--train", "--no-fuse", "--problem-budget", "0.02"]
    daemon.gemmctl("tune", tmp_path, *flags)
    loaded = accelerate(type(model).from_pretrained(tmp_path), fuse=False)
    logits_and_gradients(loaded)
    with torch.no_grad():
        loaded(TOKENS)
    assert [(each.hits, each.missed) for each in stacks_of(loaded)] == [(4, ())] * 4


def test_a_copy_is_taken_too_and_restore_leaves_no_trace():
    model = mixture("mixtral")
    before, implementation = model(TOKENS).logits, model.config._experts_implementation
    accelerate(model, on_miss="never")
    assert model.config._experts_implementation == implementation
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert relative_error(twin(TOKENS).logits, before) < 2e-5
        assert (calls_of(twin), calls_of(model)) == ([1] * 4, [0] * 4)
    assert experts_of(restore(model)).config is model.config
    assert torch.equal(model(TOKENS).logits, before)


def test_enable_takes_the_experts_of_a_model_that_was_never_accelerated():
    def counted_ops():
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            logits = model(TOKENS).logits
        assert relative_error(logits, exact) < 2e-5
        flops = counter.get_flop_counts()["Global"]
        return {str(op): count for op, count in flops.items() if "gemmd" in str(op)}

    model = mixture("mixtral")
    exact = in_float64(model)(TOKENS).logits
    enable(on_miss="never")
    try:
        each = 2 * (2 * 26 * 2 * 48 * 32)
        assert counted_ops() == {"gemmd.gated_dispatch": 2 * each, "gemmd.combine": each}
    finally:
        disable()
    assert counted_ops() == {}


@pytest.mark.parametrize("trains", [False, True])
def test_enable_takes_compiled_experts_as_whole_layers(trains):
    model, ids = mixture("mixtral"), torch.randn(9, 6).topk(2).indices
    x, weights = torch.randn(9, 32), torch.rand(9, 2)
    exact = experts_of(in_float64(model))(x.double(), ids, weights.double())
    torch.compiler.reset()
    enable(on_miss="never")
    try:
        with torch.set_grad_enabled(trains), torch.profiler.profile() as profile:
            out = torch.compile(experts_of(model), backend="aot_eager", fullgraph=True)(
                x, ids, weights
            )
    finally:
        disable()
    assert relative_error(out, exact) < 2e-5
    last = "gemmd::stack_rows" if trains else "gemmd::combine"
    assert last in {event.name for event in profile.events()}


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_what_is_exported_or_traced_under_enable_has_none_of_gemmds_ops():
    block = mixture("mixtral").bfloat16().model.layers[0].mlp.eval().requires_grad_(False)
    x = torch.randn(1, 4, 32, dtype=torch.bfloat16)
    enable(on_miss="never")
    try:
        exported = torch.export.export(block, (x,), strict=True).graph
        traced = torch.jit.trace(block, x, check_trace=False).inlined_graph
    finally:
        disable()
    assert "ops.gemmd" not in str(exported)
    assert "gemmd::" not in str(traced)
