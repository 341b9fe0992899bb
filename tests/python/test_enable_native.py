"""The calls that `gemmd.torch.enable` launches or passes on without entering Python."""

import functools
import sys
import time

import pytest

torch = pytest.importorskip("torch")

import gemmd.torch
from accuracy import assert_accurate, normal
from daemons import PATIENCE_S
from enabling import TAKEN, exactly, misaligned, passed_on, scaled_operands
from gemmd.torch._overrides import filters
from observing import launched

BF16, E4M3 = torch.bfloat16, torch.float8_e4m3fn


@pytest.fixture(autouse=True)
def _enabled():
    gemmd.torch.enable(on_miss="never")
    yield
    gemmd.torch.disable()


def python_calls_in(work):
    events = []
    sys.setprofile(lambda frame, event, _: event == "call" and events.append(frame.f_code.co_name))
    try:
        work()
    finally:
        sys.setprofile(None)
    return events


@pytest.mark.parametrize("has_filters", [True, False])
def test_a_type_that_gemmd_lacks_reaches_python_only_without_filters(has_filters, monkeypatch):
    if not has_filters:
        monkeypatch.setattr(filters, "_open", lambda: 0)
        gemmd.torch.enable(on_miss="never")
    wide, out = torch.ones(2, 2, dtype=torch.float64), torch.empty(2, 2, dtype=torch.float64)
    with passed_on() as reasons:
        called = python_calls_in(functools.partial(torch.mm, wide, wide, out=out))
    assert called == ([] if has_filters else ["kernel"])
    assert (out.tolist(), reasons) == ([[2, 2]] * 2, {"gemmd has no such product in float64": 1})


def test_a_repeated_refusal_stays_out_of_python_and_spares_calls_that_differ():
    a, out = torch.ones(8, 8), torch.empty(8, 8)
    odd, columns = misaligned(a), out.t()
    # Each pair is a call that is refused, and one that differs in one thing and is taken.
    pairs = [
        [functools.partial(torch.mm, a, a, out=each) for each in (columns, out)],
        [functools.partial(torch.mm, a, each) for each in (odd, a)],
        [functools.partial(torch.mm, a, each) for each in (a[:, :0], a[:, :1])],
        [functools.partial(torch.addmm, a, a, a, alpha=each) for each in (0, 2)],
    ]
    for refused, taken in pairs:
        with passed_on() as reasons, launched() as calls:
            reached = ["kernel" in python_calls_in(refused) for _ in range(4)]
            taken()
        assert (reached, reasons.total(), len(calls)) == ([True, True, False, False], 4, 1)
    gemmd.refresh()
    assert "kernel" in python_calls_in(pairs[0][0])


def repeated(work):
    """Its result, and whether a call reached a Python kernel. It must be one that is taken."""
    results, before = [], gemmd.torch.calls().taken
    reached = "kernel" in python_calls_in(lambda: results.append(work()))
    assert gemmd.torch.calls().taken == before + 1
    return results[0], reached


# These need a copy first, which only Python makes.
COPYING = ("strided", "expanded", "column", "row with beta", "baddbmm")


@pytest.mark.parametrize("case", TAKEN)
def test_a_repeated_call_is_launched_without_python(case, device):
    function, shapes, _ = TAKEN[case]
    for is_first in (True, False, False):
        tensors = [normal(*shape, dtype=BF16, device=device) for shape in shapes]
        got, reached = repeated(functools.partial(function, *tensors))
        assert reached == (is_first or case in COPYING)
        assert_accurate(got, exactly(function, *tensors))


def test_a_repeated_call_is_told_from_one_that_differs_in_one_thing(device):
    c, a, b = (normal(*shape, device=device) for shape in [(8,), (8, 8), (9, 8)])
    for changed in (
        lambda c, a, b: torch.addmm(c, a, b[:8]),
        lambda c, a, b: torch.addmm(c, a, b[:8], alpha=2),
        lambda c, a, b: torch.addmm(c, a, b[:8], beta=0),
        lambda c, a, b: torch.addmm(c, a.t(), b[:8]),
        lambda c, a, b: torch.addmm(c, a[:7], b[:8]),
        lambda c, a, b: torch.addmm(c, a, b.view(-1)[1:65].view(8, 8)),
    ):
        for is_first in (True, False):
            got, reached = repeated(functools.partial(changed, c, a, b))
            assert reached == is_first
            assert_accurate(got, exactly(changed, c, a, b))


def test_a_repeated_scaled_product_finds_its_scales_and_bias(device):
    for is_first in (True, False):
        a, b, scale_a, scale_b = operands = scaled_operands(device, (32, 1), (1, 256))
        bias = normal(256, dtype=BF16, device=device)
        got, reached = repeated(
            functools.partial(torch._scaled_mm, *operands, bias, out_dtype=BF16)
        )
        assert reached == is_first
        assert_accurate(got, (a.double() * scale_a) @ (b.double() * scale_b) + bias, E4M3)


def test_a_repeated_call_neither_keeps_nor_frees_its_tensors():
    a, out = torch.ones(8, 8), torch.empty(8, 8)
    for _ in range(3):
        assert torch.mm(a, a, out=out) is out
        new = torch.mm(a, a)
        assert [each._use_count() for each in (a, out, new)] == [1, 1, 1]


def test_a_repeated_call_writes_a_lazy_clone_and_not_its_source():
    a, source = torch.ones(8, 8), torch.zeros(8, 8)
    torch.mm(a, a, out=torch.empty(8, 8))
    clone = torch.mm(a, a, out=source._lazy_clone())
    assert (clone.unique().item(), source.unique().item()) == (8, 0)


def test_a_repeated_call_goes_back_to_python_to_be_observed_and_after_a_refresh():
    product = functools.partial(torch.mm, normal(8, 8), normal(8, 8))
    product()
    with launched() as calls:
        assert [repeated(product)[1] for _ in range(2)] == [True, True]
    assert len(calls) == 2
    assert [repeated(product)[1] for _ in range(2)] == [True, False]
    gemmd.refresh()
    assert [repeated(product)[1] for _ in range(2)] == [True, False]


@pytest.mark.gpu
def test_a_repeated_call_follows_the_setting_for_tf32(monkeypatch):
    a, b = (normal(512, 512, device="cuda") for _ in range(2))
    for precision in ("tf32", "ieee"):
        monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", precision)
        got, reached = zip(*(repeated(lambda: a @ b) for _ in range(2)), strict=True)
        assert reached == (True, False)
    assert_accurate(got[1], exactly(torch.mm, a, b))


@pytest.mark.gpu
def test_a_graph_captures_a_repeated_call_and_its_workspace():
    a, b = (normal(*shape, dtype=BF16, device="cuda") for shape in [(16, 16384), (16384, 64)])
    torch.mm(a, b)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        got, reached = repeated(lambda: a @ b)
    a.normal_()
    graph.replay()
    assert not reached
    assert_accurate(got, exactly(torch.mm, a, b))


def test_under_adapt_a_repeated_call_takes_up_the_winner(monkeypatch):
    gemmd.torch.enable()
    a, b, plans = normal(64, 72), normal(72, 88), []
    launch = gemmd._native.launch
    monkeypatch.setattr(
        gemmd._native, "launch", lambda plan, *rest: plans.append(plan) or launch(plan, *rest)
    )
    deadline = time.monotonic() + PATIENCE_S
    while not plans or not gemmd._native.origin(plans[-1])[0]:
        assert time.monotonic() < deadline
        assert_accurate(a @ b, exactly(torch.mm, a, b))
        time.sleep(0.01)
    assert not gemmd._native.origin(plans[0])[0]
