"""Checks gemmd.matmul against float64 and times it beside PyTorch's best way, in one process.

    python tests/bench/speed [SUITE.csv ...] [--constant-b] [--on-miss never] [--json FILE]

Both sides replay a CUDA graph of back-to-back launches, turn by turn, on random data, with B
rotating through up to 32 copies to stay out of L2. The timed graph is then replayed on new data and
checked. Exits 1 if any result is wrong.
"""

import argparse
import csv
import functools
import json
import statistics
import sys
import time
from pathlib import Path

import torch
from case import Case, random_matrix
from timing import capture, median_us, read_bandwidth

SUITES = sorted((Path(__file__).parent / "suites").glob("*.csv"))


def chains_are_ordered(matmul):
    """Launches that overlap must still see each other's results, as A and as B."""

    def holds(x, step, reference):
        graph = capture(lambda i: step(x[i], x[i + 1]), len(x) - 1)
        want = x[0].normal_().float()
        graph.replay()
        for _ in x[1:]:
            want = reference(want).bfloat16().float()
        return bool((x[-1].float() - want).norm() / want.norm() < 0.02)

    def buffers(m):
        return [random_matrix(m, 4096, "bf16", False) for _ in range(9)]

    weight = random_matrix(4096, 4096, "bf16", True) / 64
    right = True
    for m in (1, 16, 256):
        mix = torch.linalg.qr(torch.randn(m, m, device="cuda")).Q.bfloat16().contiguous()
        right &= holds(
            buffers(m), lambda x, y: matmul(x, weight, out=y), lambda x: x @ weight.float()
        )
        right &= holds(
            buffers(m),
            lambda x, y, mix=mix: matmul(mix, x, out=y, constant_b=False),
            lambda x, mix=mix: mix.float() @ x,
        )
    return right


def measure(row, matmul, bandwidth):
    case = Case(row)
    peers = case.peers()
    peer_error = max(case.error(functools.partial(peer, 0)) for peer in peers)
    result = dict(row, floor_us=case.floor_us(bandwidth), peer_error=peer_error)
    graphs = [capture(peer, case.launches) for peer in peers]
    if matmul is None:
        return dict(result, peer_us=min(median_us(graphs, case.launches)))
    ours = case.ours(matmul)
    began = time.monotonic()
    first_error = case.error(functools.partial(ours, 0))
    result["first_call_s"] = time.monotonic() - began
    graph = capture(ours, case.launches)
    for rounds in (9, 45):  # A row that seems to lose is timed again, for longer.
        our_us, *peer_us = median_us([graph, *graphs], case.launches, rounds)
        if min(peer_us) / our_us >= 0.98:
            break
    error = torch.tensor([first_error, case.replay_error(ours, graph)]).max().item()
    return dict(result, us=our_us, peer_us=min(peer_us), speedup=min(peer_us) / our_us, error=error)


def summary(name, results):
    room = statistics.geometric_mean(r["peer_us"] / r["floor_us"] for r in results)
    line = f"{name:12} {len(results):3} rows  peer/floor {room:.2f}"
    if "speedup" not in results[0]:
        return f"{line}  peer over the error limit {sum(r['peer_error'] > 1 for r in results)}"
    speedups = [r["speedup"] for r in results]
    wrong = sum(not r["error"] <= 1 for r in results)
    mean = statistics.geometric_mean(speedups)
    return f"{line}  speedup {mean:.3f}  worst {min(speedups):.2f}  wrong {wrong}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suites", nargs="*", type=Path, default=SUITES, help="all by default")
    parser.add_argument("--peers-only", action="store_true", help="leave gemmd out")
    parser.add_argument(
        "--constant-b", action="store_true", help="promise gemmd that B is a fixed weight"
    )
    parser.add_argument("--on-miss", default="tune", help="'never' times what gemmd does untuned")
    parser.add_argument("--json", type=Path, help="write every row's figures here")
    args = parser.parse_args()

    matmul = None
    if not args.peers_only:
        import gemmd

        matmul = functools.partial(gemmd.matmul, constant_b=args.constant_b, on_miss=args.on_miss)
    bandwidth = read_bandwidth()
    name = torch.cuda.get_device_name()
    print(f"{name}, torch {torch.__version__}, reads {bandwidth / 1e12:.2f} TB/s")
    right = matmul is None or chains_are_ordered(matmul)
    if not right:
        print("WRONG: a chain of dependent GEMMs gave another result")
    report = {}
    for suite in args.suites:
        with suite.open() as rows:
            results = [measure(row, matmul, bandwidth) for row in csv.DictReader(rows)]
        report[suite.stem] = results
        right &= all(r.get("error", 0) <= 1 for r in results)
        print(summary(suite.stem, results), flush=True)
        if args.json:
            args.json.write_text(json.dumps(report, indent=1))
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
