"""Reads ATen's grouped products. Each function has its operator's arguments, after the first.

Without `takes_groups`, only a product that has no offsets, and so is a plain batch, is taken.
"""

import torch

from gemmd import _dtypes
from gemmd._errors import InvalidArgumentError, UnsupportedError
from gemmd._grouping import grouped_shape
from gemmd._scales import ceil_div
from gemmd.torch._overrides.product import (
    FP8_TYPES,
    WIDE_TYPES,
    Given,
    Product,
    dense_strides,
    product_shape,
    type_refusal,
)

_ROW_BYTES = 16
_ROW_SCALES_ONLY = "of scaled groups, only rows with row scales are taken"


def _product(
    takes_groups: bool, a: Given, b: Given, ends: Given | None, dtype: str, *absent: object
) -> Product:
    if any(argument is not None for argument in absent):
        raise UnsupportedError("a grouped product has a bias or a scale for its result")
    if ends is None:
        product = Product({"a": a, "b": b}, None, product_shape(a, b, 3), dtype)
    elif not takes_groups:
        raise UnsupportedError("groups are not taken with experts=False")
    elif len(a.shape) != 2:
        raise UnsupportedError("the groups divide the result's columns")
    elif ends.dtype != "int32" or 0 in a.shape + b.shape + ends.shape:
        raise UnsupportedError("an operand is empty, or the offsets are not int32")
    else:
        grouping, inputs = "sums" if len(b.shape) == 2 else "rows", {"a": a, "b": b, "ends": ends}
        shape = grouped_shape(grouping, {role: given.shape for role, given in inputs.items()})
        product = Product(inputs, None, shape, dtype, options=(("grouping", grouping),))
    if torch.version.hip:
        return product
    # Compiled code relies on the result's rows being padded as PyTorch pads them.
    *lead, columns = product.shape
    multiple = _ROW_BYTES // getattr(torch, dtype).itemsize
    return product._replace(strides=dense_strides((*lead, ceil_div(columns, multiple) * multiple)))


def multiply(
    takes_groups: bool,
    a: Given,
    b: Given,
    offs: Given | None = None,
    bias: Given | None = None,
    out_dtype: torch.dtype | None = None,
) -> Product:
    """`_grouped_mm`."""
    if a.dtype not in WIDE_TYPES:
        raise UnsupportedError(type_refusal(a.dtype))
    if b.dtype != a.dtype or _dtypes.name_of(out_dtype or a.dtype) != a.dtype:
        raise InvalidArgumentError("the operands' types do not go together")
    return _product(takes_groups, a, b, offs, a.dtype, bias)


def multiply_scaled(
    takes_groups: bool,
    a: Given,
    b: Given,
    scale_a: Given,
    scale_b: Given,
    offs: Given | None = None,
    bias: Given | None = None,
    scale_result: Given | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Product:
    """`_scaled_grouped_mm`, whose row scales lack the axis K."""
    if not (a.dtype in FP8_TYPES and b.dtype == a.dtype and out_dtype in (None, torch.bfloat16)):
        raise UnsupportedError(type_refusal(a.dtype))
    product = _product(takes_groups, a, b, offs, "bfloat16", bias, scale_result)
    wanted = (("float32", a.shape[:-1]), ("float32", (b.shape[0], b.shape[-1])))
    if len(b.shape) != 3 or tuple((s.dtype, s.shape) for s in (scale_a, scale_b)) != wanted:
        raise UnsupportedError(_ROW_SCALES_ONLY)
    (groups, columns), (group_stride, stride) = scale_b.shape, scale_b.strides
    scales = {
        "scale_a": scale_a._replace(shape=(*scale_a.shape, 1), strides=(*scale_a.strides, 1)),
        "scale_b": scale_b._replace(shape=(groups, 1, columns), strides=(group_stride, 0, stride)),
    }
    options = (*product.options, ("fast_math", use_fast_accum))
    return product._replace(inputs=product.inputs | scales, options=options)


def multiply_by_recipes(
    takes_groups: bool,
    a: Given,
    b: Given,
    scale_a: tuple[Given, ...],
    recipe_a: tuple[int, ...],
    swizzle_a: tuple[int, ...],
    scale_b: tuple[Given, ...],
    recipe_b: tuple[int, ...],
    swizzle_b: tuple[int, ...],
    offs: Given | None = None,
    bias: Given | None = None,
    out_dtype: torch.dtype | None = None,
    contraction_dim: tuple[int, ...] = (),
    use_fast_accum: bool = False,
) -> Product:
    """`_scaled_grouped_mm_v2`, where the recipe 1 is that of row scales."""
    is_by_row = recipe_a == recipe_b == (1,) and len(scale_a) == len(scale_b) == 1
    if not is_by_row or any(swizzle_a + swizzle_b) or contraction_dim:
        raise UnsupportedError(_ROW_SCALES_ONLY)
    scales = scale_a[0], scale_b[0]
    return multiply_scaled(takes_groups, a, b, *scales, offs, bias, None, out_dtype, use_fast_accum)
