"""Work that is timed again and again: on a GPU as a CUDA graph, and on the CPU by calling it."""

import time
from collections.abc import Callable
from typing import Any

import torch


class Replay:
    def __init__(self, work: Callable[[], Any], on_gpu: bool, warm_ups: int = 1) -> None:
        # A graph does not keep the tensors alive that it reads, but the work does.
        self.on_gpu, self._work = on_gpu, work
        for _ in range(warm_ups):
            self.result = work()
        if on_gpu:
            self._graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
            can_capture = stream != torch.cuda.default_stream()
            with torch.cuda.graph(self._graph, stream=stream if can_capture else None):
                self.result = work()

    def run(self) -> None:
        if self.on_gpu:
            self._graph.replay()
        else:
            self._work()

    def time_us(self) -> float:
        if not self.on_gpu:
            began_s = time.perf_counter()
            self.run()
            return (time.perf_counter() - began_s) * 1e6
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        # The first replay keeps the device busy while the host queues the second.
        self.run()
        start.record()
        self.run()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) * 1e3
