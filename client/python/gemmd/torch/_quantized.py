"""Reads Transformer Engine's tensors by their attributes, so that it need not be installed."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemmd._errors import InvalidArgumentError, UnsupportedError
from gemmd._scales import MX_BLOCK, ceil_div

# By the values of its enum DType: the OCP type, and the one that AMD's gfx942 uses in its place.
_FP8_TYPES = {
    7: (torch.float8_e4m3fn, torch.float8_e4m3fnuz),
    8: (torch.float8_e5m2, torch.float8_e5m2fnuz),
}


class Matrix(NamedTuple):
    """An operand with its leading axes folded into its rows."""

    values: Tensor
    scale: Tensor | None  # A scalar, or E8M0 bytes laid out as the values are.
    lead: tuple[int, ...]
    nominal_dtype: torch.dtype  # What it stands for, if it is FP8.

    def transposed(self) -> "Matrix":
        scale = None if self.scale is None else self.scale.t()
        return self._replace(values=self.values.t(), scale=scale)


def is_quantized(tensor: object) -> bool:
    return hasattr(tensor, "_fp8_dtype") or hasattr(tensor, "_fp4_dtype")


def _folded(data: Tensor) -> Tensor:
    return data.reshape(math.prod(data.shape[:-1]), data.shape[-1])


def _as_fp8(tensor: Any, data: Tensor, name: str) -> Tensor:
    kind = tensor._fp8_dtype
    if isinstance(kind, torch.dtype):
        return data.view(kind)
    types = _FP8_TYPES.get(int(getattr(kind, "value", kind)))
    if types is None:
        raise UnsupportedError(f"{name} holds {kind}; only E4M3 and E5M2 are supported")
    is_amd = torch.version.hip is not None and data.is_cuda
    return data.view(types[is_amd and torch.cuda.get_device_capability(data.device) == (9, 4)])


def _nominal_dtype(tensor: Any) -> torch.dtype:
    dtype = getattr(tensor, "dtype", None) or getattr(tensor, "_dtype", None)
    return dtype if isinstance(dtype, torch.dtype) and dtype.itemsize > 1 else torch.bfloat16


def _per_tensor(tensor: Any, name: str, k_is_last: bool) -> Matrix:
    """Of the data and its transpose, the one that has K contiguous is the faster."""
    data = tensor._data
    transpose = getattr(tensor, "_transpose", None)
    if getattr(tensor, "_transpose_invalid", False):
        transpose = None
    if transpose is not None and (data is None or not k_is_last):
        lead = transpose.shape[1:] if data is None else data.shape[:-1]
        values = transpose.reshape(transpose.shape[0], math.prod(lead)).t()
    elif data is not None:
        lead, values = data.shape[:-1], _folded(data)
    else:
        raise InvalidArgumentError(f"{name} has neither data nor a valid transpose")
    if tensor._scale_inv.numel() != 1:
        shape = list(tensor._scale_inv.shape)
        raise UnsupportedError(f"{name} has a scale_inv of {shape}; only one scale is supported")
    scale = tensor._scale_inv.reshape(())
    return Matrix(_as_fp8(tensor, values, name), scale, tuple(lead), _nominal_dtype(tensor))


def _mx(tensor: Any, name: str, k_is_last: bool) -> Matrix:
    """Blocks must run along K, so only one of its two copies will do."""
    if getattr(tensor, "_with_gemm_swizzled_scales", False):
        raise UnsupportedError(f"{name} has swizzled scales; quantize without optimize_for_gemm")
    usage = "rowwise" if k_is_last else "columnwise"
    data, scale = (getattr(tensor, f"_{usage}_{part}", None) for part in ("data", "scale_inv"))
    if data is None or scale is None:
        raise InvalidArgumentError(f"this layout needs the {usage} data of {name}, which has none")
    if scale.itemsize != 1:
        raise UnsupportedError(f"{name} has {scale.dtype} scales; those of MXFP8 are E8M0 bytes")
    values = _folded(data)
    rows, columns = values.shape
    if k_is_last:
        columns = ceil_div(columns, MX_BLOCK)
    else:
        rows = ceil_div(rows, MX_BLOCK)
    unpadded = _folded(scale)[:rows, :columns]
    if unpadded.shape != (rows, columns):
        given = list(scale.shape)
        raise InvalidArgumentError(f"{name} has scales of {given}, but needs [{rows}, {columns}]")
    lead = tuple(data.shape[:-1])
    return Matrix(_as_fp8(tensor, values, name), unpadded, lead, _nominal_dtype(tensor))


def matrix_of(tensor: Any, name: str, k_is_last: bool) -> Matrix:
    """`k_is_last` says whether the product sums along the last axis, or along all the others."""
    if hasattr(tensor, "_fp4_dtype"):
        raise UnsupportedError(f"{name} is FP4, which is not supported")
    if hasattr(tensor, "_is_2D_scaled"):
        raise UnsupportedError(f"{name} is block-scaled FP8; pass its parts to gemmd.matmul")
    if is_quantized(tensor):
        return (_per_tensor if hasattr(tensor, "_data") else _mx)(tensor, name, k_is_last)
    if isinstance(tensor, list | tuple):
        raise UnsupportedError(f"{name} is a list, and grouped GEMM is not supported")
    if not isinstance(tensor, Tensor) or tensor.dim() == 0:
        raise InvalidArgumentError(f"{name} must be a tensor with at least one axis")
    return Matrix(_folded(tensor), None, tuple(tensor.shape[:-1]), _nominal_dtype(tensor))
