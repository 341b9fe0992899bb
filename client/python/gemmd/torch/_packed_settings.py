"""What a module with quantised weights holds for gemmd, and how its products are counted."""

import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn

from gemmd._packed import Form
from gemmd._usage import Usage
from gemmd.torch._attribution import running


class Held(NamedTuple):
    """One weight of a module."""

    form: str  # As text.
    usage: Usage


class PackedSettings:
    """What such a module holds beside its own attributes, as `_gemmd_packed`."""

    fuse = True  # Until `accelerate` says otherwise.

    def __init__(self, on_miss: str, quantize_a: str) -> None:
        self.on_miss, self.quantize_a = on_miss, quantize_a
        self.weights: dict[str, Held] = {}  # By the attribute that has the data.

    def add(self, name: str, form: Form, folder: str | None) -> None:
        # A fused call counts for the weight that the gate multiplies.
        self.weights[name] = Held(
            form.texts()[form.transposed], Usage(folder, counted_elsewhere=name == "gate")
        )


_modules: weakref.WeakSet[nn.Module] = weakref.WeakSet()
_by_address: weakref.WeakValueDictionary[int, nn.Module] = weakref.WeakValueDictionary()


def settings_of(module: nn.Module) -> PackedSettings | None:
    return vars(module).get("_gemmd_packed")


def attach(module: Any, settings: PackedSettings) -> None:
    module._gemmd_packed = settings
    _modules.add(module)


def _usage_in(module: nn.Module, address: int) -> Usage | None:
    settings = settings_of(module)
    for name, held in settings.weights.items() if settings else ():
        if getattr(module, name).untyped_storage().data_ptr() == address:
            _by_address[address] = module
            return held.usage
    return None


def usage_of_data(data: Tensor) -> Usage | None:
    """An eager layer says that it is running. In compiled code, its weight gives it away."""
    if running.usage is not None:
        return running.usage
    address = data.untyped_storage().data_ptr()
    if (last := _by_address.get(address)) is not None and (usage := _usage_in(last, address)):
        return usage
    return next(filter(None, (_usage_in(module, address) for module in list(_modules))), None)


def new_module(base: type, forward: Callable[..., Tensor] | None) -> nn.Module:
    module: nn.Module = object.__new__(base if forward is None else class_with(base, forward))
    _modules.add(module)
    return module


@functools.cache
def class_with(base: type, forward: Callable[..., Tensor]) -> type:
    """A subclass with the same name and another forward. Pickle could not find it by that name."""

    def reduce(self: nn.Module, protocol: int) -> tuple[Any, ...]:
        return new_module, (base, forward), vars(self)

    members = {"forward": forward, "_gemmd_own_class": base, "__reduce_ex__": reduce}
    return type(base.__name__, (base,), {**members, "__module__": __name__})
