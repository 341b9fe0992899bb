"""The op that the graph pass puts in. It comes after autograd, and so needs no gradient."""

from typing import Any

import torch
from torch import Tensor, nn

from gemmd._usage import Usage
from gemmd.torch import _fused
from gemmd.torch._attribution import settings_of_weight, usage_of_sizes
from gemmd.torch._forms import Form, result_columns
from gemmd.torch._packed_settings import constancy_of, usage_of_data

# This costs each call far less than torch.library.custom_op does.
_library = torch.library.Library("gemmd", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define(  # type: ignore[no-untyped-call]
    "fused_linear(Tensor x, Tensor[] weights, Tensor?[] biases, Tensor? residual,"
    " Tensor?[] scales, str on_miss, bool stored, bool is_joined, bool transposed, str activation,"
    " str pairing, bool keeps, float alpha, str quantize_a, str[] packed) -> Tensor[]"
)


def _is_constant(weight: Tensor, settings: Any, stored: bool) -> bool:
    """The compiler hands a parameter on as it is, and a copy that it makes is no parameter."""
    if settings is None:
        return False
    if stored and type(weight) is nn.Parameter:
        return bool(settings.last_use.is_unchanged(weight))
    settings.last_use.forget()
    return False


def _run(
    x: Tensor,
    weights: list[Tensor],
    biases: list[Tensor | None],
    residual: Tensor | None,
    scales: list[Tensor | None],
    on_miss: str,
    stored: bool,
    is_joined: bool,
    *fields: Any,
) -> list[Tensor]:
    form = Form._make((*fields[:-1], tuple(fields[-1])))
    usages, constant_b = [], True
    if form.packed:
        usages = [usage_of_data(weight) or Usage() for weight in weights]
        answers = [constancy_of(*arrays, stored) for arrays in zip(weights, scales, strict=True)]
        stored, constant_b = map(all, zip(*answers, strict=True))
    for weight in () if form.packed else weights:
        settings = settings_of_weight(weight)
        usages.append(usage_of_sizes(*weight.shape) if settings is None else settings.usage)
        constant_b &= _is_constant(weight, settings, stored)
    if is_joined:
        weights, biases = [torch.cat(weights, 1 if form.transposed else 0)], [None]
        stored = constant_b = False
    return _fused.forward(
        form, x, weights, biases, residual, on_miss, usages, stored, constant_b, scales
    )


def _shapes(x: Tensor, weights: list[Tensor], *others: Any) -> list[Tensor]:
    form = Form(*others[-len(Form._fields) :])
    return [x.new_empty((*x.shape[:-1], columns)) for columns in result_columns(form, weights)]


_library.impl("fused_linear", _run, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
torch.library.register_fake("gemmd::fused_linear", _shapes, lib=_library)

fused_op = torch.ops.gemmd.fused_linear.default
