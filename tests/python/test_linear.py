"""The custom op, under autograd, autocast and the compiler."""

from functools import partial

import pytest

torch = pytest.importorskip("torch")

import gemmd.torch
from accuracy import assert_accurate, normal
from observing import launched

linear = partial(gemmd.torch.linear, on_miss="never")


def operands(device, dtype=torch.float32, lead=(3, 7)):
    shapes = ((*lead, 40), (24, 40), (24,))
    return [normal(*shape, dtype=dtype, device=device).requires_grad_() for shape in shapes]


def assert_matches_float64(function, tensors):
    out = function(*tensors)
    dy = torch.randn_like(out)
    wide = [tensor.detach().double().requires_grad_() for tensor in tensors]
    exact = torch.nn.functional.linear(*wide)
    results = (out, *torch.autograd.grad(out, tensors, dy))
    expected = (exact, *torch.autograd.grad(exact, wide, dy.double()))
    for got, wanted in zip(results, expected, strict=True):
        assert_accurate(got, wanted)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_three_gemms_have_their_layouts_and_fuse_the_bias(device, dtype):
    with launched() as calls:
        assert_matches_float64(linear, operands(device, dtype))
    kinds = [(call["layout"], call["epilogue"]) for call in calls]
    assert kinds == [("TN", "bias"), ("NN", "none"), ("NT", "bgradb")]


@pytest.mark.parametrize("lead", [(), (1,), (2, 1, 3)])
def test_any_number_of_leading_axes(lead):
    assert_matches_float64(linear, operands("cpu", lead=lead))


def test_an_empty_batch_has_gradients_of_zero():
    x, weight, bias = operands("cpu", lead=(0,))
    linear(x, weight, bias).sum().backward()
    assert x.grad.shape == (0, 40)
    assert (weight.grad == 0).all()
    assert (bias.grad == 0).all()


def test_a_weight_stored_transposed_gets_a_gradient_laid_the_same_way():
    x, weight, bias = operands("cpu")
    weight = weight.detach().t().contiguous().t().requires_grad_()
    assert_matches_float64(linear, [x, weight, bias])
    assert torch.autograd.grad(linear(x, weight).sum(), weight)[0].stride() == weight.stride()


def test_a_frozen_weight_costs_no_gemm():
    x, weight, bias = operands("cpu")
    with launched() as calls:
        linear(x, weight.detach(), bias).sum().backward()
    assert [call["layout"] for call in calls] == ["TN", "NN"]
    assert (bias.grad == 21).all()


def test_gradients_can_be_differentiated_again():
    def penalty_gradients(function):
        first = torch.autograd.grad(function(*tensors).square().sum(), tensors, create_graph=True)
        return torch.autograd.grad(sum(each.square().sum() for each in first), tensors)

    tensors = operands("cpu")
    expected = penalty_gradients(torch.nn.functional.linear)
    torch.testing.assert_close(penalty_gradients(linear), expected, rtol=1e-3, atol=1)


def test_a_vectorised_jacobian_is_the_weight():
    x, weight, bias = operands("cpu", lead=())
    jacobian = torch.autograd.functional.jacobian
    torch.testing.assert_close(
        jacobian(lambda v: linear(v, weight, bias), x, vectorize=True), weight
    )


def test_the_registrations_are_consistent():
    x, weight, bias = operands("cpu")
    checks = [
        torch.library.opcheck(torch.ops.gemmd.linear, (x, weight, bias, "never")),
        torch.library.opcheck(
            torch.ops.gemmd.weight_grad, (normal(5, 3), normal(5, 4), True, "never")
        ),
    ]
    assert {verdict for check in checks for verdict in check.values()} == {"SUCCESS"}


@pytest.mark.parametrize("compiled", [False, True])
def test_autocast_chooses_the_type(device, compiled):
    x, weight, bias = operands(device)
    function = torch.compile(linear, fullgraph=True, backend="aot_eager") if compiled else linear
    with torch.autocast(device, torch.bfloat16), launched() as calls:
        out = function(x, weight, bias)
    out.sum().backward()
    rounded = [tensor.detach().bfloat16().double() for tensor in (x, weight, bias)]
    assert [call["a_dtype"] for call in calls] == ["bf16"]
    assert_accurate(out, torch.nn.functional.linear(*rounded))
    assert weight.grad.dtype == torch.float32
    assert_accurate(weight.grad.bfloat16(), rounded[0].sum((0, 1)).expand(24, 40))


def test_one_compiled_graph_serves_every_token_count(device):
    compiled = torch.compile(lambda *tensors: linear(*tensors), fullgraph=True, dynamic=True)
    for tokens in (5, 19):
        with launched() as calls:
            assert_matches_float64(compiled, operands(device, lead=(tokens,)))
        assert len(calls) == 3


@pytest.mark.gpu
def test_tf32_is_used_only_when_pytorch_would_use_it():
    x, weight, _ = operands("cuda")
    with launched() as calls:
        for precision in ("high", "highest"):
            torch.set_float32_matmul_precision(precision)
            linear(x, weight)
    assert [call["fast_math"] for call in calls] == [True, False]
