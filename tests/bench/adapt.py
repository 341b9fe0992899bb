"""A busy loop on a GPU under on_miss="adapt", from an empty cache, beside PyTorch's.

The loop runs Llama 3 8B's MLP and output projection at two token counts. It first takes nearly all
of the GPU's memory, and later takes it again while a tuning is under way. PyTorch's loop takes
turns with it throughout: since its kernels never change, it shows what the tuning alone costs.
"""

import argparse
import copy
import json
import os
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from replay import Replay

import gemmd.torch

GEMMCTL = Path(gemmd.__file__).parent / "bin" / "gemmctl"
SHAPES = ((4096, 4096), (14336, 4096), (4096, 14336))
TOKENS = (8, 300)
GIB = 1 << 30
STEPS_PER_TURN = 100

Step = Callable[[], object]


def gemmctl(*arguments: str) -> Any:
    done = subprocess.run([GEMMCTL, *arguments, "--json"], check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout)


def gpu_status() -> dict[str, Any]:
    return gemmctl("status")["devices"][0]


def step_of(model: torch.nn.Module) -> Step:
    inputs = [torch.randn(m, 4096, device="cuda", dtype=torch.bfloat16) for m in TOKENS]
    return lambda: [model(x) for x in inputs]


def turn_us(step: Step) -> float:
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(STEPS_PER_TURN):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / STEPS_PER_TURN * 1e6


def take_turns(steps: list[Step], is_over: Callable[[], bool]) -> list[list[float]]:
    times_us: list[list[float]] = [[] for _ in steps]
    while not is_over():
        for step, samples in zip(steps, times_us, strict=True):
            samples.append(turn_us(step))
    return times_us


def after(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


def fill_memory(step: Step, own_free_bytes: int) -> list[torch.Tensor]:
    """Takes, at about 20 GiB a second, all but half a GiB of what was free with no worker."""
    held = []
    for _ in range((own_free_bytes - GIB // 2) // (GIB // 4)):
        held.append(torch.empty(GIB // 4, dtype=torch.uint8, device="cuda"))
        is_over = after(0.0125)
        while not is_over():
            step()
            torch.cuda.synchronize()
    return held


def check_memory(ours: Step) -> None:
    """PyTorch raises if the memory runs out."""
    own_free_bytes = torch.cuda.mem_get_info()[0]
    held = torch.empty(own_free_bytes - GIB, dtype=torch.uint8, device="cuda")
    began = time.perf_counter()
    ours()
    print(f"first step, starting the daemon: {time.perf_counter() - began:.2f} s")
    take_turns([ours], after(3))
    print(f"workers started with 1 GiB free: {gpu_status()['worker_starts']}")
    del held
    torch.cuda.empty_cache()
    own_free_bytes = torch.cuda.mem_get_info()[0]
    patience = after(20)
    take_turns(
        [ours], lambda: torch.cuda.mem_get_info()[0] < own_free_bytes - GIB // 2 or patience()
    )
    take_turns([ours], after(1))
    taken_bytes = own_free_bytes - torch.cuda.mem_get_info()[0]
    fill_memory(ours, own_free_bytes)
    torch.cuda.empty_cache()
    print(f"took all the memory while a tuning had {taken_bytes / GIB:.2f} GiB of it")


def measure(most_s: float) -> None:
    layers = [torch.nn.Linear(k, n, False, "cuda", torch.bfloat16) for n, k in SHAPES]
    model = torch.nn.Sequential(*layers)
    theirs = step_of(model)
    ours = step_of(gemmd.torch.accelerate(copy.deepcopy(model), on_miss="adapt"))
    theirs()
    check_memory(ours)

    began, patience = time.monotonic(), after(most_s)
    client = gemmd.Client(device="cuda:0")
    problems = [(m, n, k) for m in TOKENS for n, k in SHAPES]
    untuned = list(problems)

    def is_tuned() -> bool:
        untuned[:] = [sizes for sizes in untuned if client.query(*sizes).match != "exact"]
        return not untuned or patience()

    ours_us, theirs_us = take_turns([ours, theirs], is_tuned)
    print(f"tuning took {time.monotonic() - began:.0f} s, and left {untuned}")
    take_turns([ours, theirs], after(1.5))
    ours_quiet_us, quiet_us = map(statistics.mean, take_turns([ours, theirs], after(3)))
    print(f"PyTorch's step with no tuning: {quiet_us:.1f} us; times over that:")
    print(f"  PyTorch's while tuning   {statistics.mean(theirs_us) / quiet_us:.3f}")
    print(f"  adapt's while tuning     {statistics.mean(ours_us) / quiet_us:.3f}")
    worst_us = max(statistics.mean(ours_us[i : i + 25]) for i in range(0, len(ours_us) - 24))
    print(f"    in its worst 25 turns  {worst_us / quiet_us:.3f}")
    print(f"  adapt's at the end       {ours_quiet_us / quiet_us:.3f}")

    adapted = Replay(ours, on_gpu=True).run
    gemmctl("cache", "prune", "--all")
    gemmctl("tune", *("x".join(map(str, sizes)) for sizes in problems))
    pretuned = Replay(step_of(gemmd.torch.accelerate(copy.deepcopy(model))), on_gpu=True).run
    adapted_us, pretuned_us = map(statistics.median, take_turns([adapted, pretuned], after(2)))
    print(f"adapted over pre-tuned, as graphs: {adapted_us / pretuned_us:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--most-seconds", type=float, default=300, help="to wait for the tunings")
    parser.add_argument("--log", action="store_true", help="print the daemon's log at the end")
    args = parser.parse_args()
    warnings.simplefilter("error", gemmd.torch.FallbackWarning)
    with tempfile.TemporaryDirectory(prefix="gemmd-") as folder, torch.no_grad():
        os.environ["GEMMD_ADDRESS"] = f"unix:{folder}/socket"
        os.environ["GEMMD_CACHE"] = f"{folder}/cache.db"
        try:
            measure(args.most_seconds)
        finally:
            if args.log:
                print(Path(folder, "socket.log").read_text())
            gemmctl("stop")


if __name__ == "__main__":
    main()
