"""What `gemmd.torch.enable` costs and gains a program that knows nothing of it.

Each figure is taken with and without gemmd in turns, in one process. The targets are at most 3 us
added to a call that is passed on, and at most 1.05 times as long for GPT-2's eager generation,
which on a GPU is bound by the host. On an H100, its eager training step is to be 1.25 times faster.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable

import torch
import transformers

import gemmd.torch

CALLS = 40


def compare(
    work: Callable[[], object], rounds: int, args: argparse.Namespace
) -> tuple[float, float, int]:
    """The median seconds without gemmd and with it, and the calls that it takes in one run."""
    samples: tuple[list[float], ...] = ([], [])
    for turn in range(rounds):
        for which in (0, 1) if turn % 2 else (1, 0):
            gemmd.torch.enable(on_miss=args.on_miss) if which else gemmd.torch.disable()
            work()  # Finds the routes again.
            before = gemmd.torch.calls().taken
            wait_for(args.device)
            began = time.perf_counter()
            work()
            wait_for(args.device)
            samples[which].append(time.perf_counter() - began)
            if which:
                taken = gemmd.torch.calls().taken - before
    gemmd.torch.disable()
    return statistics.median(samples[0]), statistics.median(samples[1]), taken


def wait_for(device: str) -> None:
    if device != "cpu":
        torch.cuda.synchronize(device)


def time_calls(args: argparse.Namespace) -> None:
    wide = torch.ones(8, 8, dtype=torch.float64, device=args.device)
    narrow = wide.float()
    columns = torch.empty_like(narrow).t()
    cases = {
        "mm in f64, passed on": lambda: torch.mm(wide, wide),
        "addmm in f64, passed on": lambda: torch.addmm(wide, wide, wide),
        "mm into columns, passed on": lambda: torch.mm(narrow, narrow, out=columns),
        "mm, taken": lambda: torch.mm(narrow, narrow),
    }
    print(f"{'call':30}{'PyTorch us':>11}{'gemmd us':>10}{'added us':>10}")
    for name, call in cases.items():
        theirs, ours, taken = compare(lambda call=call: [call() for _ in range(CALLS)], 301, args)
        assert taken == (CALLS if "taken" in name else 0)
        theirs, ours = theirs / CALLS * 1e6, ours / CALLS * 1e6
        print(f"{name:30}{theirs:11.2f}{ours:10.2f}{ours - theirs:10.2f}")


def time_gpt2(args: argparse.Namespace) -> None:
    on_cpu = args.device == "cpu"
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config())
    model.to(args.device, torch.float32 if on_cpu else torch.bfloat16)
    prompt = torch.arange(16, device=args.device)[None]
    batch = torch.randint(50257, (1, 64) if on_cpu else (8, 1024), device=args.device)
    tokens = {"min_new_tokens": args.tokens, "max_new_tokens": args.tokens}

    def step() -> None:
        model.zero_grad()
        model(batch, labels=batch).loss.backward()

    cases = {
        "generation": lambda: model.generate(prompt, do_sample=False, pad_token_id=0, **tokens),
        "training": step,
    }
    print(f"\n{'GPT-2':30}{'PyTorch ms':>11}{'gemmd ms':>10}{'ratio':>10}{'taken':>7}")
    for name in args.gpt2:
        model.train(name == "training")
        theirs, ours, taken = compare(cases[name], args.rounds, args)
        print(f"{name:30}{theirs * 1e3:11.1f}{ours * 1e3:10.1f}{ours / theirs:10.2f}{taken:7}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--on-miss", default="tune")
    parser.add_argument("--gpt2", nargs="*", default=["generation", "training"])
    parser.add_argument("--tokens", type=int, default=32, help="to generate")
    parser.add_argument("--rounds", type=int, default=9, help="for GPT-2")
    args = parser.parse_args()
    if os.environ.get("GEMMD_RUN"):
        parser.error("it turns gemmd on and off by itself; run it without gemmctl run")
    print(f"{gemmd.Client(device=args.device).device()['model']}, torch {torch.__version__}")
    time_calls(args)
    if args.gpt2:
        time_gpt2(args)


if __name__ == "__main__":
    main()
