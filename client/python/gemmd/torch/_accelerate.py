"""Sends a model's linear layers through gemmd, by giving each a subclass of its own class."""

import functools
import sys
import weakref
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.utils import parametrize

from gemmd._errors import InvalidArgumentError
from gemmd._matmul import OnMiss, check_on_miss
from gemmd.torch import _eager
from gemmd.torch._ops import PLAIN_TYPES, linear

Model = TypeVar("Model", bound=nn.Module)

# Bound once, since each look-up would cost every call some tens of nanoseconds.
_is_compiling = torch.compiler.is_dynamo_compiling
_is_grad_enabled = torch.is_grad_enabled
_is_autocast_enabled = torch._C._is_any_autocast_enabled
_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_transformed = torch._C._are_functorch_transforms_active
_is_tracing = torch._C._is_tracing
_eager_forward = _eager.forward


class _Settings:
    """What an accelerated layer holds beside its own attributes."""

    def __init__(self, on_miss: OnMiss, constant_b: bool, transposed: bool) -> None:
        self.on_miss, self.constant_b, self.transposed = on_miss, constant_b, transposed
        self._storage: weakref.ref[torch.UntypedStorage] | None = None
        self._version = -1

    def __reduce__(self) -> tuple[Any, ...]:
        return _Settings, (self.on_miss, self.constant_b, self.transposed)

    def unchanged_since_last_use(self, weight: Tensor) -> bool:
        try:
            version, storage = weight._version, weight.untyped_storage()
        except RuntimeError:  # It is sparse, or was made in inference mode and counts no writes.
            return False
        if version == self._version and self._storage and self._storage() is storage:
            return True
        self._storage, self._version = weakref.ref(storage), version
        return False


def _forward(self: Any, input: Tensor) -> Tensor:
    settings = self._gemmd
    if not _is_compiling():
        parameters = self._parameters
        weight, bias = parameters.get("weight"), parameters.get("bias", ())
        if (
            type(input) in PLAIN_TYPES
            and type(weight) is nn.Parameter
            and (bias is None or type(bias) is nn.Parameter)
            and not (_is_grad_enabled() and _needs_grad(input, weight, bias))
            and not (_is_autocast_enabled() or _dispatch_modes() or _is_transformed())
            and not (_is_tracing() or forward_ad._current_level >= 0)
        ):
            # FSDP gathers the weight anew before each use, and hides that from autograd.
            stored = settings.constant_b and "_is_fsdp_managed_module" not in self.__dict__
            constant_b = stored and settings.unchanged_since_last_use(weight)
            return _eager_forward(
                input, weight, bias, settings.on_miss, settings.transposed, stored, constant_b
            )
    weight = self.weight.t() if settings.transposed else self.weight
    return linear(input, weight, self.bias, on_miss=settings.on_miss)


def _needs_grad(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    return weight.requires_grad or x.requires_grad or (bias is not None and bias.requires_grad)


def _conv1d_forward(self: Any, x: Tensor) -> Tensor:
    """Conv1D has another name for its argument."""
    return _forward(self, x)


def _new_layer(base: type) -> object:
    return object.__new__(_accelerated_class(base))


def _reduce(self: Any, protocol: int) -> tuple[Any, ...]:
    """Pickle cannot find the class by its name."""
    return _new_layer, (self._gemmd_base,), self.__dict__


@functools.cache
def _accelerated_class(base: type) -> type:
    members = {
        "forward": _forward if issubclass(base, nn.Linear) else _conv1d_forward,
        "_gemmd_base": base,
        "__reduce_ex__": _reduce,
        "__module__": __name__,
    }
    # Libraries that choose layers by their class's name still find it.
    return type(base.__name__, (base,), members)


def _layers_of(model: nn.Module) -> list[Any]:
    if not isinstance(model, nn.Module):
        raise InvalidArgumentError(f"model is a {type(model).__name__}, and not a torch.nn.Module")
    return list(model.modules())


def _align(parameter: Tensor | None) -> None:
    """Weights mapped from a safetensors file, as GPT-2's are, may start in mid-element."""
    if type(parameter) is not nn.Parameter or parameter.layout != torch.strided:
        return
    if parameter.data_ptr() % parameter.itemsize:
        with torch.inference_mode(parameter.is_inference()):
            parameter.data = parameter.data.clone()


def accelerate(model: Model, *, on_miss: OnMiss = "tune", constant_b: bool = True) -> Model:
    """Sends every `nn.Linear` and transformers `Conv1D` of the model through gemmd, in place.

    Parameters, hooks and `state_dict` stay as they are. A layer with a `forward` of its own or a
    parametrization is left alone. Returns the model.

    Args:
        on_miss: For an untuned problem: "tune" and wait, tune in the "background", or "never".
        constant_b: Lets a kernel start early on a weight that is unchanged since its last use.
            Turn it off if weights are written in place unseen by autograd, as through `.data`.
    """
    check_on_miss(on_miss)
    # A model that has a Conv1D has loaded its module.
    conv1d = getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", nn.Linear)
    for layer in _layers_of(model):
        if "_gemmd" not in layer.__dict__:
            is_stock = type(layer).forward in (nn.Linear.forward, conv1d.forward)
            if not is_stock or parametrize.is_parametrized(layer):
                continue
            layer.__class__ = _accelerated_class(layer.__class__)
        for parameter in layer._parameters.values():
            _align(parameter)
        layer._gemmd = _Settings(on_miss, bool(constant_b), not isinstance(layer, nn.Linear))
    return model


def restore(model: Model) -> Model:
    """Undoes `accelerate`, in place. Returns the model."""
    layers = [layer for layer in _layers_of(model) if "_gemmd" in layer.__dict__]
    for layer in layers:
        if hasattr(layer, "_gemmd_base") and "_gemmd_base" not in vars(type(layer)):
            raise InvalidArgumentError(
                f"a layer became a {type(layer).__name__} after it was accelerated; undo that first"
            )
    for layer in layers:
        # A lazy layer has changed its own class by now.
        layer.__class__ = getattr(layer, "_gemmd_base", type(layer))
        del layer._gemmd
    return model
