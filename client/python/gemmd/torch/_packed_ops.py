"""A product with a packed weight as a custom op, with gradients for the input and the bias."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from gemmd._packed import Form, Packed
from gemmd._torch_library import is_transformed
from gemmd._usage import Usage
from gemmd.torch import _autocast
from gemmd.torch._attribution import run_for, running
from gemmd.torch._graph_pass import install_while_tracing
from gemmd.torch._packed_calls import multiply, multiply_routed, weight_of

# A weight's form as text, its data and its scale.
Parts = tuple[str, Tensor, Tensor | None]


def parts_of(weight: Packed) -> Parts:
    """As integers, which `Module.to(dtype)` leaves alone."""
    if not isinstance(weight._data, Tensor):
        weight = weight.to(weight.device)
    scale = weight._scale
    if scale is not None:
        scale = scale.view(torch.int32 if scale.dtype is torch.float32 else torch.uint8)
    return weight._text, weight._data.view(torch.uint8), scale


@torch.library.custom_op("gemmd::packed", mutates_args=())
def packed_op(
    x: Tensor,
    form: str,
    data: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    ids: Tensor | None,
    transposed: bool,
    quantize_a: str,
    on_miss: str,
    fuse: bool = False,
) -> Tensor:
    """`x @ weight + bias`. With `ids`, a row for each choice among a stack, or 0 for no expert.

    `fuse` marks it for the graph pass.
    """
    weight = weight_of(form, data, scale)
    weight = weight.mT if transposed else weight
    call: dict[str, Any] = {"bias": bias, "quantize_a": quantize_a}
    if ids is None:
        return multiply(x, weight, on_miss, **call)
    out = x.new_zeros((ids.numel(), weight.shape[-1]))
    return multiply_routed(x, weight, ids, None, on_miss, out=out, **call)


def _result_shape(shape: Any, form: str, ids: Any, transposed: bool) -> tuple[int, ...]:
    sizes = Form.of_text(form)
    columns = sizes.k if transposed != sizes.transposed else sizes.n
    return (*shape[:-1], columns) if ids is None else (math.prod(ids), columns)


@packed_op.register_fake
def _packed_shape(x: Tensor, form: str, *others: Any) -> Tensor:
    ids, transposed = others[3:5]
    return x.new_empty(_result_shape(x.shape, form, None if ids is None else ids.shape, transposed))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, ctx.form, data, scale, _, ids, ctx.transposed, _, ctx.on_miss = inputs[:9]
    ctx.usage = running.usage
    ctx.save_for_backward(data, scale, ids)


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    """The gradient passes straight through a quantised input, and is not quantised itself."""
    data, scale, ids = ctx.saved_tensors
    dx = dbias = None
    if ctx.needs_input_grad[0]:
        choices = None if ids is None else ids.reshape(-1, 1)
        weight = (ctx.form, data, scale, None, choices, not ctx.transposed)
        dx = run_for(ctx.usage, packed_product, dy, *weight, "none", ctx.on_miss)
        dx = dx if ids is None else dx.reshape(*ids.shape, dx.shape[1]).sum(1)
    if ctx.needs_input_grad[4]:  # Only a single weight is given one.
        dbias = dy.reshape(-1, dy.shape[-1]).sum(0)
    return dx, None, None, None, dbias, *[None] * len(ctx.needs_input_grad[5:])


packed_op.register_autograd(_backward, setup_context=_save)


class _Transformable(torch.autograd.Function):
    """The op with a forward-mode rule. By itself it would drop a tangent, with no error."""

    generate_vmap_rule = True
    backward = staticmethod(_backward)

    @staticmethod
    def forward(*inputs: Any) -> Any:
        return packed_op(*inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _save(ctx, inputs, output)
        ctx.save_for_forward(inputs[2], inputs[3], inputs[5])

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        (data, scale, ids), dx, dbias = ctx.saved_tensors, tangents[0], tangents[4]
        weight = (ctx.form, data, scale, dbias, ids, ctx.transposed)
        return run_for(ctx.usage, packed_product, dx, *weight, "none", ctx.on_miss)


def packed_product(*inputs: Any) -> Tensor:
    """Takes the arguments of `packed_op`. The compiler traces this."""
    function: Any = _Transformable.apply if is_transformed() else packed_op
    out: Tensor = function(*inputs)
    return out


@register_flop_formula(packed_op._opoverload.overloadpacket)
def _flops(x: Any, form: str, *others: Any, **named: Any) -> int:
    """For `FlopCounterMode`, which gives each tensor's shape in its place."""
    return int(2 * x[-1] * math.prod(_result_shape(x, form, *others[3:5])))


def in_autocast_dtype(x: Tensor) -> Tensor:
    kind = x.device.type
    if kind != "meta" and torch.is_autocast_enabled(kind):
        return _autocast.cast(x, torch.get_autocast_dtype(kind))
    return x


def _on_nested(x: Tensor, product: Callable[[Tensor], Tensor]) -> Tensor:
    """`nn.TransformerEncoder` nests a padded batch, whatever its later layers are."""
    nested: Any = x
    if x.layout == torch.jagged:
        out = product(x.values())
        return torch.nested.nested_tensor_from_jagged(out, nested.offsets(), nested.lengths())
    parts = x.unbind()
    outs = product(torch.cat(parts)).split_with_sizes([len(part) for part in parts])
    return torch.nested.as_nested_tensor(list(outs))


def packed_linear(
    x: Tensor,
    weight: Parts,
    bias: Tensor | None,
    quantize_a: str,
    on_miss: str,
    usage: Usage | None,
    fuse: bool,
    transposed: bool = False,
) -> Tensor:
    """`x @ weight + bias`, or the same with `weight.mT`. The compiler traces this."""
    if x.is_nested:
        others = (weight, bias, quantize_a, on_miss, usage, fuse, transposed)
        return _on_nested(x, lambda rows: packed_linear(rows, *others))
    rows = in_autocast_dtype(x if x.dim() > 1 else x[None])
    inputs = (rows, *weight, bias, None, transposed, quantize_a, on_miss)
    out: Tensor
    if torch.compiler.is_dynamo_compiling() and fuse and install_while_tracing():
        out = packed_product(*inputs, True)
    else:
        out = run_for(usage, packed_product, *inputs)
    return out if x.dim() > 1 else out[0]
