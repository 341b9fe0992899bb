"""`gemmd.Packed`: a quantised weight together with its scales."""

import functools
import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gemmd import _dtypes, _host, _native
from gemmd._arrays import Library, Spec, View
from gemmd._errors import InvalidArgumentError
from gemmd._scales import BLOCK, MX_BLOCK, ceil_div

Fields = tuple[tuple[str, Any], ...]

# The operand that takes the scale of a plain weight.
SCALE_ROLES = {"b": "scale_b", "gate": "scale_gate"}


class Form(NamedTuple):
    """All that a weight is but its arrays. It was made as `[..., k, n]`, with groups along k."""

    dtype: str
    k: int
    n: int
    # The problem's fields for a weight that is packed in groups. Without any, the data is a plain
    # matrix of 8-bit elements, with scales as `matmul` takes them.
    fields: Fields = ()
    transposed: bool = False

    def problem(self) -> "_native.Layout":
        fields = {"m": 1, "n": self.n, "k": self.k, "b_dtype": self.dtype, **dict(self.fields)}
        texts = ((f, v if isinstance(v, str) else json.dumps(v)) for f, v in fields.items())
        return _native.layout(tuple(texts), ())

    @functools.lru_cache(maxsize=4096)  # noqa: B019
    def texts(self) -> tuple[str, str]:
        """For a custom op, whose arguments are tensors and text: as made, and transposed."""
        return json.dumps((*self[:-1], False)), json.dumps((*self[:-1], True))

    @staticmethod
    @functools.lru_cache(maxsize=4096)
    def of_text(text: str) -> "Form":
        dtype, k, n, fields, transposed = json.loads(text)
        return Form(dtype, k, n, tuple(map(tuple, fields)), transposed)


@functools.lru_cache(maxsize=4096)
def size_bytes(form: Form) -> int:
    """Of one matrix that is packed in groups."""
    return _native.packed_bytes(form.problem())


def _spread(scale: Any, k: int, n: int) -> Any:
    """The scales of a plain matrix on the host, in a shape that broadcasts to the matrix's."""
    is_mx = scale.dtype.name in _dtypes.E8M0_BYTES
    if is_mx:
        scale = scale.view(_dtypes.numpy_dtype("float8_e8m0fnu")).astype(np.float32)
    for axis, size, block in ((-2, k, MX_BLOCK if is_mx else BLOCK), (-1, n, BLOCK)):
        if scale.shape[axis] not in (1, size):
            scale = scale.take(np.arange(size) // block, axis)
    return scale


class Packed:
    """A constant weight of shape `[..., K, N]`, as `gemmd.pack` makes it.

    It stands wherever a weight does, and brings its own scales. Its layout may differ between
    releases, so keep the checkpoint and pack it at each load.
    """

    def __init__(
        self, form: Form, data: Any, scale: Any = None, texts: tuple[str, str] | None = None
    ) -> None:
        """`texts` are the form's, if they are at hand. The compiler cannot trace their making."""
        self._form, self._data, self._scale = form, data, scale
        self._texts = texts or form.texts()
        self._text = self._texts[1 if form.transposed else 0]

    @property
    def dtype(self) -> str:
        """That of the codes: "int4", "int8", "e2m1" or "e4m3"."""
        return self._form.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        form = self._form
        lead = self._data.shape[: -1 if form.fields else -2]
        return (*lead, *((form.n, form.k) if form.transposed else (form.k, form.n)))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (self._data, self._scale) if each is not None)

    @property
    def device(self) -> Any:
        return getattr(self._data, "device", "cpu")

    @property
    def mT(self) -> "Packed":
        """The same memory with the last two axes exchanged, as for an input's gradient."""
        form = self._form._replace(transposed=not self._form.transposed)
        return Packed(form, self._data, self._scale, self._texts)

    def __getitem__(self, index: int | slice) -> "Packed":
        """A part of a stack of weights."""
        if self.ndim == 2 or not isinstance(index, int | slice):
            raise InvalidArgumentError(
                f"{self} cannot be indexed by {index!r}; only the first axis of a stack can"
            )
        return self.apply(lambda array: array[index])

    def apply(self, function: Callable[[Any], Any]) -> "Packed":
        """The weight with each of its arrays replaced, such as by a copy in other memory."""
        scale = None if self._scale is None else function(self._scale)
        return Packed(self._form, function(self._data), scale, self._texts)

    def to(self, device: Any) -> "Packed":
        """The weight as PyTorch's tensors on a device."""
        return self.apply(lambda array: _host.to_torch(array, device))

    def unpack(self) -> Any:
        """The values in f32, as an array of the weight's own library and device."""
        form, data = self._form, _host.to_numpy(self._data, "the weight")
        if form.fields:
            lead, problem = data.shape[:-1], form.problem()
            stored = np.empty((*lead, form.n, form.k), np.float32)
            for at in np.ndindex(lead):
                _native.unpack(problem, data[at].ctypes.data, stored[at].ctypes.data)
            values = stored.swapaxes(-1, -2)
        else:
            scale = _host.to_numpy(self._scale, "its scale")
            # In place, the values keep the codes' order, which decides a product's layout.
            values = data.astype(np.float32)
            values *= _spread(scale, form.k, form.n)
        return _host.beside(self._data, values.swapaxes(-1, -2) if form.transposed else values)

    def __repr__(self) -> str:
        fields = "".join(f", {name}={value!r}" for name, value in self._form.fields if value)
        return f"Packed(shape={self.shape}, dtype={self.dtype!r}{fields})"


