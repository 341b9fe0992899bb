"""How an operator's tensors become a call's operands, worked out once for each kind of call."""

import operator
from collections.abc import Sequence

import torch
from torch import Tensor

from gemmd import _dtypes, _native
from gemmd._arrays import Spec
from gemmd._errors import UnsupportedError
from gemmd._grid import Shape
from gemmd._layout import Copy, describe
from gemmd._operands import ROLES
from gemmd._torch_library import library_for
from gemmd._usage import Usage
from gemmd.torch._eager import allows_tf32
from gemmd.torch._overrides.outage import asking_daemon
from gemmd.torch._overrides.product import Product, dense_strides
from gemmd.torch._routes import NEW_ADDRESS, Route, add_route, allocate, follow

# A call's addresses are those of its tensors, and then these two.
_ABSENT, _OUT = -2, -1


def _lay_out(product: Product, out: Spec, tf32: bool) -> tuple["_native.Layout", dict[int, Shape]]:
    """Also the inputs that no kernel can read as they lie: by place, the strides of each copy."""
    specs = {role: given.spec for role, given in product.inputs.items()} | {"out": out}
    options = tuple(({"fast_math": tf32} | dict(product.options)).items())
    copied = {}
    while isinstance(layout := describe(tuple(map(specs.get, ROLES)), options), Copy):
        strides = dense_strides(layout.shape)
        if layout.transposed:
            strides = (*strides[:-2], 1, layout.shape[-2])
        specs[layout.role] = specs[layout.role]._replace(strides=strides)
        copied[product.inputs[layout.role].place] = strides
    return layout, copied


class Binding:
    """Serves the calls whose tensors differ from the first one's only in their addresses."""

    def __init__(self, product: Product, tensors: Sequence[Tensor]) -> None:
        if any(tensor.device != tensors[0].device for tensor in tensors):
            raise UnsupportedError("the operands are on several devices")
        if any(tensor.data_ptr() % tensor.itemsize for tensor in tensors):
            raise UnsupportedError(
                "an operand starts in mid-element, as one mapped from a file may"
            )
        new = Spec(product.shape, product.strides or dense_strides(product.shape), product.dtype)
        out = new if product.out is None else product.out.spec
        tf32 = allows_tf32(tensors[product.inputs["a"].place])
        self._layout, self._copied = _lay_out(product, out, tf32)
        self._result = new.shape, new.strides, getattr(torch, new.dtype)
        self._out = None if product.out is None else product.out.place
        self._addend = None if product.addend is None else product.addend.place
        self._alpha, self._beta = product.alpha, product.beta
        places = {role: given.place for role, given in product.inputs.items()} | {"out": _OUT}
        roles = ROLES[: max(map(ROLES.index, places)) + 1]
        self._by_role = operator.itemgetter(*(places.get(role, _ABSENT) for role in roles))
        self._inputs = tuple(None if role == "out" else places.get(role) for role in roles)
        self.is_one_launch = self._addend is None and not self._copied

    def by_places(self) -> "tuple[_native.CallByPlaces, int | None, tuple[Shape, Shape, str]]":
        """Its call, output and result, as `_native.remember_launch` takes them."""
        shape, strides, dtype = self._result
        call = self._layout, self._inputs, self._alpha, self._beta
        return call, self._out, (shape, strides, _dtypes.name_of(dtype))

    def find_route(self, key: object, tensors: Sequence[Tensor], on_miss: str) -> Route:
        addresses = [
            NEW_ADDRESS if place in self._copied else tensor.data_ptr()
            for place, tensor in enumerate(tensors)
        ]
        addresses += 0, NEW_ADDRESS if self._out is None else addresses[self._out]
        call = self._layout, self._by_role(addresses), self._alpha, self._beta, False
        with asking_daemon(library_for(tensors[0].device).device):
            return add_route(key, tensors[0], call, (), on_miss, Usage())

    def run(self, route: Route, key: object, tensors: Sequence[Tensor], at: list[int]) -> Tensor:
        """`at` has their addresses. After an `Error`, the original can still take the call."""
        first = tensors[0]
        out = allocate(route, first, self._result) if self._out is None else tensors[self._out]
        if self._addend is not None:
            out.copy_(tensors[self._addend])
        copies = []
        for place, strides in self._copied.items():
            source = tensors[place]
            copies.append(allocate(route, first, (tuple(source.shape), strides, source.dtype)))
            at[place] = copies[-1].copy_(source).data_ptr()
        at += 0, out.data_ptr()
        follow(route, key, first, (self._layout, self._by_role(at), self._alpha, self._beta, False))
        return out
