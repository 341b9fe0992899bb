"""Times `gemmd.experts` beside PyTorch's grouped layer, and compares the memory that they take.

    python tests/bench/experts.py [--device cpu] [--layer 128x8x2048x768] [--tokens 1,64]

A layer is EXPERTSxTOP_KxHIDDENxINNER. The sides take turns on uneven routings that change from call
to call; on a GPU each replays a CUDA graph. Exits 1 if a result is wrong.
"""

import argparse
import statistics
import sys

import torch
from replay import Replay
from torch.nn.functional import silu

import gemmd

ROUTINGS = 4
ROUNDS = 9
LAYERS = ["128x8x2048x768", "8x2x4096x7168", "256x8x7168x256"]


class Layer:
    def __init__(self, sizes, tokens, dtype):
        count, self.top_k, hidden, inner = map(int, sizes.split("x"))
        self.first = torch.empty(count, 2 * inner, hidden, dtype=dtype).normal_(0, hidden**-0.5).mT
        self.down = torch.empty(count, hidden, inner, dtype=dtype).normal_(0, inner**-0.5).mT
        self.x = torch.randn(tokens, hidden, dtype=dtype)
        logits = torch.randn(ROUTINGS, tokens, count) + 0.3 * torch.randn(ROUTINGS, 1, count)
        top, self.ids = logits.topk(self.top_k)
        self.weights, self.edges = top.softmax(-1), torch.arange(count)

    def ours(self, i):
        gate, up = self.first.chunk(2, -1)
        return gemmd.experts(self.x, gate, up, self.down, self.ids[i], self.weights[i])

    def pytorchs(self, i):
        experts, order = self.ids[i].flatten().sort()
        ends = torch.searchsorted(experts, self.edges, right=True, out_int32=True)
        gate, up = torch._grouped_mm(self.x[order // self.top_k], self.first, ends).chunk(2, -1)
        rows = torch._grouped_mm(silu(gate) * up, self.down, ends)
        rows = torch.empty_like(rows).index_copy_(0, order, rows).unflatten(0, self.ids[i].shape)
        return (rows * self.weights[i, ..., None].to(rows.dtype)).sum(1)

    def error(self):
        exact = torch.zeros(self.x.shape)
        for expert in self.ids[0].unique().tolist():
            tokens, choices = (self.ids[0] == expert).nonzero(as_tuple=True)
            gate, up = (self.x[tokens].float() @ self.first[expert].float()).chunk(2, -1)
            rows = (silu(gate) * up) @ self.down[expert].float()
            exact[tokens] += rows * self.weights[0, tokens, choices, None]
        return ((self.ours(0) - exact).norm() / exact.norm()).item()


def replay_of(side, on_gpu):
    def run():
        for routing in range(ROUTINGS):
            side(routing)

    return Replay(run, on_gpu)


def peak_bytes(side):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    side(0)
    return torch.cuda.max_memory_allocated() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--layer", action="append")
    parser.add_argument("--tokens", default="1,8,64,512,4096")
    parser.add_argument("--dtype", default="bfloat16")
    args = parser.parse_args()
    torch.set_default_device(args.device)
    on_gpu, dtype, worst = args.device != "cpu", getattr(torch, args.dtype), 0.0
    for sizes in args.layer or LAYERS:
        for tokens in map(int, args.tokens.split(",")):
            layer = Layer(sizes, tokens, dtype)
            replays = [replay_of(side, on_gpu) for side in (layer.ours, layer.pytorchs)]
            rounds = [[replay.time_us() / ROUTINGS for replay in replays] for _ in range(ROUNDS)]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            error = layer.error()
            worst = worst if error <= worst else error
            line = f"{sizes} at {tokens:5}: {ours:9.0f} us, gain {theirs / ours:.2f}"
            if on_gpu:
                line += f", memory {peak_bytes(layer.ours) / peak_bytes(layer.pytorchs):.2f}"
            print(f"{line}, error {error:.1e}", flush=True)
    # Two roundings, of the values between the products and of the result, and the sums' own error.
    return 0 if worst <= torch.finfo(dtype).eps / 2 + 6e-6 else 1


if __name__ == "__main__":
    sys.exit(main())
