"""The product as a primitive of JAX, with its rules for derivatives and for `vmap`.

Its operands are a and b, which have the same leading axes, and perhaps a bias of shape [N]. Its
results are the output and perhaps the pre-activation. It is linear only without an activation.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from gemmd._errors import InvalidArgumentError
from gemmd.jax._lowering import Settings, activated, register_lowerings, result_shape

_primitive = Primitive("gemmd_matmul")
_primitive.multiple_results = True


def _bind(*operands: jax.Array, settings: Settings) -> list[jax.Array]:
    return list(_primitive.bind(*operands, settings=settings))


def _linear(settings: Settings) -> Settings:
    return settings._replace(activation="none", pre_activation=False)


def product(a: jax.Array, b: jax.Array, *bias: jax.Array, settings: Settings) -> list[jax.Array]:
    """The primitive, for leading axes that only broadcast."""
    if a.ndim > 2 and b.ndim == 2 and not settings.transpose_a:
        results = _bind(a.reshape(-1, a.shape[-1]), b, *bias, settings=settings)
        return [rows.reshape(*a.shape[:-1], rows.shape[-1]) for rows in results]
    lead = jnp.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (jnp.broadcast_to(x, lead + x.shape[-2:]) for x in (a, b))
    return _bind(a, b, *bias, settings=settings)


_compiled = jax.jit(_bind, static_argnames="settings")


def _eager(*operands: jax.Array, settings: Settings) -> Any:
    with jax.disable_jit(False):
        return _compiled(*operands, settings=settings)


def _abstract(a: Any, b: Any, *bias: Any, settings: Settings) -> Any:
    result = jax.core.ShapedArray(result_shape(a.shape, b.shape, settings), a.dtype)
    return [result] * (1 + settings.pre_activation)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, settings: Settings) -> tuple[Any, Any]:
    is_linear = settings == _linear(settings)
    results = _bind(*primals, settings=settings._replace(pre_activation=not is_linear))
    (a, b), (da, db, *dbias) = primals[:2], tangents
    terms = [
        _bind(*pair, settings=_linear(settings))[0]
        for pair in ((da, b), (a, db))
        if not any(isinstance(x, ad.Zero) for x in pair)
    ]
    terms += [jnp.broadcast_to(x, results[0].shape) for x in dbias if not isinstance(x, ad.Zero)]
    tangent = functools.reduce(jnp.add, terms)
    if is_linear:
        return results, [tangent]
    _, through = jax.jvp(functools.partial(activated, settings=settings), results[1:], [tangent])
    return results[: len(through)], through


def _transpose(
    cotangents: Sequence[Any], a: Any, b: Any, *bias: Any, settings: Settings
) -> list[Any]:
    """Each gradient comes out in its operand's stored order, so nothing is ever transposed."""

    def times(left: tuple[Any, bool], right: tuple[Any, bool], transposed: bool) -> jax.Array:
        if transposed:
            left, right = (right[0], not right[1]), (left[0], not left[1])
        own = settings._replace(transpose_a=left[1], transpose_b=right[1])
        return _bind(left[0], right[0], settings=own)[0]

    if bias or settings != _linear(settings):
        raise InvalidArgumentError(
            "a product with a bias or an activation is not linear, so has no transpose; use jax.vjp"
        )
    (cotangent,) = cotangents
    if isinstance(cotangent, ad.Zero):
        return [None, None]
    if ad.is_undefined_primal(a):
        return [
            times((cotangent, False), (b, not settings.transpose_b), settings.transpose_a),
            None,
        ]
    return [None, times((a, not settings.transpose_a), (cotangent, False), settings.transpose_b)]


def _batch(
    operands: Sequence[Any], axes: Sequence[int | None], *, settings: Settings
) -> tuple[list[jax.Array], list[int]]:
    a, b, *bias = (
        x if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(operands, axes, strict=True)
    )
    if not bias or axes[2] is None:
        results = product(a, b, *bias, settings=settings)
    else:
        rank = operands[0].ndim - (axes[0] is not None)
        (unbiased,) = product(a, b, settings=_linear(settings))
        results = activated(unbiased + jnp.expand_dims(bias[0], range(1, rank)), settings)
    return results, [0] * len(results)


_primitive.def_impl(_eager)
_primitive.def_abstract_eval(_abstract)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
register_lowerings(_primitive)