def packed_view(weight: Packed, library: Library, role: str) -> View:
    """Of a weight in groups. Its strides are those of its codes, but that a batch's count bytes."""
    form, own = weight._form, library.view(weight._data, role)
    if own.spec.dtype != "uint8" or own.spec.shape[-1:] != (size_bytes(form),):
        raise InvalidArgumentError(f"the bytes of {role} are not those that gemmd.pack made")
    if own.spec.strides[-1] != 1 and 0 not in own.spec.shape:
        raise InvalidArgumentError(f"the bytes of {role} must be contiguous")
    matrix = (max(form.k, 2), 1) if form.transposed else (1, max(form.k, 2))
    spec = Spec(weight.shape, (*own.spec.strides[:-1], *matrix), form.dtype, form.fields)
    return own._replace(spec=spec)


def _plain_parts(weight: Packed, a: Any) -> tuple[Any, Any]:
    """The matrix and its scale. No mode has scales along K alone, so those are multiplied in."""
    form, data, scale = weight._form, weight._data, weight._scale
    if not form.transposed:
        return data, scale
    blocks = (ceil_div(form.k, BLOCK), ceil_div(form.n, BLOCK))
    is_f32 = _dtypes.name_of(scale.dtype) == "float32"
    if is_f32 and (math.prod(scale.shape[-2:]) == 1 or scale.shape[-2:] == blocks):
        return data.swapaxes(-1, -2), scale.swapaxes(-1, -2)
    if is_f32 and scale.shape[-2] == 1:
        values = (_host.cast(data, "float32") * scale).swapaxes(-1, -2)
    else:
        values = weight.unpack()
    return _host.cast(values, _dtypes.name_of(a.dtype)), None


def check_no_other_scales(arguments: dict[str, Any]) -> None:
    for role, scale_role in SCALE_ROLES.items():
        if isinstance(arguments.get(role), Packed) and arguments.get(scale_role) is not None:
            raise InvalidArgumentError(f"{scale_role} is given, but {role} has its own scales")


def with_plain_parts(a: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments, with the matrix and the scale of each plain weight in their places."""
    check_no_other_scales(arguments)
    arguments = dict(arguments)
    for role, scale_role in SCALE_ROLES.items():
        if isinstance(weight := arguments.get(role), Packed) and not weight._form.fields:
            arguments[role], arguments[scale_role] = _plain_parts(weight, a)
            if arguments[scale_role] is None:
                arguments["constant_b"] = False
    return arguments
