"""Finds the weights that a model multiplies by, and what keeps gemmd from each."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.nn.utils import parametrize

from gemmd import _dtypes
from gemmd._packed import Form
from gemmd._usage import Usage
from gemmd.torch import _experts, _fp8_layers
from gemmd.torch._attribution import features_of, shape_of
from gemmd.torch._expert_layer import stack_names
from gemmd.torch._layer import has_stock_forward, layer_classes
from gemmd.torch._ops import PLAIN_TYPES
from gemmd.torch._packed_settings import PackedSettings, settings_of

_NO_PRODUCT = (nn.Embedding, nn.EmbeddingBag, nn.LayerNorm, nn.RMSNorm)
# Parameters of two axes or more that are looked up, added or scaled by.
_NO_PRODUCT_NAME = re.compile(r"bias|scale|embed|pos_|position|token|^A_log$")


class Site(NamedTuple):
    """A layer, or a parameter that a module multiplies by itself."""

    name: str
    module: nn.Module
    shape: tuple[int, ...]
    dtype: torch.dtype | str
    holder: object  # What holds the weight. Tied layers have the same.
    fallback_reason: str  # What is known to keep gemmd from it, before any call.
    usage: Usage | None = None  # An accelerated layer's.


def _own_tensors(module: Any) -> dict[str, Tensor]:
    """Its parameters, with the largest original in the place of a parametrized one."""
    tensors = dict(module.named_parameters(recurse=False))
    if parametrize.is_parametrized(module):
        for name, originals in module.parametrizations.items():
            if (original := _largest(originals.parameters(recurse=False))) is not None:
                tensors[name] = original
    return tensors


def _is_matrix(name: str, tensor: Tensor) -> bool:
    if is_lazy(tensor) or tensor.is_nested or _NO_PRODUCT_NAME.search(name):
        return False
    return sum(size > 1 for size in tensor.shape) >= 2


def _is_quantized(weight: Tensor) -> bool:
    return weight.itemsize == 1 or not (weight.is_floating_point() or weight.is_complex())


def _quantized(module: nn.Module) -> str:
    return f"it is quantized ({type(module).__name__})"


def _is_fused(parent: nn.Module | None) -> bool:
    """Whether PyTorch may run the whole parent as one op, as it does without gradients."""
    return (
        type(parent) is nn.TransformerEncoderLayer
        and not parent.training
        and isinstance(parent.self_attn, nn.MultiheadAttention)
        and parent.self_attn.batch_first
        and parent.self_attn.in_proj_bias is not None
        and parent.self_attn.num_heads % 2 == 0
        and bool(parent.activation_relu_or_gelu)
        and torch.backends.mha.get_fastpath_enabled()
    )


def _fallback_reason(layer: Any, weight: Tensor, parent: nn.Module | None) -> str:
    attributes = vars(layer)
    if _is_quantized(weight):
        return _quantized(layer)
    if isinstance(parent, nn.MultiheadAttention):
        return "its parent uses the weight directly"
    if "_gemmd" not in attributes:
        if parametrize.is_parametrized(layer):
            return "it has a parametrization"
        if not has_stock_forward(layer):
            return f"{type(layer).__name__} has a forward of its own"
        return "it is not accelerated"
    ours = type(layer).forward
    if "forward" in attributes and not any(
        getattr(value, "__func__", None) is ours for value in attributes.values()
    ):
        return "its forward was replaced"
    if _is_fused(parent):
        return "TransformerEncoderLayer runs as one op in eval"
    if (dtype := _dtypes.name_of(weight.dtype)) not in _dtypes.SHORT_NAMES:
        return f"layers of type {dtype} are not supported"
    if type(weight) not in PLAIN_TYPES and not is_lazy(weight):
        # FSDP's shards are a subclass, but what it gathers is not.
        return "" if "_is_fsdp_managed_module" in attributes else "its weight is a tensor subclass"
    return ""


def _reason_for_parameter(path: str, module: nn.Module, weight: Tensor) -> str:
    if isinstance(module, nn.modules.conv._ConvNd):
        return "it is a convolution"
    if weight.dim() > 2 and "expert" in f"{path} {type(module).__name__}".lower():
        return "these experts do not use transformers' registry"
    if _is_quantized(weight):
        return _quantized(module)
    return f"{type(module).__name__} uses the weight directly"


def _largest(tensors: Iterable[Tensor]) -> Tensor | None:
    return max(tensors, key=lambda each: 0 if is_lazy(each) else each.numel(), default=None)


def _layer_site(path: str, layer: Any, parent: nn.Module | None) -> Site | None:
    """Pruning, `weight_norm` and quantizers hold the weight under other names."""
    usage = layer._gemmd.usage if "_gemmd" in vars(layer) else None
    plain = (value for value in vars(layer).values() if isinstance(value, Tensor))
    weight = _own_tensors(layer).get("weight")
    if weight is None:
        weight = _largest([*layer.parameters(), *layer.buffers(), *plain])
    if weight is None:
        return None
    fallback_reason = _fallback_reason(layer, weight, parent)
    shape = shape_of(layer) or tuple(weight.shape)
    return Site(path, layer, shape, weight.dtype, weight, fallback_reason, usage)


def _packed_site(path: str, module: Any) -> Site | None:
    """A quantized layer that is no `nn.Linear`, as GPTQ's, AWQ's and PyTorch's own are not."""
    if not (shape := features_of(module)):
        return None
    holder: object
    if isinstance(module, torch.ao.nn.quantized.Linear):
        dtype, holder = module._packed_params.dtype, module._packed_params
    else:
        held = [*module.parameters(recurse=False), *module.buffers(recurse=False)]
        if (
            codes := _largest(each for each in held if _is_quantized(each) and each.dim() > 1)
        ) is None:
            return None
        dtype, holder = codes.dtype, codes
    return Site(path, module, shape, dtype, holder, _quantized(module))


