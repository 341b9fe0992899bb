"""Whole bf16 models with random weights on a GPU, with and without gemmd.torch.accelerate.

GPT-2 runs eagerly, and its device time is the time in which the profiler saw any kernel running.
The Llama step is a replayed CUDA graph between two events. The two sides take turns, and
"difference" is the relative distance between their logits.
"""

import argparse
import statistics
import time
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
import transformers

import gemmd.torch

SEQUENCES = 8
GPT2_TOKENS = 1024
LLAMA_CONTEXT_TOKENS = 128
LLAMA_3_8B = transformers.LlamaConfig(
    vocab_size=128256,
    hidden_size=4096,
    intermediate_size=14336,
    num_hidden_layers=32,
    num_attention_heads=32,
    num_key_value_heads=8,
)


def random_model(config: Any) -> Any:
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def kernels_of(work: Callable[[], object]) -> list[Any]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
        torch.cuda.synchronize()
    return [e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]


class Eager:
    """One side of a comparison. `work` returns logits, and `switch` sets the model to this side."""

    rounds = 5

    def __init__(self, work: Callable[[], torch.Tensor], switch: Callable[[], object]) -> None:
        self._work, self._switch = work, switch
        self.logits = self.run()

    def run(self) -> torch.Tensor:
        self._switch()
        return self._work()

    def device_ms(self) -> float:
        """Kernels that overlap, as dependent launches do, count once."""
        busy_us = reached_us = 0.0
        for start, end in sorted(
            (k.time_range.start, k.time_range.end) for k in kernels_of(self.run)
        ):
            busy_us += max(0.0, end - max(start, reached_us))
            reached_us = max(reached_us, end)
        return busy_us / 1e3


class Captured:
    """`prepare` returns the work to capture, and whatever memory that reads."""

    rounds = 31

    def __init__(
        self, prepare: Callable[[], tuple[Any, object]], switch: Callable[[], object]
    ) -> None:
        self._graph = torch.cuda.CUDAGraph()
        switch()
        prepare()[0]()
        work, self._inputs = prepare()
        with torch.cuda.graph(self._graph):
            self.logits = work()
        self.run()

    def run(self) -> None:
        self._graph.replay()

    def device_ms(self) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        # The first replay keeps the device busy while the host queues the second.
        self.run()
        start.record()
        self.run()
        end.record()
        end.synchronize()
        return start.elapsed_time(end)


def gpt2_forward() -> tuple[Any, Any, Any]:
    model = random_model(transformers.GPT2Config())
    tokens = torch.randint(model.config.vocab_size, (SEQUENCES, GPT2_TOKENS))
    return model, Eager, torch.no_grad()(lambda: model(tokens, use_cache=False).logits)


def gpt2_training() -> tuple[Any, Any, Any]:
    model = random_model(transformers.GPT2Config()).train()
    tokens = torch.randint(model.config.vocab_size, (SEQUENCES, GPT2_TOKENS))

    def work() -> torch.Tensor:
        torch.manual_seed(0)  # For the same dropout on both sides.
        model.zero_grad()
        result = model(tokens, labels=tokens, use_cache=False)
        result.loss.backward()
        return result.logits.detach()

    return model, Eager, work


def llama_step() -> tuple[Any, Any, Any]:
    config, model = LLAMA_3_8B, random_model(LLAMA_3_8B)
    past = (SEQUENCES, config.num_key_value_heads, LLAMA_CONTEXT_TOKENS, config.head_dim)
    keys, values = torch.randn(2, *past, dtype=torch.bfloat16)
    inputs = {
        "input_ids": torch.randint(config.vocab_size, (SEQUENCES, 1)),
        "position_ids": torch.full((SEQUENCES, 1), LLAMA_CONTEXT_TOKENS),
        "attention_mask": torch.ones(SEQUENCES, 1, 1, LLAMA_CONTEXT_TOKENS + 1, dtype=torch.bool),
    }

    def prepare() -> tuple[Any, object]:
        cache = transformers.DynamicCache()
        held = [cache.update(keys, values, layer) for layer in range(config.num_hidden_layers)]
        return torch.no_grad()(lambda: model(**inputs, past_key_values=cache).logits), held

    return model, Captured, prepare


# Each makes a model, the class that runs it, and that class's argument; then the speed-up to reach.
CASES = {
    "gpt2-forward": (gpt2_forward, 1.45),
    "gpt2-training": (gpt2_training, 1.25),
    "llama-step": (llama_step, 1.06),
}


def print_kernels(label: str, side: Any) -> None:
    times_us: Counter[str] = Counter()
    for kernel in kernels_of(side.run):
        times_us[kernel.name[:70]] += kernel.time_range.elapsed_us()
    for name, time_us in times_us.most_common(8):
        print(f"    {label:8}{time_us / 1e3:8.2f} ms  {name}")


def measure(name: str, on_miss: str, with_kernels: bool) -> None:
    make, target = CASES[name]
    with torch.device("cuda"):
        model, kind, work = make()

    theirs = kind(work, lambda: gemmd.torch.restore(model))
    began = time.monotonic()
    ours = kind(work, lambda: gemmd.torch.accelerate(model, on_miss=on_miss))
    first_s = time.monotonic() - began
    samples = [(theirs.device_ms(), ours.device_ms()) for _ in range(kind.rounds)]
    their_ms, our_ms = (statistics.median(column) for column in zip(*samples, strict=True))
    difference = (ours.logits - theirs.logits).float().norm() / theirs.logits.float().norm()
    figures = f"{their_ms:11.2f}{our_ms:10.2f}{their_ms / our_ms:10.3f}{target:8.2f}"
    print(f"{name:14}{figures}{difference:12.4f}{first_s:13.1f}", flush=True)
    if with_kernels:
        print_kernels("PyTorch", theirs)
        print_kernels("gemmd", ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CASES, action="append", help="run just this case")
    parser.add_argument("--on-miss", default="tune", help="'never' times what gemmd does untuned")
    parser.add_argument("--kernels", action="store_true", help="list each side's longest kernels")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this benchmark needs a GPU")
    warnings.simplefilter("error", gemmd.torch.FallbackWarning)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print(f"{'case':14} PyTorch ms  gemmd ms  speed-up  target  difference  first run s")
    for name in args.only or CASES:
        measure(name, args.on_miss, args.kernels)


if __name__ == "__main__":
    main()
