"""A gated MLP whose two products and gate are one call in eager inference."""

import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as modules

from gemmd.torch import _fused
from gemmd.torch._forms import PAIRINGS, halves
from gemmd.torch._gated_forward import GatedMlp, gated_mlp_of
from gemmd.torch._layer import direct_operands, is_stored
from gemmd.torch._record import is_only_recorded

_KEY = "_gemmd_gated"
_is_compiling = torch.compiler.is_dynamo_compiling


class _Finding:
    """What a module's `forward` was found to do. A copy of the module finds that for itself."""

    def __init__(self, module: nn.Module | None = None, mlp: GatedMlp | None = None) -> None:
        self.children, self.mlp = None if module is None else module._modules, mlp

    def __reduce__(self) -> tuple[Any, ...]:
        return _Finding, ()


def _still_holds(mlp: GatedMlp) -> bool:
    """Whether the modules are as they were, and nothing waits for a call that would be skipped."""
    for holder, name, value in mlp.reads:
        if holder.get(name) is not value:
            return False
    for cls, forward in mlp.forwards.items():
        if cls.forward is not forward:
            return False
    for module, cls in mlp.skipped:
        attributes = module.__dict__
        if type(module) is not cls or "forward" in attributes:
            return False
        if attributes["_forward_hooks"] or attributes["_forward_pre_hooks"]:
            return False
    return not (modules._global_forward_hooks or modules._global_forward_pre_hooks)


def _gate(mlp: GatedMlp, x: Any) -> Tensor | None:
    """None if the call is not one for a fused kernel."""
    if not (_still_holds(mlp) and is_only_recorded()):
        return None
    weights: list[Tensor] = []
    biases: list[Tensor | None] = []
    for layer in mlp.layers:
        if not (operands := direct_operands(layer, x)):
            return None
        if not (layer._gemmd.fuse and _fused.can_take(x, operands[0])):
            return None
        weights.append(operands[0])
        biases.append(operands[1])
    if mlp.form.pairing in PAIRINGS:
        biases = [None, None] if biases[0] is None else [*halves(mlp.form.pairing, biases[0])]
    settings = [layer._gemmd for layer in mlp.layers]
    constant_b = stored = all(map(is_stored, mlp.layers))
    for each, weight in zip(settings, weights, strict=True):
        constant_b &= stored and each.last_use.is_unchanged(weight)
    on_miss, usages = settings[0].on_miss, [each.usage for each in settings]
    return _fused.forward(mlp.form, x, weights, biases, None, on_miss, usages, stored, constant_b)[
        0
    ]


@functools.cache
def _class_for(base: Any) -> type:
    @functools.wraps(base.forward)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_compiling() or kwargs or len(args) != 1:
            return base.forward(self, *args, **kwargs)
        finding = self.__dict__.get(_KEY)
        if finding is None or finding.children is not self._modules:
            finding = self.__dict__[_KEY] = _Finding(self, gated_mlp_of(self, base))
        if finding.mlp is None or (result := _gate(finding.mlp, args[0])) is None:
            return base.forward(self, *args)
        for module in finding.mlp.tail:
            result = module(result)
        return result

    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        return new_mlp, (base,), self.__getstate__()

    members = {"forward": forward, "__reduce_ex__": reduce, "_gemmd_unfused": base}
    return type(base.__name__, (base,), members | {"__module__": base.__module__})


def new_mlp(base: type) -> object:
    """Pickle cannot find the class by its name."""
    return object.__new__(_class_for(base))


def unfused_class(module: nn.Module) -> type | None:
    """The class to give back to a fused module, which forgets its finding."""
    vars(module).pop(_KEY, None)
    return vars(type(module)).get("_gemmd_unfused")


def fused_class(module: nn.Module) -> type | None:
    """The class to give to a module whose layers are accelerated, if it is a gated MLP."""
    base: Any = unfused_class(module) or type(module)
    if (mlp := gated_mlp_of(module, base)) is None:
        return None
    vars(module)[_KEY] = _Finding(module, mlp)
    return _class_for(base)
