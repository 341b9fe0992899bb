"""`gemmd.torch.enable`: PyTorch's own operators, in this process."""

import functools
import os
import sys
import warnings

import pytest

torch = pytest.importorskip("torch")

import gemmd.torch
from accuracy import assert_accurate, normal
from enabling import TAKEN, exactly, misaligned, passed_on, scaled_operands
from gemmd.torch._overrides import dense, grouped, kernel, outage, scaled
from gemmd.torch._overrides.imports import when_imported
from observing import launched

BF16, F32, E4M3 = torch.bfloat16, torch.float32, torch.float8_e4m3fn


@pytest.fixture(autouse=True)
def _enabled():
    gemmd.torch.enable(on_miss="never")
    yield
    gemmd.torch.disable()


@pytest.mark.parametrize("dtype", [F32, BF16])
@pytest.mark.parametrize("case", TAKEN)
def test_a_product_runs_in_gemmd_at_its_first_call_and_later(case, dtype, device):
    function, shapes, fields = TAKEN[case]
    for _ in range(2):
        tensors = [normal(*shape, dtype=dtype, device=device) for shape in shapes]
        with launched() as calls:
            got = function(*tensors)
        assert len(calls) == 1
        assert fields.items() <= calls[0].items()
        assert_accurate(got, exactly(function, *tensors))


def test_the_fused_gelu_is_the_form_that_pytorch_has_on_the_device(device):
    bias, a, b = (normal(*shape, device=device) for shape in [(17,), (9, 4), (4, 17)])
    with launched() as calls:
        got = torch._addmm_activation(bias, a, b, use_gelu=True)
    form = "none" if device == "cpu" else "tanh"
    exact = torch.nn.functional.gelu(exactly(torch.addmm, bias, a, b), approximate=form)
    assert len(calls) == 1
    assert_accurate(got, exact)


def test_one_tensor_as_both_operands_does_not_mislead_later_calls():
    a, b = normal(8, 8), normal(8, 8)
    torch.mm(a, a)
    assert_accurate(torch.mm(a, b), exactly(torch.mm, a, b))


def test_with_beta_0_the_addend_is_not_read():
    a, b = normal(9, 24), normal(24, 17)
    with launched() as calls:
        got = torch.addmm(torch.full((17,), torch.nan), a, b, beta=0)
    assert len(calls) == 1
    assert_accurate(got, exactly(torch.mm, a, b))


def test_the_backward_pass_runs_in_gemmd(device):
    def gradients(x, w, residual):
        leaves = [each.requires_grad_() for each in (x, w, residual)]
        return torch.autograd.grad(torch.addmm(residual, x, w.t()).square().sum(), leaves)

    tensors = [normal(*shape, device=device) for shape in [(9, 24), (17, 24), (9, 17)]]
    with launched() as calls:
        got = gradients(*tensors)
    assert sorted(call["layout"] for call in calls) == ["NN", "NT", "TN"]
    for ours, exact in zip(got, exactly(gradients, *tensors), strict=True):
        assert_accurate(ours, exact)


def test_compiled_code_runs_in_gemmd_and_dynamo_does_not_trace_the_override(device):
    def step(a, b):
        product = a @ b
        product.sum().backward()  # The graph breaks here.
        return product

    graphs = []

    def backend(graph, inputs):
        graphs.append(graph.code)
        return graph

    a, b = normal(9, 24, device=device).requires_grad_(), normal(24, 17, device=device)
    with launched() as calls:
        got = torch.compile(step, backend=backend)(a, b)
    assert (len(graphs), len(calls)) == (1, 2)
    assert_accurate(got, exactly(torch.mm, a, b))


def test_inductor_fuses_until_disable_and_its_other_products_run_in_gemmd():
    def layers(x, w1, w2):
        return (x @ w1).relu() @ w2

    tensors = [normal(*shape) for shape in [(9, 24), (24, 17), (17, 5)]]
    with launched() as calls:
        got = torch.compile(layers, fullgraph=True)(*tensors)
    assert [call["activation"] for call in calls] == ["relu", "none"]
    assert_accurate(got, exactly(layers, *tensors))
    gemmd.torch.disable()
    assert torch._inductor.config.post_grad_custom_pre_pass.on_miss is None


