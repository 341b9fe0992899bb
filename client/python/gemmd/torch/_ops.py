"""The custom ops, through which autograd, autocast and the compiler see gemmd."""

import math
import sys
from typing import Any

import torch
from torch import Tensor

from gemmd._call import bind
from gemmd._connections import on_refresh
from gemmd._errors import Error, UnsupportedError
from gemmd._launch import OnMiss, check_on_miss, launch
from gemmd._packed import Packed
from gemmd._torch_library import is_transformed
from gemmd._usage import Usage
from gemmd.torch import _autocast, _eager
from gemmd.torch._attribution import run_for, running, usage_of_sizes, usage_of_weight
from gemmd.torch._fallback import report_compiled_fallback, report_fallback
from gemmd.torch._graph_pass import install_while_tracing
from gemmd.torch._packed_ops import packed_linear, parts_of

PLAIN_TYPES = (Tensor, torch.nn.Parameter)

# Named tensors are a prototype, which a later PyTorch may lack.
has_names = getattr(Tensor, "has_names", lambda tensor: False)

_NO_LAYER = Usage()

_refused_gradients: dict[object, Error] = {}
on_refresh.append(_refused_gradients.clear)


@torch.library.custom_op("gemmd::linear", mutates_args=())
def linear_op(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    on_miss: str,
    fuse: bool = False,
    stored: bool = False,
    is_gradient: bool = False,
) -> Tensor:
    """`fuse` offers the product to the graph pass, and `stored` lets that promise `constant_b`.

    `is_gradient` tells the pass that the result is the gradient of a layer's input.
    """
    return _eager.forward(x, weight, bias, on_miss, usage_of_weight(weight))


@linear_op.register_fake
def _linear_shape(x: Tensor, weight: Tensor, *others: object) -> Tensor:
    return x.new_empty((*x.shape[:-1], weight.shape[0]))


@torch.library.custom_op("gemmd::weight_grad", mutates_args=())
def weight_grad_op(
    a: Tensor, b: Tensor, with_sums: bool, on_miss: str, fuse: bool = False, alpha: float = 1.0
) -> tuple[Tensor, Tensor]:
    """`alpha * a.T @ b`, and the sums of the columns of `a` or an empty tensor.

    `fuse` offers it to the graph pass. Only in that case are padded rows read in place.
    """
    a, b = (m if fuse and _has_padded_rows(m) else m.contiguous() for m in (a, b))
    out, sums = _weight_grad_shape(a, b, with_sums)
    key = (a.shape[1], b.shape[1], a.dtype, a.device, with_sums)
    usage, cause = usage_of_sizes(*out.shape), _refused_gradients.get(key)
    if cause is None:
        try:
            bias_grad = sums if with_sums else None
            fast_math = _eager.allows_tf32(a)
            call = bind(a.t(), b, out=out, alpha=alpha, bias_grad=bias_grad, fast_math=fast_math)
            launch(call, on_miss, ladder=True, usage=usage)
        except Error as error:
            # Its traceback would keep the tensors.
            cause = type(error)(*error.args)
        else:
            return out, sums
    out.addmm_(a.t(), b, beta=0, alpha=alpha)
    if with_sums:
        torch.sum(a, 0, out=sums)
    _refused_gradients[key] = cause
    report_fallback(cause, usage)
    return out, sums


def _has_padded_rows(matrix: Tensor) -> bool:
    return matrix.stride(1) == 1 and matrix.stride(0) > matrix.shape[1]


def _weight_grad_shape(
    a: Tensor, b: Tensor, with_sums: bool, *others: object
) -> tuple[Tensor, Tensor]:
    return a.new_empty((a.shape[1], b.shape[1])), a.new_empty(a.shape[1] if with_sums else 0)


