"""An accelerated layer: a subclass of the layer's own class, whose `forward` goes through gemmd."""

import functools
import sys
import warnings
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from gemmd._errors import InvalidArgumentError, UnsupportedError
from gemmd._launch import OnMiss
from gemmd._usage import Usage
from gemmd.torch import _eager
from gemmd.torch._attribution import add_layer
from gemmd.torch._constancy import LastUse
from gemmd.torch._ops import PLAIN_TYPES, has_foreign_function_mode, has_names, layer_linear

# Bound once, since each look-up would cost every call some tens of nanoseconds.
_is_compiling = torch.compiler.is_dynamo_compiling
_is_grad_enabled = torch.is_grad_enabled
_is_autocast_enabled = torch._C._is_any_autocast_enabled
_dispatch_modes = torch._C._len_torch_dispatch_stack
_function_modes = torch._C._len_torch_function_stack
_is_transformed = torch._C._are_functorch_transforms_active
_is_tracing = torch._C._is_tracing
_eager_forward = _eager.forward


class Settings:
    """What an accelerated layer holds beside its own attributes, as `_gemmd`."""

    def __init__(
        self,
        on_miss: OnMiss,
        constant_b: bool,
        transposed: bool,
        label: str = "",
        folder: str | None = None,
        fuse: bool = True,
    ) -> None:
        """`label` is the same for all layers that could share a compiled graph."""
        self.on_miss, self.constant_b, self.transposed = on_miss, constant_b, transposed
        self.label, self.usage, self.last_use = label, Usage(folder), LastUse()
        self.fuse = fuse

    def __reduce__(self) -> tuple[Any, ...]:
        choices = (self.on_miss, self.constant_b, self.transposed)
        return Settings, (*choices, self.label, self.usage.folder, self.fuse)


def direct_operands(layer: Any, x: Tensor) -> tuple[Tensor, Tensor | None] | None:
    """The weight and the bias, if nothing but a dispatch mode could need to see the layer's op."""
    parameters = layer._parameters
    weight, bias = parameters.get("weight"), parameters.get("bias", ())
    if (
        type(x) in PLAIN_TYPES
        and type(weight) is nn.Parameter
        and (bias is None or (type(bias) is nn.Parameter and not bias.is_neg()))
        and not (_is_grad_enabled() and _needs_grad(x, weight, bias))
        and not (_is_autocast_enabled() or _is_transformed())
        and not (_is_tracing() or forward_ad._current_level >= 0)
        and not (_function_modes() and has_foreign_function_mode())
        # The dispatcher resolves a negated view before the op sees it.
        and not (x.is_neg() or weight.is_neg())
        and not (has_names(x) or has_names(weight))
    ):
        return weight, bias
    return None


def is_stored(layer: Any) -> bool:
    """Whether a weight that seems unchanged is. FSDP gathers it anew, unseen by autograd."""
    return bool(layer._gemmd.constant_b) and "_is_fsdp_managed_module" not in layer.__dict__


def forward(self: Any, input: Tensor) -> Tensor:
    settings = self._gemmd
    on_miss, usage, stored = settings.on_miss, settings.usage, is_stored(self)
    if not _is_compiling():
        if not _dispatch_modes() and (operands := direct_operands(self, input)):
            weight, bias = operands
            constant_b = stored and settings.last_use.is_unchanged(weight)
            return _eager_forward(
                input, weight, bias, on_miss, usage, settings.transposed, stored, constant_b
            )
        # Training may follow, and update the weight in a way that nothing else shows.
        settings.last_use.forget()
    weight = self.weight.t() if settings.transposed else self.weight
    return layer_linear(
        input, weight, self.bias, on_miss, usage, settings.label, settings.fuse, stored
    )


def _needs_grad(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    return weight.requires_grad or x.requires_grad or (bias is not None and bias.requires_grad)


def _conv1d_forward(self: Any, x: Tensor) -> Tensor:
    """Conv1D has another name for its argument."""
    return forward(self, x)


# Pickle finds a bound method by its name.
_conv1d_forward.__name__ = "forward"


def check_model(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise InvalidArgumentError(f"model is a {type(model).__name__}, and not a torch.nn.Module")


def layer_classes() -> tuple[type[nn.Module], ...]:
    """The classes whose `forward` gemmd can stand in for. A model with a Conv1D has loaded it."""
    return nn.Linear, getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", nn.Linear)


def has_stock_forward(layer: nn.Module) -> bool:
    classes = layer_classes()
    return isinstance(layer, classes) and type(layer).forward in [cls.forward for cls in classes]


def has_accelerated_forward(layer: nn.Module) -> bool:
    """A layer may have been given another class since."""
    return type(layer).forward in (forward, _conv1d_forward)


def base_of(cls: type) -> type | None:
    """The class that `cls` accelerates. A subclass of an accelerated class has none."""
    return vars(cls).get("_gemmd_base")


def new_layer(base: type) -> object:
    layer: object = object.__new__(accelerated_class(base))
    add_layer(layer)
    return layer


def _reduce(self: Any, protocol: int) -> tuple[Any, ...]:
    """Pickle cannot find the class by its name."""
    return new_layer, (self._gemmd_base,), self.__dict__


def _refuse_script(self: Any) -> NoReturn:
    raise UnsupportedError(
        "torch.jit.script cannot compile an accelerated layer; "
        "call gemmd.torch.restore(model) first, or use torch.compile"
    )


class _QConfig:
    """PyTorch's quantizers set a `qconfig` on every module, then choose by its exact class."""

    def __get__(self, layer: object, cls: type) -> Any:
        if layer is None or "qconfig" not in vars(layer):
            raise AttributeError("qconfig")
        return vars(layer)["qconfig"]

    def __set__(self, layer: object, qconfig: object) -> None:
        warnings.warn(
            "quantization passes over accelerated layers; call gemmd.torch.restore(model) first",
            stacklevel=1,
        )
        vars(layer)["qconfig"] = qconfig

    def __delete__(self, layer: object) -> None:
        del vars(layer)["qconfig"]


@functools.cache
def accelerated_class(base: type) -> type:
    members = {
        "forward": forward if issubclass(base, nn.Linear) else _conv1d_forward,
        "_gemmd_base": base,
        "__reduce_ex__": _reduce,
        "__prepare_scriptable__": _refuse_script,
        "qconfig": _QConfig(),
        "__module__": __name__,
    }
    # A lazy layer changes its own class at its first call.
    if becomes := getattr(base, "cls_to_become", None):
        members["cls_to_become"] = accelerated_class(becomes)
    # Libraries that choose layers by their class's name still find it.
    return type(base.__name__, (base,), members)
