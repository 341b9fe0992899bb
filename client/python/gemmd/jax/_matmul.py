"""`gemmd.jax.matmul`: what can be decided while a function is traced."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gemmd._errors import InvalidArgumentError
from gemmd._launch import OnMiss, check_on_miss
from gemmd.jax._lowering import ACTIVATIONS, Settings, reference, warn_of_fallback
from gemmd.jax._primitive import product

_DTYPES = ("float32", "float16", "bfloat16")


def _refusal(a: jax.Array, b: jax.Array, bias: list[jax.Array], n_axis: int) -> str | None:
    dtype = jnp.result_type(a, b)
    if dtype.name not in _DTYPES:
        return f"the type is {dtype.name}, and none of {', '.join(_DTYPES)}"
    if min(a.ndim, b.ndim) < 2:
        return "an operand is a vector"
    if any(x.shape != (b.shape[n_axis],) or jnp.result_type(a, b, x) != dtype for x in bias):
        return "the bias is not one row of the product's type"
    if not jax.sharding.get_abstract_mesh().empty:
        return "the product is under a mesh of devices"
    return None


def _plain_precision(precision: Any) -> jax.lax.Precision | None:
    """None for a pair of precisions, or an algorithm."""
    try:
        return jax.lax.Precision(precision or jax.config.jax_default_matmul_precision or "default")
    except ValueError:
        return None


def matmul(
    a: ArrayLike,
    b: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    activation: str | None = None,
    transpose_b: bool = False,
    precision: Any = None,
    on_miss: OnMiss = "tune",
) -> jax.Array:
    """`jnp.matmul(a, b, precision=precision) + bias`, by gemmd's kernel and on XLA's stream.

    The kernel then applies `activation`: relu, gelu, gelu_tanh or silu. With `transpose_b`, `b` is
    [..., N, K], and is read as it lies. The kernel is chosen when the function is compiled, and
    `on_miss` says what happens then if the problem is not tuned. What gemmd cannot take, or
    anything when no daemon can be had, is left to `jnp.matmul`.
    """
    check_on_miss(on_miss)
    activation = "none" if activation is None else activation
    if activation not in ACTIVATIONS:
        raise InvalidArgumentError(f"activation is {activation!r}; use {', '.join(ACTIVATIONS)}")
    a, b = jnp.asarray(a), jnp.asarray(b)
    biases = [] if bias is None else [jnp.asarray(bias)]
    settings = Settings(False, bool(transpose_b), precision, on_miss, activation)
    plain = _plain_precision(precision)
    refusal = _refusal(a, b, biases, -2 if transpose_b else -1)
    if refusal is not None or plain is None:
        result = reference(a, b, *biases, settings=settings)[0]
        warn_of_fallback(refusal or f"the precision is {precision or 'an algorithm'}")
        return result
    # JAX's own message is the one to give for shapes that do not fit.
    if a.shape[-1] != b.shape[-1 if transpose_b else -2] or 0 in a.shape + b.shape:
        return reference(a, b, *biases, settings=settings)[0]
    dtype = jnp.result_type(a, b)
    operands = (x.astype(dtype) for x in (a, b, *biases))
    return product(*operands, settings=settings._replace(precision=plain))[0]
