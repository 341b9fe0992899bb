"""PyTorch's own descriptions of its operators, with their samples, under `enable`.

PyTorch's wheel has those, the OpInfos, and the checks of its testing package, but not the
files that apply one to the other. So these tests do.
"""

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")

from torch.testing._internal import composite_compliance
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_map_only

import gemmd.torch

# The operators that are overridden, and those that come down to them.
NAMES = {"mm", "addmm", "bmm", "baddbmm", "matmul", "einsum", "tensordot", "nn.functional.linear"}
OPS = {op.full_name: op for op in op_db if op.name in NAMES}
TAKEN_TYPES = (torch.float32, torch.float16, torch.bfloat16)

each_op = pytest.mark.parametrize("op", OPS.values(), ids=OPS)


@pytest.fixture(autouse=True)
def _enabled():
    gemmd.torch.enable(on_miss="never")
    before = gemmd.torch.calls().taken  # An observer would keep every call in Python.
    yield
    gemmd.torch.disable()
    assert gemmd.torch.calls().taken > before, "gemmd took none of this test's calls"


def apply(function, sample, convert=torch.clone, **more):
    first, args = tree_map_only(torch.Tensor, convert, (sample.input, sample.args))
    return function(first, *args, **sample.kwargs, **more)


def assert_close(got, exact):
    """A product with more than two factors is rounded between them."""
    scale = float(exact.abs().max()) if exact.numel() else 0.0
    limit = 4 * torch.finfo(got.dtype).eps * max(scale, 1.0)
    torch.testing.assert_close(got.double(), exact.double(), rtol=0, atol=limit)


@each_op
def test_every_sample_of_every_type_gives_pytorchs_result(op, device):
    for dtype in sorted(op.supported_dtypes(device), key=str):
        samples = list(op.reference_inputs(device, dtype))
        samples += [sample.noncontiguous() for sample in samples]
        gemmd.torch.disable()
        theirs = [apply(op, sample, lambda each: each) for sample in samples]
        gemmd.torch.enable(on_miss="never")
        for sample, expected in zip(samples, theirs, strict=True):
            got = apply(op, sample, lambda each: each)
            assert (got.dtype, got.stride()) == (expected.dtype, expected.stride())
            if dtype in TAKEN_TYPES:
                assert_close(got, apply(op, sample, torch.Tensor.double))
            else:
                assert torch.equal(got, expected)


@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("torch._scaled_mm", "cpu"),
        pytest.param("torch._scaled_mm", "cuda", marks=pytest.mark.gpu),
        pytest.param("torch._scaled_mm_v2", "cuda", marks=pytest.mark.gpu),
    ],
)
def test_every_scaled_sample_gives_pytorchs_result(name, device):
    (op,) = (op for op in op_db if op.name == name)
    # The older operator's samples have FP8 results, which are left to PyTorch.
    more = {"out_dtype": torch.bfloat16} if name == "torch._scaled_mm" else {}
    samples = list(op.sample_inputs(device, torch.float8_e4m3fn))
    ours = [apply(op, sample, lambda each: each, **more) for sample in samples]
    gemmd.torch.disable()
    for got, sample in zip(ours, samples, strict=True):
        expected = apply(op, sample, lambda each: each, **more)
        assert (got.dtype, got.stride()) == (expected.dtype, expected.stride())
        assert_close(got, expected)


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
@pytest.mark.parametrize(
    "op", [op for op in OPS.values() if op.supports_out], ids=lambda op: op.full_name
)
def test_out_and_in_place_forms_agree_with_the_function(op, device):
    for sample in op.sample_inputs(device, torch.float32):
        expected = apply(op, sample)
        strided = torch.testing.make_tensor(
            expected.shape, dtype=expected.dtype, device=device, noncontiguous=True
        )
        for out in (torch.full_like(expected, torch.nan), strided, expected.new_empty(0)):
            address = out.data_ptr() if out.numel() else None
            assert apply(op, sample, out=out) is out
            assert address in (None, out.data_ptr())
            assert_close(out, expected)
        if op.inplace_variant and not sample.broadcasts_input:
            assert_close(apply(op.inplace_variant, sample), expected)


@each_op
def test_gradients_match_those_in_float64(op, device):
    def gradients(sample, dtype):
        leaves = []

        def leaf(tensor):
            leaves.append(tensor.detach().to(dtype).requires_grad_())
            return leaves[-1]

        result = apply(op, sample, leaf)
        weights = torch.arange(result.numel(), device=device).view(result.shape) % 3 - 1
        return torch.autograd.grad(result, leaves, weights.to(dtype), materialize_grads=True)

    for sample in op.sample_inputs(device, torch.float32):
        pairs = zip(gradients(sample, torch.float32), gradients(sample, torch.float64), strict=True)
        for got, exact in pairs:
            assert_close(got, exact)


@each_op
def test_tensor_subclasses_and_modes_pass_pytorchs_compliance_checks(op, device):
    for sample in op.sample_inputs(device, torch.float32):
        arguments = (op, [sample.input, *sample.args], sample.kwargs, torch.testing.assert_close)
        composite_compliance.check_with_mode(*arguments)
        composite_compliance.check_all_permutations(*arguments)
