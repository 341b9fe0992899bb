"""What a module with quantised weights holds for gemmd, and how its products are counted."""

import functools
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, UntypedStorage, nn

from gemmd._packed import Form
from gemmd._usage import Usage
from gemmd.torch._attribution import running
from gemmd.torch._constancy import LastUse


class Held(NamedTuple):
    """One weight of a module."""

    form: str  # As text.
    usage: Usage


class PackedSettings:
    """What such a module holds beside its own attributes, as `_gemmd_packed`."""

    fuse = constant_b = True  # Until `accelerate` says otherwise.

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
_unheld: weakref.WeakSet[UntypedStorage] = weakref.WeakSet()  # Since the newest module came.
_last_uses: weakref.WeakKeyDictionary[nn.Module, dict[str, LastUse]] = weakref.WeakKeyDictionary()


def settings_of(module: nn.Module) -> PackedSettings | None:
    return vars(module).get("_gemmd_packed")


def _add(module: nn.Module) -> None:
    _modules.add(module)
    _unheld.clear()


def attach(module: Any, settings: PackedSettings) -> None:
    module._gemmd_packed = settings
    _add(module)


def _address(tensor: Tensor | None) -> int | None:
    return None if tensor is None else tensor.untyped_storage().data_ptr()


def _place_in(module: nn.Module, address: int) -> tuple[Any, str] | None:
    settings = settings_of(module)
    for name in settings.weights if settings else ():
        if _address(getattr(module, name)) == address:
            _by_address[address] = module
            return module, name
    return None


def _place_of(data: Tensor) -> tuple[Any, str] | None:
    """The module that has a weight in this memory, and the name of the attribute."""
    storage = data.untyped_storage()
    address = storage.data_ptr()
    if (last := _by_address.get(address)) is not None and (place := _place_in(last, address)):
        return place
    if storage in _unheld:
        return None
    place = next(filter(None, (_place_in(module, address) for module in list(_modules))), None)
    if place is None:
        _unheld.add(storage)
    return place


def usage_of_data(data: Tensor) -> Usage | None:
    """An eager layer says that it is running. In compiled code, its weight gives it away."""
    if running.usage is not None or (place := _place_of(data)) is None:
        return running.usage
    module, name = place
    usage: Usage = module._gemmd_packed.weights[name].usage
    return usage


def constancy_of(data: Tensor, scale: Tensor | None, stored: bool) -> tuple[bool, bool]:
    """Whether calls with this weight may promise `constant_b`, and whether this one does.

    The module's own buffers are asked, since a compiler's views of them count no writes.
    Without `stored`, the call is in a graph that may yet write them, and has raised their versions
    already, so the next call must not take them for unchanged either.
    """
    if (place := _place_of(data)) is None:
        return False, False
    module, name = place
    own = {each: module._buffers.get(each) for each in (name, f"{name}_scale")}
    is_own = list(map(_address, own.values())) == [_address(data), _address(scale)]
    if not (stored and is_own and module._gemmd_packed.constant_b):
        _last_uses.pop(module, None)
        return False, False
    uses = _last_uses.setdefault(module, defaultdict(LastUse))
    unchanged = [uses[each].is_unchanged(array) for each, array in own.items() if array is not None]
    return True, all(unchanged)


def new_module(base: type, forward: Callable[..., Tensor] | None) -> nn.Module:
    module: nn.Module = object.__new__(base if forward is None else class_with(base, forward))
    _add(module)
    return module


@functools.cache
def class_with(base: type, forward: Callable[..., Tensor]) -> type:
    """A subclass with the same name and another forward. Pickle could not find it by that name."""

    def reduce(self: nn.Module, protocol: int) -> tuple[Any, ...]:
        return new_module, (base, forward), vars(self)

    members = {"forward": forward, "_gemmd_own_class": base, "__reduce_ex__": reduce}
    return type(base.__name__, (base,), {**members, "__module__": __name__})
