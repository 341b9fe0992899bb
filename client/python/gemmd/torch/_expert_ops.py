"""The products of an expert layer as custom ops.

An op with `ids` has a row for each choice, in their order. One with `ends` has the rows sorted by
expert. A stack of weights is `[E, K, N]`, with any strides.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from gemmd._call import bind
from gemmd._connections import on_refresh
from gemmd._errors import Error
from gemmd._launch import launch
from gemmd.torch import _eager, _plain_experts
from gemmd.torch._expert_usage import usage_of_stack
from gemmd.torch._fallback import report_fallback
from gemmd.torch._forms import gated, halves

_refused: dict[object, Error] = {}
on_refresh.append(_refused.clear)


def _run(stack: Tensor, on_miss: str, in_pytorch: Callable[[], Tensor], **call: Any) -> Tensor:
    """A call that gemmd has refused once is not tried again."""
    a, usage = call["a"], usage_of_stack(stack)
    key = (call["grouping"], stack.shape, stack.stride(), stack.dtype, a.dtype, a.device)
    cause = _refused.get(key)
    if cause is None:
        try:
            with torch.no_grad():
                bound = bind(**call, fast_math=_eager.allows_tf32(a))
            launch(bound, on_miss, ladder=True, usage=usage)
        except Error as error:
            # Its traceback would keep the tensors.
            cause = type(error)(*error.args)
        else:
            out: Tensor = bound.out
            return out
    out = in_pytorch()
    _refused[key] = cause
    report_fallback(cause, usage)
    return out


@torch.library.custom_op("gemmd::dispatch", mutates_args=())
def dispatch_op(x: Tensor, stack: Tensor, bias: Tensor | None, ids: Tensor, on_miss: str) -> Tensor:
    """A row for each choice: its token times its expert's weight, or 0 if it has no expert."""
    out = x.new_zeros((ids.numel(), stack.shape[2]))
    call = {"a": x.contiguous(), "b": stack, "bias": bias, "ids": ids, "out": out}
    return _run(
        stack,
        on_miss,
        lambda: _plain_experts.dispatch(x, stack, bias, ids),
        grouping="dispatch",
        **call,
    )


@torch.library.custom_op("gemmd::gated_dispatch", mutates_args=())
def gated_dispatch_op(
    x: Tensor,
    stack: Tensor,
    bias: Tensor | None,
    ids: Tensor,
    activation: str,
    on_miss: str,
    weights: Tensor | None = None,
) -> Tensor:
    """The first half of the columns gates the second. A choice with no expert is left unwritten.

    `weights` is not read. It has the compiler make them first: a kernel between a layer's two
    products would keep the second from starting early.
    """
    up, gate = halves("gate_first", stack)
    up_bias, gate_bias = (None, None) if bias is None else halves("gate_first", bias)
    call = {"a": x.contiguous(), "b": up, "bias": up_bias, "gate": gate, "gate_bias": gate_bias}
    return _run(
        stack,
        on_miss,
        lambda: gated(
            activation, *halves("gate_first", _plain_experts.dispatch(x, stack, bias, ids))
        ),
        grouping="dispatch",
        ids=ids,
        activation=activation,
        **call,
    )


@torch.library.custom_op("gemmd::combine", mutates_args=())
def combine_op(
    rows: Tensor, stack: Tensor, bias: Tensor | None, ids: Tensor, weights: Tensor, on_miss: str
) -> Tensor:
    """For each token, the weighted sum of its choices' rows times their experts' weights."""
    call = {"a": rows.contiguous(), "b": stack, "bias": bias, "routing_weights": weights}
    return _run(
        stack,
        on_miss,
        lambda: _plain_experts.combine(rows, stack, bias, ids, weights),
        grouping="combine",
        ids=ids,
        **call,
    )


@torch.library.custom_op("gemmd::stack_rows", mutates_args=())
def stack_rows_op(
    rows: Tensor, stack: Tensor, bias: Tensor | None, ends: Tensor, on_miss: str
) -> Tensor:
    """Each group of rows times its expert's weight. Rows past the last end are left unwritten."""
    call = {"a": rows.contiguous(), "b": stack, "bias": bias, "ends": ends}
    if torch.is_anomaly_enabled():  # It would take what unwritten rows hold for a fault.
        call["out"] = rows.new_zeros((rows.shape[0], stack.shape[2]))
    return _run(
        stack,
        on_miss,
        lambda: _plain_experts.stack_rows(rows, stack, bias, ends),
        grouping="rows",
        **call,
    )


@torch.library.custom_op("gemmd::stack_grad", mutates_args=())
def stack_grad_op(a: Tensor, b: Tensor, ends: Tensor, stack: Tensor, on_miss: str) -> Tensor:
    """`a.T @ b` over each group of rows. `stack` only tells whose gradient it is."""
    call = {"a": a.contiguous().t(), "b": b.contiguous(), "ends": ends}
    return _run(stack, on_miss, lambda: _plain_experts.sums(a, b, ends), grouping="sums", **call)


@dispatch_op.register_fake
def _dispatch_shape(x: Tensor, stack: Tensor, bias: object, ids: Tensor, on_miss: str) -> Tensor:
    return x.new_empty((ids.numel(), stack.shape[2]))


@gated_dispatch_op.register_fake
def _gated_shape(x: Tensor, stack: Tensor, bias: object, ids: Tensor, *others: Any) -> Tensor:
    return x.new_empty((ids.numel(), stack.shape[2] // 2))


@combine_op.register_fake
def _combine_shape(rows: Tensor, stack: Tensor, bias: object, ids: Tensor, *others: Any) -> Tensor:
    return rows.new_empty((ids.shape[0], stack.shape[2]))


@stack_rows_op.register_fake
def _stack_rows_shape(rows: Tensor, stack: Tensor, *others: object) -> Tensor:
    return rows.new_empty((rows.shape[0], stack.shape[2]))


@stack_grad_op.register_fake
def _stack_grad_shape(a: Tensor, b: Tensor, ends: Tensor, *others: object) -> Tensor:
    return a.new_empty((ends.shape[0], a.shape[1], b.shape[1]))


def _choice_flops(rows: Any, stack: Any, bias: Any, ids: Any, *others: Any, **named: Any) -> int:
    """For `FlopCounterMode`, which gives each tensor's shape in its place."""
    return int(2 * ids[0] * ids[1] * stack[1] * stack[2])


def _stack_rows_flops(rows: Any, stack: Any, *others: object, **named: object) -> int:
    return int(2 * rows[0] * stack[1] * stack[2])


def _stack_grad_flops(a: Any, b: Any, *others: object, **named: object) -> int:
    return int(2 * a[0] * a[1] * b[1])


for _op in (dispatch_op, gated_dispatch_op, combine_op):
    register_flop_formula(_op._opoverload.overloadpacket)(_choice_flops)
register_flop_formula(stack_rows_op._opoverload.overloadpacket)(_stack_rows_flops)
register_flop_formula(stack_grad_op._opoverload.overloadpacket)(_stack_grad_flops)
