"""Quantised tensors with the attributes of Transformer Engine's, and what they stand for."""

import enum
from types import SimpleNamespace

import torch
from torch import Tensor


class DType(enum.Enum):
    kFloat8E4M3 = 7
    kFloat8E5M2 = 8


_KINDS = {torch.float8_e4m3fn: DType.kFloat8E4M3, torch.float8_e5m2: DType.kFloat8E5M2}


def fp8(x: Tensor, dtype: torch.dtype, usage: str) -> tuple[SimpleNamespace, Tensor]:
    """`usage` is rowwise, columnwise or both. The second result is its value in float64."""
    scale_inv = x.float().abs().max().reshape(1) / torch.finfo(dtype).max
    data = (x.float() / scale_inv).to(dtype)
    transpose = data.view(torch.uint8).movedim(-1, 0).contiguous()
    tensor = SimpleNamespace(
        _data=None if usage == "columnwise" else data.view(torch.uint8),
        # A transpose that is out of date stays allocated.
        _transpose=torch.zeros_like(transpose) if usage == "rowwise" else transpose,
        _transpose_invalid=usage == "rowwise",
        _scale_inv=scale_inv,
        _fp8_dtype=_KINDS[dtype],
        dtype=x.dtype,
    )
    return tensor, data.double() * scale_inv.double()


def mxfp8(x: Tensor, dtype: torch.dtype, usage: str) -> tuple[SimpleNamespace, Tensor]:
    """`usage` is rowwise or columnwise. The scales are padded with NaN."""
    lines = x.flatten(0, -2).double()
    lines = lines if usage == "rowwise" else lines.t()
    largest = lines.unflatten(1, (-1, 32)).abs().amax(2)
    exponents = torch.log2(largest / torch.finfo(dtype).max).ceil()
    factors = torch.exp2(exponents).repeat_interleave(32, 1)
    data = (lines / factors).to(dtype)
    value = data.double() * factors
    padding = (0, -exponents.shape[1] % 4, 0, -exponents.shape[0] % 128)
    scales = torch.nn.functional.pad(exponents + 127, padding, value=0xFF).to(torch.uint8)
    data = data.view(torch.uint8)
    if usage == "columnwise":
        data, scales, value = (each.t().contiguous() for each in (data, scales, value))
    parts = {
        f"_{u}_{part}": None for u in ("rowwise", "columnwise") for part in ("data", "scale_inv")
    }
    parts |= {f"_{usage}_data": data.view(x.shape), f"_{usage}_scale_inv": scales}
    tensor = SimpleNamespace(**parts, _fp8_dtype=_KINDS[dtype], _with_gemm_swizzled_scales=False)
    return tensor, value.view(x.shape)
