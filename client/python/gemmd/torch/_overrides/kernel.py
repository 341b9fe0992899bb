"""The function that PyTorch's dispatcher calls in the place of one of its own kernels."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from gemmd import _dtypes, _native
from gemmd._connections import on_refresh
from gemmd._errors import Error
from gemmd.torch._eager import allows_tf32
from gemmd.torch._overrides.binding import Binding
from gemmd.torch._overrides.counts import Tally, tally_of
from gemmd.torch._overrides.filters import remember_launch, remember_refusal
from gemmd.torch._overrides.outage import on_recovery
from gemmd.torch._overrides.product import Given, Product, type_refusal
from gemmd.torch._routes import Route, routes
from gemmd.torch._signature import signature

Kernel = Callable[..., Any]

_MOST_BINDINGS = 16384

# By the key of its route. A call that was refused has the tally of its reason.
_bindings: dict[object, Binding | Tally] = {}
for _callbacks in (on_refresh, on_recovery):
    _callbacks += _bindings.clear, _native.forget_refusals

# Without filters, most calls that are passed on are known by their type, which is quick to read.
_by_refused_type = {
    dtype: tally_of(type_refusal(dtype))
    for dtype in vars(torch).values()
    if isinstance(dtype, torch.dtype) and _dtypes.name_of(dtype) not in _dtypes.SHORT_NAMES
}
_LAZY = tally_of("a tensor is a lazy clone, which taking its address would copy")
_NO_MEMORY = tally_of("a tensor has no memory of its own")

_F32 = torch.float32
_is_lazy_clone = torch._C._is_cow_tensor  # type: ignore[attr-defined]


def _split(values: Iterable[Any], tensors: list[Tensor]) -> tuple[Any, ...]:
    """Moves the tensors to the list. `Given` stands for each in what is left, which has a hash."""
    left: list[Any] = []
    for value in values:
        if isinstance(value, Tensor):
            tensors.append(value)
            left.append(Given)
        else:
            left.append(_split(value, tensors) if type(value) is list else value)
    return tuple(left)


def _read(read: Callable[..., Product], args: Sequence[Any], named: dict[str, Any]) -> Product:
    tensors: list[Tensor] = []

    def described(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return tuple(map(described, value)) if type(value) is list else value
        tensors.append(value)
        dtype = _dtypes.name_of(value.dtype)
        return Given(len(tensors) - 1, tuple(value.shape), value.stride(), dtype, value.is_cuda)

    # In the order of `_split`.
    values = [described(value) for value in (*args, *named.values())]
    return read(*values[: len(args)], **dict(zip(named, values[len(args) :], strict=True)))


def kernel_for(
    read: Callable[..., Product], original: Kernel, tensor_count: int, backend: str, on_miss: str
) -> Kernel:
    """`original` takes the dispatch keys first. The arguments start with this many tensors."""
    keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, backend))
    may_use_tf32 = backend != "CPU"

    def take(args: Sequence[Any], named: dict[str, Any]) -> Tensor | Tally:
        tensors: Any = args
        others: object = None
        if len(args) == tensor_count and len(named) == 1 and "out" in named:
            tensors = (*args, named["out"])  # Compiled code's usual call is spared the general way.
        elif named or len(args) != tensor_count:
            tensors = []
            others = _split((*args, *named.values()), tensors), *named
        for tensor in tensors:
            if _is_lazy_clone(tensor):
                return _LAZY
        try:
            arrays, *addresses = signature(*tensors)
        except (RuntimeError, BufferError):
            return _NO_MEMORY
        tf32 = may_use_tf32 and args[1].dtype is _F32 and allows_tf32(args[1])
        key = take, arrays, others, tf32
        binding = _bindings.get(key)
        if isinstance(binding, Tally):
            remember_refusal(binding, (*args, *named.values()))
            return binding
        route = routes.get(key)
        if binding is None or type(route) is not Route:
            if len(_bindings) >= _MOST_BINDINGS:
                _bindings.clear()
            try:
                binding = _bindings[key] = Binding(_read(read, args, named), tensors)
                route = binding.find_route(key, tensors, on_miss)
            except Error as error:
                tally = _bindings[key] = tally_of(error)
                return tally
        try:
            out = binding.run(route, key, tensors, addresses)
        except Error as error:
            return tally_of(error)
        remember_launch(binding, route, (*args, *named.values()))
        return out

    def kernel(*args: Any, **named: Any) -> Any:
        outcome = _by_refused_type.get(args[0].dtype) or take(args, named)
        if type(outcome) is not Tally:
            return outcome
        out = original(keys, *args, **named)
        # A plain mistake has raised by now, and is no call that gemmd might have taken.
        outcome.calls += 1
        return out

    return kernel
