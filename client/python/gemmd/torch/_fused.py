"""A fused layer's GEMM, with no autograd: for compiled code, and for eager inference."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from gemmd._arrays import Spec
from gemmd._errors import Error, UnsupportedError
from gemmd._layout import Copy, describe
from gemmd._operands import ROLES
from gemmd._packed import SCALE_ROLES, Packed, packed_view
from gemmd._torch_library import library_for, spec_of
from gemmd._usage import Usage
from gemmd.torch._eager import LAYER_DTYPES, allows_tf32, check_layer
from gemmd.torch._fallback import report_fallback
from gemmd.torch._forms import (
    PAIRINGS,
    Form,
    halves,
    matrices,
    result_columns,
    results_of,
    through_pytorch,
)
from gemmd.torch._packed_calls import multiply, weight_of
from gemmd.torch._routes import (
    NEW_ADDRESS,
    Route,
    add_refusal,
    add_route,
    allocate,
    dense,
    follow,
    routes,
)
from gemmd.torch._signature import signature

# The roles of each product's weight, bias and kept result.
_OF_GATE = (("b", "bias", "pre_activation"), ("gate", "gate_bias", "pre_gate"))
_OF_SIBLINGS = (_OF_GATE[0], ("b2", "bias2", ""), ("b3", "bias3", ""))
MOST_SIBLINGS = len(_OF_SIBLINGS)


def can_take(x: Tensor, weight: Tensor) -> bool:
    """What this leaves out, a layer by itself hands to PyTorch, or has it raise."""
    is_strided = x.layout is weight.layout is torch.strided and not x.is_nested
    return is_strided and x.dtype in LAYER_DTYPES and (x.is_cpu or x.is_cuda) and x.dim() > 0


def _rows(tensor: Tensor) -> Tensor | None:
    """The tensor as a matrix with contiguous rows, unless that takes a copy."""
    try:
        rows = tensor.view(math.prod(tensor.shape[:-1]), tensor.shape[-1])
    except RuntimeError:
        return None
    has_rows = rows.stride(1) == 1 and rows.stride(0) >= rows.shape[1]
    return rows if has_rows or rows.is_contiguous() else None


def _usable(tensor: Tensor | None) -> Tensor | None:
    return tensor if tensor is None or _rows(tensor) is not None else tensor.contiguous()


def _spec(view: Tensor | Packed, role: str) -> Spec:
    if isinstance(view, Packed):
        return packed_view(view, library_for(view.device), role).spec
    return spec_of(view)


def _find_route(
    key: object,
    form: Form,
    inputs: tuple[Tensor | None, ...],
    count: int,
    on_miss: str,
    usage: Usage,
    stored: bool,
) -> Route:
    """`inputs` are x, the residual, `count` weights, the biases and any weights' scales."""
    x, residual = inputs[:2]
    assert x is not None
    weights = [weight for weight in inputs[2 : 2 + count] if weight is not None]
    outs = tuple(dense(x, columns) for columns in result_columns(form, weights))
    m, is_whole = math.prod(x.shape[:-1]), form.pairing in PAIRINGS
    results = [x.new_empty((m, shape[-1]), device="meta") for shape, _, _ in outs]
    kept = halves(form.pairing, results[1]) if form.keeps and is_whole else results[1:]

    # Each operand is a view of one of the tensors, which has this index among inputs and results.
    views: dict[str, tuple[int, Tensor | Packed | None]]
    views = {"a": (0, _rows(x)), "out": (len(inputs), results[0])}
    if residual is not None:
        views["residual"] = (1, _rows(residual))
    for i, b in enumerate(weights if form.packed else matrices(form, weights)):
        weight_role, bias_role, kept_role = (_OF_GATE if form.pairing else _OF_SIBLINGS)[i]
        own, bias = 0 if is_whole else i, inputs[2 + count + i]
        views |= {weight_role: (2 + own, b), bias_role: (2 + count + i, bias)}
        if form.packed:
            scale_at = 2 + 2 * count + i
            packed = weight_of(form.packed[i], b, inputs[scale_at])
            views[weight_role] = (2 + i, packed if packed._form.fields else packed._data)
            if packed._scale is not None:
                views[SCALE_ROLES[weight_role]] = (scale_at, packed._scale)
        else:
            check_layer(x, b, bias)
        if form.keeps:
            views[kept_role] = (len(inputs) + 1 + own, kept[i])

    tensors = [*inputs, *results]
    specs, places, addresses = [], [], []
    for role in ROLES:
        index, view = views.get(role, (-1, None))
        if view is None or (whole := tensors[index]) is None:
            index, spec, offset_bytes, start = -1, None, 0, 0
        else:
            part = whole if isinstance(view, Packed) else view
            offset_bytes = int(part.storage_offset() - whole.storage_offset()) * part.itemsize
            spec = _spec(view, role)
            start = NEW_ADDRESS if index >= len(inputs) else whole.data_ptr()
        specs.append(spec)
        places.append((index, offset_bytes))
        addresses.append(start + offset_bytes)
    options = (
        ("activation", form.activation),
        ("fast_math", allows_tf32(x) and not form.packed),
        ("quantize_a", form.quantize_a),
    )
    layout = describe(tuple(specs), options)
    if isinstance(layout, Copy):
        raise UnsupportedError("a parameter has no contiguous axis; make it contiguous")
    call = (layout, tuple(addresses), form.alpha, 0.0, stored)
    return add_route(key, x, call, outs, on_miss, usage, tuple(places))


