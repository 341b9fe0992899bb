"""Sends a model's linear layers through gemmd, by giving each a subclass of its own class."""

import functools
from types import MethodType
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from gemmd._errors import InvalidArgumentError
from gemmd._launch import OnMiss, check_on_miss
from gemmd._stalls import log
from gemmd.torch import _experts, _fp8_layers
from gemmd.torch._attribution import add_layer, shape_of
from gemmd.torch._folders import folders_of
from gemmd.torch._gated_mlp import fused_class, unfused_class
from gemmd.torch._layer import (
    Settings,
    accelerated_class,
    base_of,
    check_model,
    has_stock_forward,
    new_layer,
)
from gemmd.torch._packed_settings import settings_of
from gemmd.torch._report import summarize

Model = TypeVar("Model", bound=nn.Module)

# Models that 0.1 pickled name these.
_Settings, _new_layer = Settings, new_layer


def _layers_of(model: nn.Module) -> list[Any]:
    check_model(model)
    return list(model.modules())


def _align(parameter: Tensor | None) -> None:
    """Weights mapped from a safetensors file, as GPT-2's are, may start in mid-element."""
    if type(parameter) is not nn.Parameter or parameter.layout != torch.strided:
        return
    if parameter.data_ptr() % parameter.itemsize:
        with torch.inference_mode(parameter.is_inference()):
            parameter.data = parameter.data.clone()


def _change_class(layer: Any, cls: Any) -> None:
    """Hooks that wrap `forward`, as those of a `device_map` do, keep the old one on the layer."""
    old = MethodType(type(layer).forward, layer)
    layer.__class__ = cls
    for name, value in vars(layer).items():
        if isinstance(value, MethodType) and value == old:
            vars(layer)[name] = MethodType(cls.forward, layer)


def _release_fp8(module: Any) -> None:
    if (own := _fp8_layers.own_class_of(module)) is not None:
        _change_class(module, own)
        del module._gemmd_packed


@functools.cache
def _warn_once(percent_left: int) -> None:
    log.warning(
        "gemmd leaves %d%% of this model's weights to PyTorch; gemmd.torch.report(model) says why",
        percent_left,
    )


def accelerate(
    model: Model,
    *,
    on_miss: OnMiss = "tune",
    constant_b: bool = True,
    fuse: bool | None = None,
    experts: bool | None = None,
    fp8: bool | None = None,
) -> Model:
    """Sends every `nn.Linear` and transformers `Conv1D` of the model through gemmd, in place.

    Parameters, hooks and `state_dict` stay as they are. A layer with a `forward` of its own or a
    parametrization is left alone. Returns the model, whose `report` starts counting from here.

    Args:
        on_miss: For an untuned problem: "tune" and wait, tune in the "background", "never" tune, or
            "adapt": run the best plan known, and take up better ones as the daemon finds them.
        constant_b: Lets a kernel start early on a weight that is unchanged since its last use.
            Turn it off if weights are written in place unseen by autograd, as through `.data`.
        fuse: Lets one kernel do a product with what follows it, or several products of one input.
            Like the next two, it is on unless it is False.
        experts: Takes the experts of transformers' mixtures too.
        fp8: Takes transformers' own FP8 layers and FP8 experts too.
    """
    check_on_miss(on_miss)
    fuse, experts, fp8 = (each is None or bool(each) for each in (fuse, experts, fp8))
    layers, folders = _layers_of(model), folders_of(model)
    for layer in layers:
        if "_gemmd" not in layer.__dict__:
            if not has_stock_forward(layer) or parametrize.is_parametrized(layer):
                continue
            _change_class(layer, accelerated_class(layer.__class__))
        for parameter in layer._parameters.values():
            _align(parameter)
        transposed, label = not isinstance(layer, nn.Linear), str(shape_of(layer))
        folder = folders.get(layer)
        layer._gemmd = Settings(on_miss, bool(constant_b), transposed, label, folder, fuse)
        add_layer(layer)
    for module in layers:
        if (cls := fused_class(module) if fuse else unfused_class(module)) is not None:
            _change_class(module, cls)
    for module in filter(_experts.uses_registry, layers):
        _experts.release(module)
        if experts:
            for parameter in module._parameters.values():
                _align(parameter)
            _experts.take(module, on_miss, folders.get(module))
    for module in layers:
        _release_fp8(module)
        is_free = fp8 and settings_of(module) is None
        if is_free and (cls := _fp8_layers.take(module, on_miss, folders.get(module))):
            _change_class(module, cls)
        if (packed := settings_of(module)) is not None:
            packed.on_miss, packed.fuse, packed.constant_b = on_miss, fuse, bool(constant_b)
    summary = summarize(model)
    if summary.weights and summary.share < 0.5:
        _warn_once(round(100 * (1 - summary.share)))
    return model


def restore(model: Model) -> Model:
    """Undoes `accelerate`, in place. Returns the model."""
    layers = [layer for layer in _layers_of(model) if "_gemmd" in layer.__dict__]
    for layer in layers:
        if hasattr(layer, "_gemmd_base") and base_of(type(layer)) is None:
            raise InvalidArgumentError(
                f"a layer became a {type(layer).__name__} after it was accelerated; undo that first"
            )
    for layer in layers:
        _change_class(layer, base_of(type(layer)) or type(layer))
        del layer._gemmd
    for module in model.modules():
        if (cls := unfused_class(module)) is not None:
            _change_class(module, cls)
        _experts.release(module)
        _release_fp8(module)
    return model
