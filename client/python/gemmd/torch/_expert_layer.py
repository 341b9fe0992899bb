"""The forward pass of a module that follows transformers' interface for experts."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from gemmd._errors import InvalidArgumentError
from gemmd.torch import _autocast, _plain_experts
from gemmd.torch._expert_ops import combine_op, dispatch_op, gated_dispatch_op
from gemmd.torch._sorted_experts import first_product, last_product, order_of

# By the names of the classes, of PyTorch's and of transformers', that compute them.
_ACTIVATIONS = {
    "SiLU": "silu",
    "SiLUActivation": "silu",
    "ReLU": "relu",
    "GELUActivation": "gelu",
    "GELUTanh": "gelu_tanh",
    "NewGELUActivation": "gelu_tanh",
}
_ACTIVATION_MODULES = ("torch.nn.modules.activation", "transformers.activations")


def stack_names(module: Any) -> tuple[str, str]:
    return "gate_up_proj" if module.has_gate else "up_proj", "down_proj"


def _gelu_name(function: Any) -> str | None:
    """transformers' GELU modules call a function that they hold, and which may be replaced."""
    if isinstance(function, partial) and function.func is torch.nn.functional.gelu:
        return "gelu_tanh" if function.keywords.get("approximate") == "tanh" else None
    return "gelu" if function is torch.nn.functional.gelu else None


def activation_name(act_fn: Any) -> str | None:
    kind = type(act_fn)
    if kind.__module__ not in _ACTIVATION_MODULES:
        return None
    is_patched = "forward" in act_fn.__dict__ or kind.forward.__module__ != kind.__module__
    is_watched = act_fn._forward_hooks or act_fn._forward_pre_hooks
    name = None if is_patched or is_watched else _ACTIVATIONS.get(kind.__name__)
    return name if not hasattr(act_fn, "act") or _gelu_name(act_fn.act) == name else None


def class_gate(module: Any) -> Any:
    """The gate of the module's class, unless the module has another. It is a plain function.

    The compiler finds the name of a bound method, and any qualified name, unequal to every text.
    """
    return None if "_apply_gate" in module.__dict__ else getattr(type(module), "_apply_gate", None)


def fusable_activation(module: Any) -> str | None:
    """That of transformers' own gate. A model may have another, which then runs as it is."""
    if not module.has_gate or getattr(class_gate(module), "__name__", "") != "_default_apply_gate":
        return None
    return activation_name(module.act_fn)


def _projection(module: Any, name: str, dtype: torch.dtype | None) -> tuple[Tensor, Tensor | None]:
    """A stack as `[E, K, N]`, and its bias. `dtype` is autocast's."""
    stack = getattr(module, name)
    bias = getattr(module, f"{name}_bias") if module.has_bias else None
    if dtype is not None:
        stack = _autocast.cast(stack, dtype)
        bias = None if bias is None else _autocast.cast(bias, dtype)
    return stack if module.is_transposed else stack.mT, bias


def is_kept() -> bool:
    """Whether this is a trace or an export, which can hold no gradient but an op's own."""
    return torch._C._is_tracing() or torch.compiler.is_exporting()


# To code that it traces, the compiler always says that it is exporting. This has it run instead.
is_kept._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _activated(module: Any, rows: Tensor) -> Tensor:
    activated: Tensor = module._apply_gate(rows) if module.has_gate else module.act_fn(rows)
    return activated


def check_shapes(hidden: Tensor, ids: Tensor, weights: Tensor) -> None:
    if ids.dim() != 2 or weights.shape != ids.shape or hidden.shape[:-1] != ids.shape[:1]:
        raise InvalidArgumentError(
            f"the experts got tokens of shape {list(hidden.shape)}, ids of {list(ids.shape)} and "
            f"weights of {list(weights.shape)}; give [T, H], and [T, top_k] for the other two"
        )


def run_experts(module: Any, hidden: Tensor, ids: Tensor, weights: Tensor, on_miss: str) -> Tensor:
    """The compiler traces this."""
    check_shapes(hidden, ids, weights)
    kind = hidden.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None
    first_name, down_name = stack_names(module)
    first, first_bias = _projection(module, first_name, dtype)
    down, down_bias = _projection(module, down_name, dtype)
    # Routers differ in these types. With one of each, a model's problems follow from its config.
    x, ids, weights = hidden.to(first.dtype), ids.long(), weights.float()

    activation = fusable_activation(module)
    tensors = (x, weights, first, down, first_bias, down_bias)
    trains = torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)
    has_norm = getattr(module, "has_post_expert_norm", False)
    if trains and not is_kept():
        order = order_of(ids, down.shape[0])
        rows = first_product(order, x, first, first_bias, on_miss, masks=activation is None)
        rows = _activated(module, rows)
        norm = module._apply_post_expert_norm if has_norm else None
        return last_product(order, rows, down, down_bias, weights, on_miss, norm).to(hidden.dtype)
    if activation is None or trains:
        rows = _activated(module, dispatch_op(x, first, first_bias, ids, on_miss)).to(down.dtype)
    else:
        rows = gated_dispatch_op(x, first, first_bias, ids, activation, on_miss, weights)

    if has_norm:
        count = down.shape[0]
        rows = dispatch_op(rows, down, down_bias, ids.reshape(-1, 1), on_miss)
        rows = module._apply_post_expert_norm(rows, ids.flatten().clamp(0, count - 1))
        return _plain_experts.weighted_sum(rows, ids, weights, count).to(hidden.dtype)
    out: Tensor = combine_op(rows, down, down_bias, ids, weights, on_miss)
    return out.to(hidden.dtype)
