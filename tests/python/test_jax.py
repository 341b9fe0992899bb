"""gemmd.jax.matmul against jnp.matmul, and both against float64."""

import functools
import itertools
import os
import sys

import numpy as np
import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Other tests need the GPU too.
jax = pytest.importorskip("jax")

import jax.numpy as jnp
from jax import export

import gemmd
from gemmd.jax import matmul


@pytest.fixture(autouse=True)
def _on_the_device(device):
    with jax.default_device(jax.devices(device)[0]), jax.default_matmul_precision("highest"):
        yield


def ours(a, b, **arguments):
    return matmul(a, b, on_miss="never", **arguments)


ACTIVATIONS = {
    "relu": lambda x: jnp.maximum(x, 0),
    "gelu": lambda x: x * jax.scipy.stats.norm.cdf(x),
    "gelu_tanh": jax.nn.gelu,
    "silu": lambda x: x / (1 + jnp.exp(-x)),
}


def theirs(a, b, bias=0, transpose_b=False, activation=None):
    result = jnp.matmul(a, b.mT if transpose_b else b) + bias
    return result if activation is None else ACTIVATIONS[activation](result)


def arrays(*shapes, dtype=jnp.float32):
    random = np.random.default_rng(1)
    return [jnp.asarray(random.standard_normal(shape), dtype) for shape in shapes]