weight_grad_op.register_fake(_weight_grad_shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, _, ctx.on_miss, ctx.fuse, *_ = inputs
    ctx.usage = running.usage
    needs_dx, needs_dw = ctx.needs_input_grad[:2]
    ctx.stored_transposed = weight.stride(0) == 1 and weight.stride(1) != 1
    ctx.save_for_backward(x if needs_dw else None, weight if needs_dx else None)


def as_rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    return run_for(ctx.usage, _gradients, ctx, dy)


def _gradients(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    x, weight = ctx.saved_tensors
    needs_dx, needs_dw, needs_db, *others = ctx.needs_input_grad
    dx = dw = db = None
    if needs_dx and _suits_op(dy):
        dx = linear_op(dy, weight.t(), None, ctx.on_miss, ctx.fuse, False, ctx.fuse)
    elif needs_dx:
        dx = dy @ weight
    dy = as_rows(dy)
    if needs_dw and (torch.is_grad_enabled() or not _suits_op(dy)):
        # The gradient may be differentiated in turn, which the fused op cannot be.
        dw = dy.t() @ as_rows(x)
    elif needs_dw and ctx.stored_transposed:
        # It comes out laid as the weight is, so that autograd need not copy it.
        dw = weight_grad_op(as_rows(x), dy, False, ctx.on_miss, ctx.fuse)[0].t()
    elif needs_dw:
        dw, sums = weight_grad_op(dy, as_rows(x), needs_db, ctx.on_miss, ctx.fuse)
        db = sums if needs_db else None
    if needs_db and db is None:
        db = dy.sum(0)
    return dx, dw, db, *(None for _ in others)


linear_op.register_autograd(_backward, setup_context=_save)


def _suits_op(tensor: Tensor) -> bool:
    """For the backward pass, where a batched gradient is a wrapper with no memory of its own."""
    return not torch._C._are_functorch_transforms_active() and not (
        torch._C._functorch.is_legacy_batchedtensor(tensor)
    )


def has_foreign_function_mode() -> bool:
    """Whether a mode is active that may change `F.linear`, which none of PyTorch's own does."""
    for place in range(torch._C._len_torch_function_stack()):
        if not type(torch._C._get_function_stack_at(place)).__module__.startswith("torch."):
            return True
    return False


def _is_in_onnx_export() -> bool:
    onnx = None if torch.compiler.is_dynamo_compiling() else sys.modules.get("torch.onnx")
    return onnx is not None and bool(onnx.is_in_onnx_export())


def tensors_fallback_reason(tensors: tuple[Tensor, ...]) -> str | None:
    """What keeps a call from any of gemmd's ops. The compiler traces this."""
    for tensor in tensors:
        if type(tensor) not in PLAIN_TYPES:
            # An export is made to run elsewhere. Only a strict one sees plain tensors here.
            if not torch.compiler.is_dynamo_compiling() and torch.compiler.is_exporting():
                return "torch.export keeps PyTorch's own op, unless it is given strict=True"
            return "tensor subclasses are not supported"
        if tensor.layout != torch.strided or tensor.is_nested:
            return "sparse and nested tensors are not supported"
        if not torch.compiler.is_dynamo_compiling() and has_names(tensor):
            return "named tensors are not supported"
        if not tensor.is_floating_point():
            return "complex and integer layers are not supported"
        if tensor.device.type not in ("cpu", "cuda"):
            return "only tensors on the CPU or a GPU are supported"
    if is_transformed():
        return "forward-mode gradients and torch.func are not supported"
    if has_foreign_function_mode():
        return "a TorchFunctionMode is active, and may change F.linear"
    if _is_in_onnx_export():
        return "ONNX has no operator for gemmd"
    return None


def _fallback_reason(x: Tensor, weight: Tensor, bias: Tensor | None) -> str | None:
    reason = tensors_fallback_reason((x, weight) if bias is None else (x, weight, bias))
    if reason is None and (weight.dim() != 2 or (bias is not None and bias.dim() != 1)):
        return "the weight must be a matrix, and the bias a vector"
    return reason


def layer_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    on_miss: str,
    usage: Usage,
    label: str,
    fuse: bool,
    stored: bool = False,
) -> Tensor:
    """`linear` for the layer that has this usage and label. The compiler traces this."""
    if (reason := _fallback_reason(x, weight, bias)) is not None:
        out = torch.nn.functional.linear(x, weight, bias)
        if torch.compiler.is_dynamo_compiling():
            report_compiled_fallback(reason, label)
        else:
            report_fallback(UnsupportedError(reason), usage)
        return out
    if torch.is_autocast_enabled(x.device.type):
        dtype = torch.get_autocast_dtype(x.device.type)
        x, weight = _autocast.cast(x, dtype), _autocast.cast(weight, dtype)
        bias = None if bias is None else _autocast.cast(bias, dtype)
    result: Tensor
    is_compiled = torch.compiler.is_dynamo_compiling()
    if is_compiled and fuse and install_while_tracing():
        stored = stored and not (torch.is_grad_enabled() and weight.requires_grad)
        result = linear_op(x, weight, bias, on_miss, True, stored)
    else:
        result = run_for(usage, linear_op, x, weight, bias, on_miss)
    return result


def linear(
    input: Tensor,
    weight: Tensor | Packed,
    bias: Tensor | None = None,
    *,
    on_miss: OnMiss = "tune",
    fuse: bool | None = None,
) -> Tensor:
    """`torch.nn.functional.linear` through gemmd, in the forward and the backward pass.

    One tuning covers all token counts that have the same next power of two. What gemmd cannot do
    is left to PyTorch, with a `FallbackWarning`. `fuse` is as for `accelerate`. What `gemmd.pack`
    makes is `[K, N]`, so it is given as `weight.mT`.
    """
    check_on_miss(on_miss)
    fuse = fuse is None or bool(fuse)
    if isinstance(weight, Packed):
        return packed_linear(input, parts_of(weight), bias, "none", on_miss, _NO_LAYER, fuse, True)
    return layer_linear(input, weight, bias, on_miss, _NO_LAYER, "", fuse)
