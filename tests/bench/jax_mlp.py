"""A jitted MLP with `gemmd.jax.matmul` beside the same with `jnp.matmul`, on JAX's default device.

gemmd is timed with GELU after its call, and fused into it. The three take turns.
The target is a speed-up of at least 1, forward and with gradients.
"""

import argparse
import operator
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

import gemmd.jax

ROUNDS = 21
ROUND_S = 0.05


def jax_block(x: jax.Array, up: Any, down: Any) -> jax.Array:
    return jnp.matmul(jax.nn.gelu(jnp.matmul(x, up[0]) + up[1]), down[0]) + down[1]


def plain_block(x: jax.Array, up: Any, down: Any) -> jax.Array:
    hidden = jax.nn.gelu(gemmd.jax.matmul(x, up[0], bias=up[1]))
    return gemmd.jax.matmul(hidden, down[0], bias=down[1])


def fused_block(x: jax.Array, up: Any, down: Any) -> jax.Array:
    hidden = gemmd.jax.matmul(x, up[0], bias=up[1], activation="gelu_tanh")
    return gemmd.jax.matmul(hidden, down[0], bias=down[1])


BLOCKS = jax_block, plain_block, fused_block


def mlp_of(block: Callable[..., jax.Array], with_gradients: bool) -> Callable[..., Any]:
    def forward(blocks: Any, x: jax.Array) -> jax.Array:
        for up, down in blocks:
            x = x + block(x, up, down)
        return x

    def loss(blocks: Any, x: jax.Array) -> jax.Array:
        return jnp.square(forward(blocks, x).astype(jnp.float32)).mean()

    return jax.jit(jax.grad(loss) if with_gradients else forward)


def call_ms(function: Callable[..., Any], inputs: Any, calls: int) -> float:
    began = time.perf_counter()
    for _ in range(calls):
        result = function(*inputs)
    jax.block_until_ready(result)
    return (time.perf_counter() - began) / calls * 1e3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="+", default=[16, 256, 4096])
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--blocks", type=int, default=4)
    parser.add_argument("--dtype", default="bfloat16")
    options = parser.parse_args()
    keys = iter(jax.random.split(jax.random.key(0), 4 * options.blocks + len(options.tokens)))

    def normal(*shape: int) -> jax.Array:
        return jax.random.normal(next(keys), shape, options.dtype)

    sizes = (options.width, 4 * options.width), (4 * options.width, options.width)
    blocks = [[(normal(k, n) / k**0.5, normal(n)) for k, n in sizes] for _ in range(options.blocks)]
    print(f"{jax.devices()[0].device_kind}, {options.dtype}")
    headings = "pass", "JAX ms", "gemmd ms", "speed-up", "fused ms", "speed-up"
    print(f"{'tokens':>7}", *(f"{heading:>10}" for heading in headings))
    speedups = []
    for tokens in options.tokens:
        inputs = blocks, normal(tokens, options.width)
        for name, with_gradients in (("forward", False), ("gradients", True)):
            functions = [mlp_of(block, with_gradients) for block in BLOCKS]
            jax.block_until_ready([function(*inputs) for function in functions])
            calls = 1 + int(ROUND_S * 1e3 / call_ms(functions[0], inputs, 1))
            rounds = [[call_ms(each, inputs, calls) for each in functions] for _ in range(ROUNDS)]
            theirs, *forms = zip(*rounds, strict=True)
            line = f"{tokens:7} {name:>10} {statistics.median(theirs):10.3f}"
            for ours in forms:
                speedups.append(statistics.median(map(operator.truediv, theirs, ours)))
                line += f" {statistics.median(ours):10.3f} {speedups[-1]:10.2f}"
            print(line)
    return int(min(speedups) < 1)


if __name__ == "__main__":
    sys.exit(main())
