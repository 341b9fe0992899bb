"""Launches products with packed weights, and counts them for the weights' modules."""

from typing import Any

import torch
from torch import Tensor

from gemmd._call import bind
from gemmd._launch import launch
from gemmd._packed import Form, Packed
from gemmd.torch._attribution import running
from gemmd.torch._packed_settings import constancy_of, usage_of_data

_PLAIN_DTYPES = {"e4m3": torch.float8_e4m3fn, "int8": torch.int8}


def weight_of(text: str, data: Tensor, scale: Tensor | None) -> Packed:
    form = Form.of_text(text)
    if scale is not None and scale.dtype is torch.int32:
        scale = scale.view(torch.float32)
    return Packed(form, data if form.fields else data.view(_PLAIN_DTYPES[form.dtype]), scale)


def multiply(a: Tensor, weight: Packed, on_miss: str, **call: Any) -> Tensor:
    # No kernel reads a stack early, nor a weight for a gradient.
    stored = unchanged = False
    if weight.ndim == 2 and not weight._form.transposed:
        is_eager = running.usage is not None
        stored, unchanged = constancy_of(weight._data, weight._scale, is_eager)
    with torch.no_grad():
        bound = bind(a.contiguous(), weight, constant_b=stored, **call)
    launch(bound, on_miss, ladder=True, usage=usage_of_data(weight._data), unchanged=unchanged)
    out: Tensor = bound.out
    return out


def multiply_routed(
    a: Tensor, stack: Packed, ids: Tensor, weights: Tensor | None, on_miss: str, **call: Any
) -> Tensor:
    """Dispatches tokens to their experts or, with `weights`, combines their choices."""
    grouping = "dispatch" if weights is None else "combine"
    return multiply(a, stack, on_miss, grouping=grouping, ids=ids, routing_weights=weights, **call)
