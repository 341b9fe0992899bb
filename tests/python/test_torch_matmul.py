"""gemmd.matmul on tensors: streams, graphs and what autograd must not miss."""

from functools import partial

import pytest

import gemmd

torch = pytest.importorskip("torch")

from accuracy import assert_accurate, normal

matmul = partial(gemmd.matmul, on_miss="never")


def test_tensors_with_bias_accumulate_into_f32(device):
    a = normal(2, 33, 72, dtype=torch.bfloat16, device=device)
    weight = normal(40, 72, dtype=torch.bfloat16, device=device)
    bias, out = normal(40, device=device), normal(2, 33, 40, device=device)
    exact = 0.5 * a.double() @ weight.double().t() + bias + 2 * out.double()
    assert matmul(a, weight.t(), out=out, bias=bias, scale_b=0.5, beta=2) is out
    assert_accurate(out, exact, torch.bfloat16)


def test_a_tensor_that_needs_a_gradient_is_refused():
    with pytest.raises(ValueError, match="b requires a gradient"):
        matmul(torch.ones(2, 2), torch.ones(2, 2, requires_grad=True))


def test_autograd_learns_that_out_was_written():
    saved, x = torch.ones(2, 2), torch.ones(2, 2, requires_grad=True)
    loss = (saved * x).sum()
    matmul(torch.ones(2, 2), torch.ones(2, 2), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_it_works_in_inference_mode():
    with torch.inference_mode():
        assert (matmul(torch.ones(2, 3), torch.ones(3, 2)) == 3).all()


@pytest.mark.gpu
def test_two_devices_are_refused():
    with pytest.raises(ValueError, match="b is on cpu, but a is on cuda:0"):
        matmul(torch.ones(2, 2, device="cuda"), torch.ones(2, 2))


@pytest.mark.gpu
def test_the_launch_follows_earlier_work_on_the_current_stream():
    a, b = torch.ones(2, 64, 64, dtype=torch.float16, device="cuda")
    matmul(a, b)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        a.fill_(2)
        assert (matmul(a, b) == 128).all()


@pytest.mark.gpu
def test_the_first_call_may_come_during_capture():
    a, b = (normal(*shape, dtype=torch.bfloat16, device="cuda") for shape in ((24, 328), (328, 88)))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = gemmd.matmul(a, b)
    a.normal_()
    graph.replay()
    assert_accurate(out, a.double() @ b.double())
    assert gemmd.Client(device="cuda:0").query(24, 88, 328, layout="NN").match == "default"


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "jax.numpy"])
def test_gpu_arrays_of_other_libraries(library, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    xp = pytest.importorskip(library)
    a, b = xp.full((64, 64), 2, dtype=xp.float16), xp.ones((64, 64), dtype=xp.float16)
    out = matmul(a, b)
    assert type(out) is type(a)
    assert (torch.from_dlpack(out) == 128).all()