PASSED_ON = {
    "in float64": lambda a, b: a.double() @ b.double(),
    "in int64": lambda a, b: (9 * a).long() @ (9 * b).long(),
    "in complex64": lambda a, b: (a * 1j).conj() @ (b * 1j),
    "empty": lambda a, b: a[:, :0] @ b[:0],
    "alpha is 0": lambda a, b: torch.addmm(a, a * torch.nan, b, alpha=0),
    "not an ordinary float32": lambda a, b: torch.addmm(a, a, b, alpha=1e-42),
    "another shape": lambda a, b: torch.mm(a, b, out=a.new_empty(0)),
    "rows of out": lambda a, b: torch.mm(a, b, out=torch.empty(8, 8).t()),
    "mid-element": lambda a, b: a @ misaligned(b),
    "lazy clone": lambda a, b: a._lazy_clone() @ b,
}


@pytest.mark.parametrize("reason", PASSED_ON)
def test_what_gemmd_cannot_take_has_pytorchs_own_bits_and_is_counted(reason):
    a, b = normal(8, 8), normal(8, 8)
    with launched() as calls, passed_on() as reasons:
        got = [PASSED_ON[reason](a, b) for _ in range(4)]
    gemmd.torch.disable()
    assert all(torch.equal(each, PASSED_ON[reason](a, b)) for each in got)
    assert calls == []
    assert [(reason in text, count) for text, count in reasons.items()] == [(True, 4)]


NAMED = {
    "mm": torch.mm,
    "only the second": lambda a, b: torch.mm(a.rename(None), b),
    "mm into out": lambda a, b: torch.mm(a, b, out=torch.empty(8, 8)),
    "only the addend": lambda a, b: torch.addmm(b, a.rename(None), b.rename(None)),
    "bmm": lambda a, b: torch.bmm(a.align_to("E", ...), b.align_to("E", ...)),
    "addmm": lambda a, b: torch.addmm(torch.ones(8), a, b, beta=2, alpha=0.5),
    "addmm_": lambda a, b: torch.ones(8, 8).addmm_(a, b),
    "linear": lambda a, b: torch.nn.functional.linear(a, b.t(), torch.ones(8)),
    "in float64": lambda a, b: torch.mm(a.double(), b.double()),
}


@pytest.mark.filterwarnings("ignore:Named tensors")
@pytest.mark.parametrize("case", NAMED)
def test_named_tensors_get_pytorchs_own_bits_and_names(case):
    a, b = normal(8, 8).rename("M", "K"), normal(8, 8).rename("K", "N")
    with passed_on() as reasons:
        got = NAMED[case](a, b)
    gemmd.torch.disable()
    theirs = NAMED[case](a, b)
    assert (got.names[-1], got.names, reasons) == ("N", theirs.names, {"a tensor has names": 1})
    assert torch.equal(got.rename(None), theirs.rename(None))


@pytest.mark.filterwarnings("ignore:Named tensors")
def test_named_tensors_have_gradients_and_pytorchs_own_errors():
    a = torch.ones(2, 3, names=("M", "K"), requires_grad=True)
    b = torch.full((3, 4), 2.0, names=("K", "N"))
    for product in (torch.mm, torch.matmul):
        assert torch.autograd.grad(product(a, b).sum(), a)[0].tolist() == [[8] * 3] * 2
    with passed_on() as reasons, pytest.raises(RuntimeError, match="duplicate names"):
        torch.mm(a, b.rename("K", "M"))
    assert reasons == {}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: torch.mm(normal(2, 3), normal(2, 3)),
        lambda: torch.mm(normal(1, 2, 2), normal(1, 2, 2)),
        lambda: torch.mm(normal(2, 2), normal(2, 2).half()),
        lambda: torch.bmm(normal(1, 2, 2), normal(3, 2, 2)),
        lambda: torch.addmm(normal(3), normal(2, 2), normal(2, 2), beta=0),
        lambda: torch.addmm(normal(2).half(), normal(2, 2), normal(2, 2)),
        lambda: torch.addmm(normal(2), normal(2, 2), normal(2, 2), alpha=1e300),
        lambda: normal(2).addmm_(normal(2, 2), normal(2, 2)),
        lambda: torch.mm(normal(2, 2), normal(2, 2), out=normal(2, 2).half()),
    ],
)
def test_a_mistake_gets_pytorchs_own_error_and_is_not_counted(mistake):
    with passed_on() as reasons, pytest.raises(RuntimeError) as ours:
        mistake()
    gemmd.torch.disable()
    with pytest.raises(RuntimeError) as theirs:
        mistake()
    assert (type(ours.value), str(ours.value), reasons) == (theirs.type, str(theirs.value), {})


