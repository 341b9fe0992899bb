"""What one eager inference call of a layer costs the host, accelerated and as nn.Linear.

The layers are small, so that the device keeps up, and the two take turns. On the CPU the time
includes the product itself. The target is a ratio of at most 1.15.
"""

import argparse
import copy
import statistics
import time
import warnings

import torch

import gemmd.torch

CALLS = 40
ROUNDS = 301


def call_us(layer: torch.nn.Module, x: torch.Tensor) -> float:
    if x.is_cuda:
        torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(CALLS):
        layer(x)
    return (time.perf_counter() - began) / CALLS * 1e6


def compare(layers: tuple[torch.nn.Module, ...], x: torch.Tensor) -> tuple[float, float]:
    samples: tuple[list[float], ...] = ([], [])
    for turn in range(ROUNDS + 1):
        for which in (0, 1) if turn % 2 else (1, 0):
            samples[which].append(call_us(layers[which], x))
    return statistics.median(samples[0][1:]), statistics.median(samples[1][1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--on-miss", default="tune")
    args = parser.parse_args()
    warnings.simplefilter("error", gemmd.torch.FallbackWarning)
    width, dtype = (16, torch.float32) if args.device == "cpu" else (768, torch.bfloat16)

    print(f"{gemmd.Client(device=args.device).device()['model']}, torch {torch.__version__}")
    print(f"{'input':16}{'bias':7}{'mode':16}{'nn.Linear us':>13}{'gemmd us':>10}{'ratio':>7}")
    for shape in ((8, width), (8, 1, width)):
        for bias in (True, False):
            layer = torch.nn.Linear(width, width, bias, device=args.device, dtype=dtype)
            layers = (layer, gemmd.torch.accelerate(copy.deepcopy(layer), on_miss=args.on_miss))
            x = torch.randn(shape, device=args.device, dtype=dtype)
            for mode in (torch.no_grad, torch.inference_mode):
                with mode():
                    theirs, ours = compare(layers, x)
                label = f"{list(shape)!s:16}{bias!s:7}{mode.__name__:16}"
                print(f"{label}{theirs:13.2f}{ours:10.2f}{ours / theirs:7.2f}")


if __name__ == "__main__":
    main()