def _what_is_fused(form: Form, weights: int, has_residual: bool) -> list[str]:
    fused = ["residual"] if has_residual else []
    if form.activation != "none":
        fused.append(f"{form.activation} gate" if form.pairing else form.activation)
    elif weights > 1:
        fused.append("shared input")
    return fused


def forward(
    form: Form,
    x: Tensor,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor | None],
    residual: Tensor | None,
    on_miss: str,
    usages: Sequence[Usage],
    stored: bool,
    constant_b: bool,
    scales: Sequence[Tensor | None] = (),
) -> list[Tensor]:
    """Takes strided tensors of no subclass. `stored` is as for a plain layer.

    Args:
        biases: One for each product, so two where one weight has both halves of a gate.
        usages: One for each weight, or for each of those that the only one was joined from.
        scales: One for each quantised weight.
    """
    inputs = (x, residual, *weights, *biases, *scales)
    arrays, *starts = signature(*inputs)
    key = (arrays, form, on_miss, stored, x.dtype is torch.float32 and allows_tf32(x))
    route = routes.get(key)
    if route is None:
        rows, addend = _usable(x), _usable(residual)
        if rows is not None and (rows is not x or addend is not residual):
            others = (on_miss, usages, stored, constant_b, scales)
            return forward(form, rows, weights, biases, addend, *others)
        try:
            route = _find_route(key, form, inputs, len(weights), on_miss, usages[0], stored)
        except Error as error:
            route = add_refusal(key, error)
    if isinstance(route, Route):
        results = [allocate(route, x, result) for result in route.outs]
        starts += [*map(Tensor.data_ptr, results), 0]
        addresses = tuple([starts[index] + offset_bytes for index, offset_bytes in route.places])
        try:
            follow(route, key, x, (route.layout, addresses, form.alpha, 0.0, constant_b))
        except Error as error:
            route = type(error)(*error.args)
        else:
            fused = _what_is_fused(form, len(usages), residual is not None)
            for usage in usages:
                usage.count(route.missed)
                usage.fused.update(fused)
            return results
    if form.packed:  # PyTorch cannot read these, so each gets the call that it would have had.
        products = [
            multiply(
                x, weight_of(text, data, scale), on_miss, bias=bias, quantize_a=form.quantize_a
            )
            for text, data, scale, bias in zip(form.packed, weights, scales, biases, strict=True)
        ]
        return results_of(form, products, residual)
    results = through_pytorch(form, x, weights, biases, residual)
    for usage in usages:
        report_fallback(route, usage)
    return results