@pytest.mark.parametrize(
    ("mode", "shapes"), [("tensor", [(1,), (1,)]), ("row", [(32, 1), (1, 256)])]
)
def test_a_scaled_product_runs_in_gemmd(mode, shapes, device):
    a, b, scale_a, scale_b = scaled_operands(device, *shapes)
    bias = normal(256, dtype=BF16, device=device)
    with launched() as calls:
        got = torch._scaled_mm(a, b, scale_a, scale_b, bias, out_dtype=BF16)
    assert [call["scale"] for call in calls] == [mode]
    assert_accurate(got, (a.double() * scale_a) @ (b.double() * scale_b) + bias, E4M3)


def test_a_scaled_product_into_fp8_is_left_to_pytorch():
    with launched(), passed_on() as reasons:
        got = torch._scaled_mm(*scaled_operands("cpu", (1,), (1,)))
    assert got.dtype == E4M3
    assert ["FP8 result" in reason for reason in reasons] == [True]


def on_the_cpu(read, tensor_count):
    """An override of an overload that PyTorch has only for GPUs."""
    return kernel.kernel_for(read, lambda *args, **named: None, tensor_count, "CPU", "never")


def block_scaled_case(device):
    a, b, scale_a, scale_b = scaled_operands(device, (2, 32), (2, 4))
    scale_a, scale_b = scale_a.t(), scale_b.t()  # B's are padded along K, from 2 blocks to 4.
    of_a = scale_a.repeat_interleave(128, 1)
    of_b = scale_b[:2].repeat_interleave(128, 0).repeat_interleave(128, 1)
    arguments = a, b, [scale_a], [4], [0], [scale_b], [5], [0], None, BF16
    return arguments, (a.double() * of_a) @ (b.double() * of_b)


def test_block_scales_are_read_without_their_padding(device):
    arguments, exact = block_scaled_case(device)
    on_cpu = on_the_cpu(scaled.multiply_by_recipes, 2)
    with launched() as calls:
        got = (on_cpu if device == "cpu" else torch._scaled_mm_v2)(*arguments)
    assert [call["scale"] for call in calls] == ["block"]
    assert_accurate(got, exact, E4M3)


def test_out_dtype_keeps_the_sums_of_16_bit_operands(device):
    a, b = normal(9, 24, dtype=BF16, device=device), normal(24, 17, dtype=BF16, device=device)
    on_cpu = on_the_cpu(functools.partial(dense.multiply, 2), 2)
    with launched() as calls:
        got = (on_cpu if device == "cpu" else torch.mm)(a, b, F32)
    assert (len(calls), got.dtype) == (1, F32)
    assert_accurate(got, exactly(torch.mm, a, b), BF16)


ENDS = [3, 3, 16, 24]

# Each has the shapes of its operands, and its grouping. N leaves the result's rows to be padded.
GROUPED = {
    "rows": (lambda a, b: (a, b.mT), [(24, 16), (4, 5, 16)], "rows"),
    "sums": (lambda a, b: (a.t(), b), [(24, 16), (24, 8)], "sums"),
    "sums of a stored the other way": (lambda a, b: (a, b), [(16, 24), (24, 8)], "sums"),
    "batch": (lambda a, b: (a, b.mT), [(4, 24, 16), (4, 5, 16)], "none"),
}


def by_groups(a, b):
    groups = [slice(*ends) for ends in zip([0, *ENDS], ENDS, strict=False)]
    if a.dim() == 3:
        return a @ b
    if b.dim() == 3:
        return torch.cat([a[rows] @ weight for rows, weight in zip(groups, b, strict=True)])
    return torch.stack([a[:, part] @ b[part] for part in groups])


@pytest.mark.parametrize("case", GROUPED)
def test_a_grouped_product_is_one_call_with_the_strides_that_pytorch_gives(case, device):
    views, shapes, grouping = GROUPED[case]
    a, b = views(*(normal(*shape, dtype=BF16, device=device) for shape in shapes))
    ends = None if grouping == "none" else torch.tensor(ENDS, dtype=torch.int32, device=device)
    gemmd.torch.enable(on_miss="never")
    with launched() as calls:
        got = torch._grouped_mm(a, b, ends)
    gemmd.torch.disable()
    assert [call["grouping"] for call in calls] == [grouping]
    aligned_ends = None if ends is None else ends // 8 * 8  # PyTorch's kernel takes no others.
    assert got.stride() == torch._grouped_mm(a, b, aligned_ends).stride()
    assert_accurate(got, exactly(by_groups, a, b))