def assert_match(actual, expected, limit=2e-6):
    for x, y in zip(*map(jax.tree.leaves, (actual, expected)), strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
        assert np.linalg.norm(x - y) <= limit * np.linalg.norm(y)


def products_in(function, *arguments):
    """How many are gemmd's, and how many XLA's."""
    text = jax.jit(function).lower(*arguments).compile().as_text()
    return text.count('custom_call_target="gemmd_matmul"'), text.count("dot_general")


def loss_with(product):
    def loss(layers, x):
        for weight, bias in layers:
            x = jnp.tanh(product(x, weight / 8, bias=bias))
        return jnp.square(x.astype(jnp.float32)).mean()

    return loss


def mlp(dtype):
    x, *rest = arrays((3, 10, 64), (64, 96), (96,), (96, 24), (24,), dtype=dtype)
    return list(zip(rest[::2], rest[1::2], strict=True)), x


def test_a_jitted_mlp_matches_in_values_and_gradients():
    step, reference = (jax.value_and_grad(loss_with(f), (0, 1)) for f in (ours, theirs))
    assert_match(jax.jit(step)(*mlp(jnp.float32)), jax.jit(reference)(*mlp(jnp.float32)))
    assert products_in(step, *mlp(jnp.float32)) == (6, 0)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_in_16_bits_its_gradients_are_at_most_twice_as_far_from_f32(dtype):
    def gradients(product, inputs):
        leaves = jax.tree.leaves(jax.jit(jax.grad(loss_with(product), (0, 1)))(*inputs))
        return [np.asarray(leaf, np.float64) for leaf in leaves]

    exact = gradients(theirs, jax.tree.map(lambda x: x.astype(jnp.float32), mlp(dtype)))
    both = (gradients(product, mlp(dtype)) for product in (ours, theirs))
    for x, y, wide in zip(*both, exact, strict=True):
        assert np.linalg.norm(x - wide) <= 2 * np.linalg.norm(y - wide)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_fused_activation_matches_in_values_and_gradients(activation):
    losses = [loss_with(functools.partial(f, activation=activation)) for f in (ours, theirs)]
    assert_match(*(jax.jit(loss)(*mlp(jnp.float32)) for loss in losses))
    step, reference = (jax.value_and_grad(loss, (0, 1)) for loss in losses)
    assert_match(jax.jit(step)(*mlp(jnp.float32)), jax.jit(reference)(*mlp(jnp.float32)), 1e-5)
    assert products_in(step, *mlp(jnp.float32)) == (6, 0)


def test_it_runs_eagerly_on_numpys_arrays_and_promotes_types():
    a, b = np.float16([[1, 2]]), np.float32([[3, -3], [4, -4]])
    assert_match(ours(a, b, bias=np.float32([1, 1])), jnp.float32([[12, -10]]), 0)
    with jax.disable_jit():
        assert ours(a, b).tolist() == [[11, -11]]


@pytest.mark.parametrize(
    ("a", "b", "transpose_b"),
    [
        ((5, 7), (3, 7), True),
        ((1, 1), (1, 1), False),
        ((5, 1), (3, 1), True),
        ((2, 5, 7), (2, 7, 3), False),
        ((5, 7), (2, 3, 7), True),
        ((2, 1, 5, 7), (4, 7, 3), False),
    ],
)
def test_shapes_broadcast_forward_and_backward(a, b, transpose_b):
    def both_ways(product):
        def function(a, b):
            result, pull = jax.vjp(lambda a, b: product(a, b, transpose_b=transpose_b), a, b)
            return result, pull(jnp.sin(result))

        return jax.jit(function)(*arrays(a, b))

    assert_match(both_ways(ours), both_ways(theirs), 1e-5)


@pytest.mark.parametrize("axes", list(itertools.product([None, 1], [None, 0], [None, 1]))[1:])
@pytest.mark.parametrize("activation", [None, "relu"])
def test_vmap_over_any_of_the_operands(axes, activation):
    shapes = [
        shape if axis is None else (*shape[:axis], 4, *shape[axis:])
        for shape, axis in zip([(5, 7), (7, 3), (3,)], axes, strict=True)
    ]
    mapped = (
        jax.vmap(lambda a, b, c, f=f: f(a, b, bias=c, activation=activation), axes)
        for f in (ours, theirs)
    )
    assert_match(*(jax.jit(function)(*arrays(*shapes)) for function in mapped))


@pytest.mark.parametrize(
    "transform",
    [
        jax.hessian,
        lambda f: jax.jacrev(jax.grad(f)),
        lambda f: lambda w: jax.vmap(jax.grad(f))(jnp.stack([w, 2 * w])),
        lambda f: jax.grad(jax.checkpoint(f)),
        lambda f: jax.grad(
            lambda w: jax.lax.scan(lambda w, _: (w + f(w), 0), w, length=2)[0].sum()
        ),
    ],
    ids=["hessian", "reverse twice", "gradient of each", "checkpoint", "scan"],
)
@pytest.mark.parametrize("activation", [None, "silu"])
def test_transforms_compose(transform, activation):
    x, w = arrays((5, 4), (4, 3))
    functions = (
        transform(
            lambda w, f=f: jnp.sin(
                f(f(x, w, activation=activation), w, transpose_b=True) / 4
            ).mean()
        )
        for f in (ours, theirs)
    )
    assert_match(*(jax.jit(function)(w) for function in functions), 1e-5)


@pytest.mark.parametrize(
    ("a", "b", "arguments", "reason"),
    [
        (np.int32([[1, 2]]), np.int32([[3], [4]]), {}, "int32"),
        (np.complex64([[1, 2]]), np.complex64([[3], [4]]), {}, "complex64"),
        (np.float32([1, 2]), np.float32([[3], [4]]), {}, "vector"),
        (np.float32([[1, 2]]), np.float32([[3], [4]]), {"bias": 0.0}, "bias"),
        (np.float32([[1, 2]]), np.float32([[3], [4]]), {"precision": "F32_F32_F32"}, "precision"),
    ],
)
def test_what_gemmd_cannot_take_goes_to_jax(a, b, arguments, reason):
    with pytest.warns(match=f"gemmd falls back.*{reason}"):
        result = ours(a, b, **arguments)
    assert (result.item(), result.dtype) == (11, a.dtype)


def test_a_product_that_goes_to_jax_keeps_its_activation():
    with pytest.warns(match="gemmd falls back.*vector"):
        result = ours(np.float32([1, 2]), np.float32([[3, -3], [4, -4]]), activation="relu")
    assert result.tolist() == [11, 0]


def test_a_bias_gives_its_type_to_weakly_typed_matrices():
    a = jnp.full((2, 2), 3.0)
    with pytest.warns(match="gemmd falls back.*bias"):
        result = ours(a, a, bias=jnp.ones(2, jnp.bfloat16))
    assert (result[0, 0].item(), result.dtype) == (19, jnp.bfloat16)


def test_empty_products_and_bad_arguments():
    assert ours(*arrays((2, 0), (0, 1))).tolist() == [[0], [0]]
    with pytest.raises(TypeError, match="contracting dimensions"):
        ours(*arrays((2, 3), (4, 5)))
    with pytest.raises(gemmd.InvalidArgumentError, match="on_miss is 'soon'"):
        matmul(*arrays((2, 3), (3, 5)), on_miss="soon")
    with pytest.raises(gemmd.InvalidArgumentError, match="activation is 'tanh'"):
        matmul(*arrays((2, 3), (3, 5)), activation="tanh")


def test_only_a_linear_product_has_a_transpose():
    a, b, bias, cotangent = arrays((2, 3), (3, 5), (5,), (2, 5))

    def transposed(**epilogue):
        return jax.linear_transpose(lambda a: matmul(a, b, on_miss="never", **epilogue), a)

    assert_match(transposed()(cotangent)[0], cotangent @ b.T)
    for epilogue in ({"activation": "relu"}, {"bias": bias}):
        with pytest.raises(gemmd.InvalidArgumentError, match="not linear"):
            transposed(**epilogue)(cotangent)


def test_an_exported_function_needs_no_gemmd():
    a, b = arrays((5, 7), (7, 3))
    with pytest.warns(match="gemmd falls back.*exported"):
        exported = export.export(jax.jit(ours))(a, b)
    assert_match(exported.call(a, b), a @ b)


PROGRAM = """import os, warnings
os.environ.update(JAX_PLATFORMS="{device}", JAX_NUM_CPU_DEVICES="2")
import jax, jax.numpy as jnp, gemmd.jax
warnings.showwarning = lambda message, *rest: print(message)
x = jnp.ones((4, 8))
f = jax.jit(lambda x: gemmd.jax.matmul(x, jnp.ones((8, 3))).sum())
"""


def test_it_tunes_as_it_compiles_and_then_needs_no_daemon(private_daemon, device):
    script = PROGRAM.format(device=device) + (
        "compiled = f.lower(x).compile()\n"
        "os.system(gemmd._programs.path_of('gemmctl') + ' stop >&2')\n"
        "print(compiled(x), os.path.exists(os.environ['GEMMD_ADDRESS'][5:]))"
    )
    assert private_daemon.python(script) == "96.0 False\n"
    (row,) = private_daemon.gemmctl("cache", "list")
    expected = [4, 3, 8, "NN", device == "cuda"]
    assert [row["problem"][key] for key in ("m", "n", "k", "layout", "fast_math")] == expected


def test_it_is_left_to_jax_on_several_devices_and_with_no_daemon(private_daemon):
    private_daemon.variables["GEMMD_ADDRESS"] = f"unix:{sys.executable}/socket"
    script = PROGRAM.format(device="cpu") + (
        "mesh, rows = jax.sharding.Mesh(jax.devices(), ['i']), jax.sharding.PartitionSpec('i')\n"
        "print(f(jax.device_put(x, jax.NamedSharding(mesh, rows))))\n"
        "print(jax.shard_map(lambda x: f(x)[None], mesh=mesh, in_specs=rows, out_specs=rows)(x))\n"
        "print(f(x), jax.grad(f)(x)[0, 0])"
    )
    lines = private_daemon.python(script).splitlines()
    assert [line for line in lines if "falls back" not in line] == ["96.0", "[48. 48.]", "96.0 3.0"]
    for reason in ("several devices", "mesh", sys.executable):
        assert any(reason in line for line in lines)
