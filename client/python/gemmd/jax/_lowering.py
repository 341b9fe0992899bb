"""Compiles a product: to an FFI call of a plan that is fetched now, or else to JAX's own."""

import functools
import math
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jaxlib.version
from jax.extend.core import Primitive
from jax.interpreters import mlir

from gemmd import _native
from gemmd._arrays import Spec
from gemmd._errors import Error, UnsupportedError
from gemmd._grid import Shape
from gemmd._launch import WORKSPACE_ALIGNMENT_BYTES
from gemmd._layout import Copy, describe
from gemmd._operands import ROLES
from gemmd._plans import fetch

_TARGET = "gemmd_matmul"

ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "none": lambda x: x,
    "relu": jax.nn.relu,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_tanh": jax.nn.gelu,
    "silu": jax.nn.silu,
}


class Settings(NamedTuple):
    transpose_a: bool
    transpose_b: bool
    precision: Any
    on_miss: str
    activation: str = "none"
    pre_activation: bool = False  # Whether that is a second result.


def result_shape(a: Shape, b: Shape, settings: Settings) -> Shape:
    return (*a[:-2], a[-1 if settings.transpose_a else -2], b[-2 if settings.transpose_b else -1])


def activated(value: jax.Array, settings: Settings) -> list[jax.Array]:
    """The primitive's results, by JAX's own functions, from the product with its bias."""
    return [ACTIVATIONS[settings.activation](value), *[value] * settings.pre_activation]


def reference(a: jax.Array, b: jax.Array, *bias: jax.Array, settings: Settings) -> list[jax.Array]:
    a, b = a.mT if settings.transpose_a else a, b.mT if settings.transpose_b else b
    product = jnp.matmul(a, b, precision=settings.precision)
    return activated(functools.reduce(jnp.add, bias, product), settings)


def warn_of_fallback(reason: object) -> None:
    """Python shows each text once."""
    warnings.warn(f"gemmd falls back to jnp.matmul: {reason}", stacklevel=1)


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


@functools.cache
def _register_handlers() -> None:
    built_with, cpu, gpu = _native.xla_handlers()
    # A handler from newer headers would stop XLA's whole backend.
    if _release(jaxlib.version.__version__) < _release(built_with):
        raise UnsupportedError(f"gemmd was built for jaxlib {built_with} and later")
    jax.ffi.register_ffi_target(_TARGET, cpu, platform="cpu")
    jax.ffi.register_ffi_target(_TARGET, gpu, platform="CUDA")


def _dense_spec(shape: Shape, dtype: str, transposed: bool = False) -> Spec:
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    if transposed:
        shape, strides = ((*x[:-2], x[-1], x[-2]) for x in (shape, strides))
    return Spec(shape=shape, strides=strides, dtype=dtype)


def _call_for(inputs: Sequence[Any], out: Any, settings: Settings, platform: str) -> "_native.Call":
    dtype = out.dtype.name
    specs = {
        "a": _dense_spec(inputs[0].shape, dtype, settings.transpose_a),
        "b": _dense_spec(inputs[1].shape, dtype, settings.transpose_b),
        "out": _dense_spec(out.shape, dtype),
        "bias": _dense_spec(inputs[2].shape, dtype) if inputs[2:] else None,
        "pre_activation": _dense_spec(out.shape, dtype) if settings.pre_activation else None,
    }
    # As in XLA, which uses TF32 on a GPU unless it is asked for the highest precision.
    is_fast = platform == "cuda" and settings.precision != jax.lax.Precision.HIGHEST
    options = (("fast_math", is_fast and dtype == "float32"), ("activation", settings.activation))
    layout = describe(tuple(map(specs.get, ROLES)), options)
    assert not isinstance(layout, Copy)
    # A plan is chosen by the addresses' alignment alone, and XLA's buffers have all that counts.
    addresses = tuple(WORKSPACE_ALIGNMENT_BYTES * (specs.get(role) is not None) for role in ROLES)
    return layout, addresses, 1.0, 0.0, False


def _ffi_call(context: Any, settings: Settings, platform: str) -> Callable[..., Any]:
    module, out = context.module_context, context.avals_out[0]
    if getattr(module.axis_context, "num_devices", None) != 1:
        raise UnsupportedError("the function is compiled for several devices")
    if module.lowering_parameters.for_export:
        raise UnsupportedError("the function is exported, and plans stay in this process")
    if out.size == 0:
        raise UnsupportedError("the batch is empty")
    _register_handlers()
    call = _call_for(context.avals_in, out, settings, platform)
    devices = {0: "cpu"}
    if platform == "cuda":  # Which of them it will run on is not known yet.
        ordinals = (device.local_hardware_id for device in jax.local_devices(backend="cuda"))
        devices = {ordinal: f"cuda:{ordinal}" for ordinal in ordinals}
    fetched = {
        n: fetch(name, call, settings.on_miss, 0, False, None) for n, name in devices.items()
    }
    key = _native.xla_keep(call[0], tuple((n, each.plan) for n, each in fetched.items()))
    count = len(context.avals_out)
    results = [jax.ShapeDtypeStruct(out.shape, out.dtype)] * count
    if size_bytes := max(each.workspace_bytes for each in fetched.values()):
        results.append(jax.ShapeDtypeStruct((size_bytes + WORKSPACE_ALIGNMENT_BYTES,), "uint8"))
    return lambda *operands: jax.ffi.ffi_call(_TARGET, results)(*operands, key=key)[:count]


def _lower(context: Any, *operands: Any, settings: Settings, platform: str | None) -> Any:
    function: Callable[..., Any] = functools.partial(reference, settings=settings)
    try:
        if platform is None:
            raise UnsupportedError("the device is neither the CPU nor one of NVIDIA's GPUs")
        function = _ffi_call(context, settings, platform)
    except Error as error:
        warn_of_fallback(error)
    return mlir.lower_fun(function, multiple_results=True)(context, *operands)


def register_lowerings(primitive: Primitive) -> None:
    for platform in (None, "cpu", "cuda"):
        mlir.register_lowering(primitive, functools.partial(_lower, platform=platform), platform)
