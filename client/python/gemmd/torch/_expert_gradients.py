"""The gradients of the experts' ops."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gemmd.torch import _plain_experts
from gemmd.torch._expert_ops import combine_op, dispatch_op, stack_grad_op, stack_rows_op
from gemmd.torch._sorted_experts import first_product, last_product, order_of


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.on_miss = inputs[-1]
    ctx.save_for_backward(*inputs[:-1])


def _stack_grad(rows: Tensor, grads: Tensor, stack: Tensor, ends: Tensor, on_miss: str) -> Tensor:
    # It comes out laid as the stack is, so that autograd need not copy it.
    turned = stack.stride(1) == 1 and stack.stride(2) != 1
    a, b = (grads, rows) if turned else (rows, grads)
    if torch.is_grad_enabled():  # The gradient may be differentiated in turn.
        grad = _plain_experts.sums(a, b, ends)
    else:
        grad = stack_grad_op(a, b, ends, stack, on_miss)
    return grad.mT if turned else grad


def _rows_backward(ctx: Any, grads: Tensor) -> tuple[Tensor | None, ...]:
    """Past the last end, the rows' gradient is not written. With a bias, `grads` is 0 there."""
    rows, stack, _, ends = ctx.saved_tensors
    needs_drows, needs_dstack, needs_dbias = ctx.needs_input_grad[:3]
    drows = dstack = dbias = None
    if needs_drows:
        drows = stack_rows_op(grads, stack.mT, None, ends, ctx.on_miss)
    if needs_dstack:
        dstack = _stack_grad(rows, grads, stack, ends, ctx.on_miss)
    if needs_dbias:
        # A product sums in a fixed order, which `index_add` does not.
        places = torch.arange(rows.shape[0], device=ends.device)
        starts = torch.nn.functional.pad(ends[:-1], (1, 0))
        dbias = ((places >= starts[:, None]) & (places < ends[:, None])).to(grads.dtype) @ grads
    return drows, dstack, dbias, None, None


def _dispatch(x: Tensor, stack: Tensor, bias: Tensor | None, ids: Tensor, on_miss: str) -> Tensor:
    order = order_of(ids, stack.shape[0])
    return first_product(order, x, stack, bias, on_miss)[order.places.flatten()]


def _combine(
    rows: Tensor, stack: Tensor, bias: Tensor | None, ids: Tensor, weights: Tensor, on_miss: str
) -> Tensor:
    order = order_of(ids, stack.shape[0])
    return last_product(order, rows[order.choices], stack, bias, weights, on_miss)


def _backward_of(function: Callable[..., Tensor]) -> Callable[..., tuple[Tensor | None, ...]]:
    """For an op on unsorted rows, as traces and exports have: runs it again on sorted ones."""

    def backward(ctx: Any, grads: Tensor) -> tuple[Tensor | None, ...]:
        needs, is_recorded = ctx.needs_input_grad, torch.is_grad_enabled()
        with torch.enable_grad():
            # At views, the gradients stop short of what the inputs were made from.
            inputs = [None if each is None else each.view_as(each) for each in ctx.saved_tensors]
            out = function(*inputs, ctx.on_miss)
        wanted: Any = [each for each, needed in zip(inputs, needs, strict=False) if needed]
        found = iter(torch.autograd.grad(out, wanted, grads, create_graph=is_recorded))
        return tuple(next(found) if needed else None for needed in needs)

    return backward


def register() -> None:
    stack_rows_op.register_autograd(_rows_backward, setup_context=_save)
    dispatch_op.register_autograd(_backward_of(_dispatch), setup_context=_save)
    combine_op.register_autograd(_backward_of(_combine), setup_context=_save)