def test_groups_that_are_declined_are_passed_on():
    gemmd.torch.enable(on_miss="never", experts=False)
    a, b = normal(24, 16), normal(4, 16, 8)
    with passed_on() as reasons:
        got = torch._grouped_mm(a, b, torch.tensor(ENDS, dtype=torch.int32))
    assert reasons["groups are not taken with experts=False"] == 1
    assert_accurate(got, exactly(by_groups, a, b))


def test_scaled_groups_have_a_scale_for_each_row_and_each_weights_columns(device):
    a, b = (
        normal(24, 32, dtype=E4M3, device=device),
        normal(4, 16, 32, dtype=E4M3, device=device).mT,
    )
    scale_a, scale_b = normal(24, device=device).exp(), normal(4, 16, device=device).exp()
    ends = torch.tensor(ENDS, dtype=torch.int32, device=device)
    gemmd.torch.enable(on_miss="never")
    on_cpu = on_the_cpu(functools.partial(grouped.multiply_by_recipes, True), 2)
    with launched() as calls:
        got = (on_cpu if device == "cpu" else torch._scaled_grouped_mm_v2)(
            a, b, [scale_a], [1], [0], [scale_b], [1], [0], ends, None, BF16
        )
    assert [(call["grouping"], call["scale"]) for call in calls] == [("rows", "row")]
    exact = by_groups(a.double() * scale_a[:, None], b.double() * scale_b[:, None])
    assert_accurate(got, exact, E4M3)


@pytest.mark.gpu
def test_a_captured_graph_replays_a_product_on_its_own_stream():
    a, b = (normal(256, 256, dtype=BF16, device="cuda") for _ in range(2))
    torch.mm(a, b)
    with launched() as calls, torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        got = torch.mm(a, b)
    a.normal_()
    graph.replay()
    assert len(calls) == 1
    assert_accurate(got, exactly(torch.mm, a, b))


def test_disable_undoes_any_number_of_enables_and_neither_warns():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        gemmd.torch.enable(on_miss="never")
        before = gemmd.torch.calls().taken
        normal(4, 4) @ normal(4, 4)
        gemmd.torch.disable()
        normal(4, 4) @ normal(4, 4)
    assert gemmd.torch.calls().taken == before + 1


def test_a_wrong_mode_is_refused_and_the_old_one_stays():
    with pytest.raises(gemmd.InvalidArgumentError, match="on_miss is 'fast'"):
        gemmd.torch.enable(on_miss="fast")
    with launched() as calls:
        normal(4, 4) @ normal(4, 4)
    assert len(calls) == 1


def test_the_program_may_still_override_an_operator_itself():
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("mm", lambda a, b: torch.full((1,), 7), "CPU")
        assert torch.mm(normal(4, 4), normal(4, 4)).tolist() == [7]


def test_a_lost_daemon_is_sought_once_and_then_again_later(monkeypatch):
    attempts = []

    def fail(*arguments):
        attempts.append(arguments)
        raise gemmd.UnavailableError("it has gone")

    gemmd.refresh()
    with monkeypatch.context() as patch, passed_on() as reasons:
        patch.setattr("gemmd.torch._routes.fetch", fail)
        for rows in (1, 1, 1, 2, 3):
            normal(rows, 4) @ normal(4, 4)
    assert (len(attempts), reasons) == (1, {"it has gone": 5})
    outage._outages["cpu"] = 0.0, "it has gone"  # monkeypatch would bring the outage back.
    with launched() as calls:
        for rows in (4, 1):
            normal(rows, 4) @ normal(4, 4)
    assert [call["m"] for call in calls] == [4, 1]


def test_a_module_is_acted_on_after_it_has_run_and_keeps_its_loader(tmp_path, monkeypatch):
    name, seen = f"awaited_{os.getpid()}", []
    (tmp_path / f"{name}.py").write_text("value = 5\n")
    monkeypatch.syspath_prepend(tmp_path)
    finders = list(sys.meta_path)
    when_imported(name, lambda: seen.append(sys.modules[name].value))
    when_imported(name, lambda: seen.append("cancelled"))()
    when_imported(name, lambda: seen.append("second"))
    module = __import__(name)
    when_imported(name, lambda: seen.append("late"))
    assert seen == [5, "second", "late"]
    assert (type(module.__loader__).__name__, sys.meta_path) == ("SourceFileLoader", finders)
