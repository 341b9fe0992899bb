"""Times each quantised format beside plain int4, and W8A8 beside `torch._int_mm`.

    python tests/bench/quantized.py [--device cuda] [--tokens 1,16,256] [--size 4096]

Each ratio is of medians that were taken in turns. On a GPU, the launches are replayed from a graph,
between events.
"""

import argparse
import math
import statistics
from collections.abc import Callable
from typing import Any

import torch
from replay import Replay

import gemmd

Timer = Callable[[], float]
GROUP = 128
ROUNDS = 15
# Copies of a weight take turns, so that it comes from memory and not from a cache.
CPU_COPIES = 8
GPU_COPIES_BYTES = 256 << 20
LEAST_GPU_LAUNCHES = 32


def timer(weight: Any, product: Callable[[Any], object]) -> Timer:
    """Gives the microseconds of one product."""
    is_packed = isinstance(weight, gemmd.Packed)
    on_gpu = weight.device.type != "cpu"
    count = GPU_COPIES_BYTES // weight.nbytes + 1 if on_gpu else CPU_COPIES
    copies = [weight.apply(torch.clone) if is_packed else weight.clone() for _ in range(count)]
    launches = copies * math.ceil(LEAST_GPU_LAUNCHES / count) if on_gpu else copies

    def run() -> None:
        for copy in launches:
            product(copy)

    replay = Replay(run, on_gpu)
    return lambda: replay.time_us() / len(launches)


def ways(tokens: int, size: int) -> dict[str, Timer]:
    """Each times a product of `[tokens, size]` and `[size, size]`."""
    codes = torch.randint(16, (size, size), dtype=torch.uint8).t()
    scale = torch.rand(size // GROUP, size).bfloat16()
    signed, row_scale = codes.to(torch.int8) - 8, torch.rand(1, size)
    x = torch.randn(tokens, size).bfloat16()
    zero = torch.randint(16, scale.shape)
    fp4_scale = torch.rand(size // 16, size).to(torch.float8_e4m3fn)
    blocks = torch.rand(size // GROUP, size // GROUP)

    def ours(weight: Any, a: torch.Tensor = x, quantize_a: Any = None) -> Timer:
        return timer(weight, lambda b: gemmd.matmul(a, b, quantize_a=quantize_a))

    order = torch.randperm(size) // GROUP
    found = {
        "int4": ours(gemmd.pack(codes, scale, dtype="int4")),
        "zeros": ours(gemmd.pack(codes, scale, dtype="int4", zero=zero)),
        "act-order": ours(gemmd.pack(codes, scale, dtype="int4", g_idx=order)),
        "nvfp4": ours(gemmd.pack(codes, fp4_scale, dtype="e2m1", global_scale=0.5)),
        "f16": ours(gemmd.pack(codes, scale.half(), dtype="int4"), x.half()),
        "block fp8": ours(gemmd.pack(codes, blocks, dtype="e4m3"), x, "block"),
        "w8a8": ours(gemmd.pack(signed, row_scale, dtype="int8"), x, "row"),
        "bf16": ours(codes.bfloat16()),
        "pytorch bf16": timer(codes.bfloat16(), lambda b: x @ b),
    }
    if tokens > 16 or not x.is_cuda:  # It takes no fewer on a GPU.
        a = x.to(torch.int8)
        found["_int_mm"] = timer(signed, lambda b: torch._int_mm(a, b))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--tokens", default="1,16,256")
    parser.add_argument("--size", type=int, default=4096)
    args = parser.parse_args()
    for tokens in map(int, args.tokens.split(",")):
        with torch.device(args.device):
            timers = ways(tokens, args.size)
        rounds = [{name: time_us() for name, time_us in timers.items()} for _ in range(ROUNDS)]
        us = {name: statistics.median(each[name] for each in rounds) for name in timers}
        ratios = [f"{name} {us[name] / us['int4']:.2f}" for name in us if name != "int4"]
        print(f"{tokens} tokens: int4 {us['int4']:.1f} us; times of it: {', '.join(ratios)}")
        if "_int_mm" in us:
            print(f"{tokens} tokens: w8a8 takes {us['w8a8'] / us['_int_mm']:.2f} of _int_mm's time")


if __name__ == "__main__":
    main()
