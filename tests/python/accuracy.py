"""The contract's error limit, for PyTorch tensors: little more than one rounding."""

import math

import torch
from torch import Tensor

# What summing may add to the rounding of the result, by the width of the inputs in bytes.
_SUM_ERROR = {4: 3e-6, 2: 2e-4, 1: 3e-4}


def relative_error(got: Tensor, exact: Tensor) -> float:
    assert got.shape == exact.shape
    return ((got.double() - exact.double()).norm() / exact.double().norm()).item()


def assert_accurate(got: Tensor, exact: Tensor, input_dtype: torch.dtype | None = None) -> None:
    """`exact` is in float64. The inputs had the type of `got`, unless that is given."""
    rounding = relative_error(exact.to(got.dtype), exact)
    limit = math.hypot(1.1 * rounding, _SUM_ERROR[(input_dtype or got.dtype).itemsize])
    assert relative_error(got, exact) <= limit


def normal(*shape: int, dtype: torch.dtype = torch.float32, device: str = "cpu") -> Tensor:
    return torch.randn(shape).to(dtype).to(device)
