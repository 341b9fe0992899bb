"""Times CUDA graphs of back-to-back launches, turn by turn."""

import statistics

import torch
import triton
import triton.language as tl


@triton.jit
def read_kernel(src, dst, BLOCK: tl.constexpr):
    block = tl.program_id(0)
    tl.store(dst + block, tl.sum(tl.load(src + block * BLOCK + tl.arange(0, BLOCK))))


def capture(way, launches):
    way(0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for i in range(launches):
            way(i)
    return graph


def median_us(graphs, launches, rounds=9):
    times = [[] for _ in graphs]
    for turn in range(rounds + 1):
        for which in range(len(graphs))[:: 1 if turn % 2 else -1]:
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            graphs[which].replay()
            end.record()
            end.synchronize()
            times[which].append(start.elapsed_time(end) * 1e3 / launches)
    return [statistics.median(samples[1:]) for samples in times]


def read_bandwidth():
    src = torch.randn(1 << 29, device="cuda")
    dst = torch.empty(src.numel() // 8192, device="cuda")
    (us,) = median_us(
        [capture(lambda _: read_kernel[(dst.numel(),)](src, dst, 8192, num_warps=8), 4)], 4
    )
    return src.nbytes / us * 1e6
