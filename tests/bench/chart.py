"""Draws the speed-ups that `speed --json` wrote: a dot for each row, and a bar for each suite."""

import argparse
import json
import statistics
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

TICKS = [1, 1.25, 1.5, 2, 3, 5, 8]


def draw(speedups: dict[str, list[float]], title: str) -> Figure:
    suites = sorted(speedups, key=lambda name: statistics.geometric_mean(speedups[name]))
    figure, axes = plt.subplots(figsize=(8, 1.2 + 0.3 * len(suites)), layout="constrained")
    for place, suite in enumerate(suites):
        rows = speedups[suite]
        mean = statistics.geometric_mean(rows)
        axes.barh(place, mean - 1, left=1, height=0.7, color="#9ecae9")
        axes.plot(rows, [place] * len(rows), ".", color="#1f4e79", markersize=4)
        axes.annotate(
            f"{mean:.2f}x", (1.01, place), xycoords=("axes fraction", "data"), va="center"
        )
    axes.axvline(1, color="#555555", linewidth=1)
    axes.set_xscale("log")
    axes.set_xlim(left=0.9)
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.set_yticks(range(len(suites)), suites)
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Speed-up over PyTorch's fastest way (bar: geometric mean; dot: one shape)")
    axes.set_title(title, loc="left")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="from speed --json")
    parser.add_argument("image", type=Path)
    parser.add_argument("--title", default="", help="such as the GPU's name")
    args = parser.parse_args()
    report = json.loads(args.results.read_text())
    speedups = {suite: [row["speedup"] for row in rows] for suite, rows in report.items()}
    draw(speedups, args.title).savefig(args.image, dpi=110)


if __name__ == "__main__":
    main()