def _held_sites(path: str, module: nn.Module, settings: PackedSettings) -> Iterator[Site]:
    """Of a module whose quantised weights gemmd runs."""
    for name, held in settings.weights.items():
        form, data = Form.of_text(held.form), getattr(module, name)
        lead = data.shape[: -1 if form.fields else -2]
        shape = tuple(data.shape) if isinstance(data, nn.Parameter) else (*lead, form.n, form.k)
        reason = _fp8_layers.fallback_reason(data)
        name = f"{path}.{name}".lstrip(".") if lead else path
        yield Site(name, module, shape, form.dtype, data, reason, held.usage)


def _sites_in(path: str, module: nn.Module, parent: nn.Module | None) -> Iterator[Site]:
    is_layer = isinstance(module, layer_classes())
    if (settings := settings_of(module)) is not None:
        yield from _held_sites(path, module, settings)
    elif site := _layer_site(path, module, parent) if is_layer else _packed_site(path, module):
        yield site
    elif not isinstance(module, _NO_PRODUCT):
        for name, weight in _own_tensors(module).items():
            if _is_matrix(name, weight):
                reason, usage = _reason_for_parameter(path, module, weight), None
                if _experts.uses_registry(module) and name in stack_names(module):
                    reason, usage = _experts.status_of(module, name)
                name = f"{path}.{name}".lstrip(".")
                yield Site(name, module, tuple(weight.shape), weight.dtype, weight, reason, usage)


def sites_of(model: nn.Module) -> list[Site]:
    """In the model's order. A module that is used in two places comes once."""
    modules = dict(model.named_modules())
    sites: list[Site] = []
    for path, module in modules.items():
        if "parametrizations" not in path.split("."):
            parent = modules.get(path.rpartition(".")[0]) if path else None
            # torch.compile wraps a module in another.
            name = ".".join(part for part in path.split(".") if part != "_orig_mod")
            sites += _sites_in(name, module, parent)
    return sites


def weights_outside(model: nn.Module, sites: list[Site]) -> int:
    """How many of the model's parameters are in none of the sites."""
    held = {id(site.holder) for site in sites}
    others = (each for each in model.parameters() if id(each) not in held)
    return sum(each.numel() for each in others if not is_lazy(each))
