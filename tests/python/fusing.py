"""Runs the graph pass on the graphs that Inductor would get, without generating code for them."""

import copy

import torch
from functorch.compile import min_cut_rematerialization_partition
from torch._dynamo.backends.common import aot_autograd
from torch._inductor import config
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.fx_passes.post_grad import view_to_reshape

import gemmd.torch
from accuracy import relative_error
from observing import launched


def _run_pass(module, inputs):
    view_to_reshape(module)
    if config.post_grad_custom_pre_pass:
        config.post_grad_custom_pre_pass(module.graph)
    module.graph.lint()
    module.recompile()

    def run(arguments):
        return module(*arguments)

    run._boxed_call = True
    return run


def compiled(function, *, decompose=True, **options):
    torch.compiler.reset()
    backend = aot_autograd(
        fw_compiler=_run_pass,
        decompositions=select_decomp_table() if decompose else {},
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )
    return torch.compile(function, backend=backend, fullgraph=True, **options)


def kind_of(call):
    """What a launch does besides one product, in words."""
    words = [call["activation"]] if call["activation"] != "none" else []
    words += [name for name in ("gate", "residual") if call[name]]
    words += ["kept"] if call["pre_activation"] else []
    words += [f"{2 + bool(call['n3'])} weights"] if call["n2"] else []
    return " ".join(words) or "plain"


def in_float64(model):
    return gemmd.torch.restore(copy.deepcopy(model)).double()


def leaves(results):
    return torch.utils._pytree.tree_leaves(results)


def assert_close(got, exact, dtype=torch.float32):
    """A few layers in a row may each round once."""
    for ours, theirs in zip(leaves(got), leaves(exact), strict=True):
        assert relative_error(ours, theirs) < (1e-5 if dtype == torch.float32 else 1e-2)


@torch.no_grad()
def inferred(model, *inputs, run=None):
    """Checks the results against float64, and returns the kinds of the launches."""
    exact = in_float64(model)(*(each.double() for each in inputs))
    with launched() as calls:
        got = (compiled(model) if run is None else run)(*inputs)
    assert_close(got, exact, inputs[0].dtype)
    return [kind_of(call) for call in calls]


def trained(model, x, run=None):
    """Checks every gradient against float64, and returns the kinds of the forward launches."""

    def gradients(out, x, model):
        weights = torch.linspace(-1, 1, out.numel()).view(out.shape).to(out)
        return out, torch.autograd.grad(out, [x, *model.parameters()], weights)

    x, twin = x.requires_grad_(), in_float64(model)
    wide = x.detach().double().requires_grad_()
    with launched() as calls:
        out = (compiled(model) if run is None else run)(x)
    assert_close(gradients(out, x, model), gradients(twin(wide), wide, twin), x.dtype)
    return [kind_of(call) for call in calls]


class Block(torch.nn.Module):
    """A module whose `forward` is `function(self, *inputs)`, with these members."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, *inputs):
        return self.function(self, *inputs)


class Adapted(torch.nn.Module):
    """A frozen layer with a LoRA adapter, which may have a wider type."""

    def __init__(self, outputs, rank, scale, dtype):
        super().__init__()
        self.base, self.scale = (
            torch.nn.Linear(32, outputs, dtype=dtype).requires_grad_(False),
            scale,
        )
        self.down, self.up = torch.nn.Linear(32, rank, False), torch.nn.Linear(rank, outputs, False)

    def forward(self, x):
        out = self.base(x) + self.up(self.down(x.to(self.down.weight.dtype))) * self.scale
        return out.to(x.dtype)


def both_passes(model, x, run=None):
    """Checks the gradients against float64. Returns each pass's launches, as problems."""

    def gradients(model, run, x):
        x = x.detach().requires_grad_()
        with launched() as forward:
            out = run(x)
        weights = torch.linspace(-1, 1, out.numel()).view(out.shape).to(out)
        wanted = [x, *(each for each in model.parameters() if each.requires_grad)]
        with launched() as backward:
            return torch.autograd.grad(out, wanted, weights), forward, backward

    twin = in_float64(model)
    got, forward, backward = gradients(model, compiled(model) if run is None else run, x)
    assert_close(got, gradients(twin, twin, x.double())[0], x.dtype)
    return forward, backward


def sizes(calls):
    return [(call["m"], call["n"], call["k"]) for call in calls]
