"""Whole models with and without gemmd.torch.accelerate, under torch.compile and eagerly.

On a GPU each of the four sides is a CUDA graph, replayed between events, and has its median time.
On the CPU each has its best time, since other work only ever adds to it. The sides take turns.
"difference" is the largest relative distance of gemmd's results from eager PyTorch's, and the
figure after it is that of torch.compile's.
"""

import argparse
import copy
import importlib.util
import statistics
import warnings
from collections import Counter

import torch
import transformers
from model_cases import CASES, Case, inputs_of, model_of, work_of
from replay import Replay

import gemmd.torch

WARM_UPS = 3  # They compile and tune, and show the layers that their weights are constant.
LISTED_KERNELS = 10
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def times_ms(sides: dict[str, Replay], rounds: int) -> dict[str, float]:
    rows = [{name: side.time_us() / 1e3 for name, side in sides.items()} for _ in range(rounds)]
    summary = statistics.median if all(side.on_gpu for side in sides.values()) else min
    return {name: summary([row[name] for row in rows]) for name in sides}


def print_kernels(label: str, side: Replay, count: int = LISTED_KERNELS) -> None:
    with torch.profiler.profile() as profile:
        side.time_us()
    times_us: Counter[str] = Counter()
    for event in profile.events():
        if side.on_gpu and event.device_type == torch.autograd.DeviceType.CUDA:
            times_us[event.name[:70]] += event.time_range.elapsed_us() / 2  # Of two replays.
        elif not side.on_gpu:
            times_us[event.name[:70]] += event.self_cpu_time_total
    for name, time_us in times_us.most_common(count):
        print(f"    {label:16}{time_us / 1e3:8.3f} ms  {name}")


def sides_of(case: Case, args: argparse.Namespace) -> dict[str, Replay]:
    with torch.device(args.device):
        theirs = model_of(case, DTYPES[args.dtype or case.dtype])
        inputs = inputs_of(case, theirs)
    ours = copy.deepcopy(theirs, {id(each): each for each in theirs.parameters()})
    gemmd.torch.accelerate(ours, on_miss=args.on_miss, fuse=not args.no_fuse)
    on_gpu = args.device != "cpu"
    models = {"torch.compile": torch.compile(theirs), "gemmd compiled": torch.compile(ours)}
    models |= {"PyTorch": theirs, "gemmd": ours}
    return {name: Replay(work_of(case, m, inputs), on_gpu, WARM_UPS) for name, m in models.items()}


def measure(name: str, args: argparse.Namespace) -> None:
    if CASES[name].job == "lora" and importlib.util.find_spec("peft") is None:
        print(f"{name:14}  skipped, since peft is not installed", flush=True)
        return
    torch.compiler.reset()
    sides = sides_of(CASES[name].small() if args.small else CASES[name], args)
    ms = list(times_ms(sides, args.rounds).values())
    eager = sides["PyTorch"].result.float()
    off = {name: (side.result - eager).norm() / eager.norm() for name, side in sides.items()}
    pairs = "".join(f"{peer:13.2f}{own:10.2f}{peer / own:10.3f}" for peer, own in (ms[:2], ms[2:]))
    difference = f"{max(off['gemmd'], off['gemmd compiled']):12.4f} ({off['torch.compile']:.4f})"
    print(f"{name:14}{pairs}{difference}", flush=True)
    for label in ("torch.compile", "gemmd compiled") if args.kernels else ():
        print_kernels(label, sides[label])


def parse_arguments(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds the options that every benchmark of whole models has."""
    usual_device = "cuda" if torch.cuda.is_available() else "cpu"
    switch = argparse.BooleanOptionalAction
    parser.add_argument("--device", choices=("cpu", "cuda"), default=usual_device)
    parser.add_argument("--small", action=switch, help="shrink the models (default: on the CPU)")
    parser.add_argument("--on-miss", default="tune", help="'never' times what gemmd does untuned")
    parser.add_argument("--rounds", type=int, default=21, help="how often to time each side")
    parser.add_argument("--kernels", action="store_true", help="list the longest compiled kernels")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error(f"--rounds is {args.rounds}, but it must be positive")
    if args.small is None:
        args.small = args.device == "cpu"
    return args


def set_up(args: argparse.Namespace, dtype: str) -> None:
    transformers.logging.set_verbosity_error()
    warnings.simplefilter("error", gemmd.torch.FallbackWarning)
    torch.manual_seed(0)
    device = f"CPU, {torch.get_num_threads()} threads"
    if args.device == "cuda":
        device = torch.cuda.get_device_name()
        torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    print(f"{device}, {dtype}, torch {torch.__version__}{', small models' if args.small else ''}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CASES, action="append", help="run just this case")
    parser.add_argument(
        "--dtype", choices=DTYPES, help="(default: f32 on the CPU, else the case's)"
    )
    parser.add_argument("--no-fuse", action="store_true", help="give accelerate fuse=False")
    args = parse_arguments(parser)
    args.dtype = args.dtype or ("f32" if args.device == "cpu" else None)
    set_up(args, args.dtype or "each case's own type")
    print(
        f"{'case':14}  compiled ms  gemmd ms  speed-up     eager ms  gemmd ms  speed-up  difference"
    )
    for name in args.only or CASES:
        measure(name, args)


if __name__ == "__main__":
    main()
