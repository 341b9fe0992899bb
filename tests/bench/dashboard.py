"""Times the dashboard's routes on a large cache, beside gemmctl's search of the same rows.

usage: PYTHONPATH=build/python:tests/python python tests/bench/dashboard.py [ROWS]
"""

import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from daemons import Daemon
from web import GPU_ID, Web, exported_row, write_export


def time_ms(call: Callable[[], object], times: int) -> float:
    samples = []
    for _ in range(times):
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) * 1e3


def resident_mib(daemon: Daemon) -> float:
    status = Path(f"/proc/{daemon.pid()}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


def main(count: int) -> None:
    rows = (exported_row(1 + at % 100, 8 + at // 100, 1.0 + at % 977) for at in range(count))
    with tempfile.TemporaryDirectory() as folder, Daemon() as daemon:
        daemon.start("--import", write_export(Path(folder, "rows"), rows))
        web = Web.of(daemon)
        scan_ms = time_ms(partial(daemon.gemmctl, "cache", "list", "--search", "x77x"), 3)
        print(f"{count} rows; gemmctl cache list --search takes {scan_ms:.0f} ms")
        before_mib = resident_mib(daemon)
        first_ms = time_ms(partial(web.api, "rows"), 1)
        print(f"the first request takes {first_ms:.0f} ms", end=", ")
        print(f"and {resident_mib(daemon) - before_mib:.0f} MiB")
        for name, call in {
            "search": partial(web.api, "rows", search="x77x"),
            "middle page by gain": partial(web.api, "rows", sort="gain", offset=count // 2),
            "summary": partial(web.api, "summary"),
            "roofline": partial(web.api, "roofline", device=GPU_ID),
            "problem": partial(web.api, "problem", device=GPU_ID, problem="m:1,n:8,k:1000"),
            "metrics": web.metrics,
        }.items():
            route_ms = time_ms(call, 9)
            print(f"{name:20} {route_ms:6.1f} ms  {route_ms / scan_ms:.3f} of gemmctl's search")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
