"""Reads what a call's route depends on, and its addresses, as quickly as this PyTorch allows."""

import functools
from collections.abc import Callable
from typing import Any

from torch import Tensor

from gemmd import _native
from gemmd._errors import UnsupportedError


def signature_by_attributes(*tensors: Tensor | None) -> tuple[Any, ...]:
    """As `_native.signature`, for a PyTorch that lacks DLPack's C exchange API."""
    addresses = [0 if tensor is None else tensor.data_ptr() for tensor in tensors]
    key = tuple(
        None if t is None else (t.shape, t.stride(), t.dtype, t.device, address % 16)
        for t, address in zip(tensors, addresses, strict=True)
    )
    return key, *addresses


def _fastest() -> Callable[..., tuple[Any, ...]]:
    try:
        native = functools.partial(_native.signature, Tensor.__dlpack_c_exchange_api__)
        native()
    except (AttributeError, ValueError, UnsupportedError):
        return signature_by_attributes
    return native


# It raises RuntimeError or BufferError for a tensor that is not strided memory.
signature = _fastest()
