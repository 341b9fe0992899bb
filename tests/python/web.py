"""A daemon's HTTP side, and exported caches for it to start from."""

import json
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from daemons import PATIENCE_S, Daemon

# Markup and a spreadsheet's formula, where an export may hold any text.
ODD_TEXT = '=1+1,"<b id=bold>x</b>"'
GPU = {"arch": "sm_90", "model": "Test GPU", "compute_units": 132}
GPU_ID = "sm_90/132/Test GPU"


def exported_row(m: int, n: int, time_us: float, device: dict = GPU, **more: Any) -> dict:
    """An M x N x 1000 problem, for which the vendor takes 12 us."""
    winner = {"kernel": "ours", "config": {"tile": n}, "time_us": time_us, "fingerprint": "1"}
    return {
        "device": device,
        "problem": {"m": m, "n": n, "k": 1000},
        "tuned_at_s": 1_700_000_000,
        "winner": winner | {"spread_us": 0.0},
        "vendor_time_us": 12.0,
        "partial": False,
        "contended": False,
        "searches": [{"only_family": "", "exhaustive": False, "cut_at_s": 0.0}],
        "candidates": [winner | {"verdict": "timed", "reason": ""}],
    } | more


def sample_rows() -> Iterator[dict]:
    """60 rows of one GPU, whose time is M us, and a rejected one of a device with an odd name."""
    for n in (64, 128):
        for m in range(1, 31):
            yield exported_row(m, n, float(m), partial=m == 7)
    row = exported_row(1, 8, 3.0, GPU | {"model": ODD_TEXT})
    fault = row["candidates"][0] | {"verdict": "wrong", "time_us": None, "reason": ODD_TEXT}
    yield row | {"faults": [fault]}


def write_export(path: Path, rows: Iterable[dict]) -> Path:
    lines = [{"format": "gemmd-cache", "version": 1}, *rows, {"end": "gemmd-cache"}]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def wait_until(condition: Callable[[], object], patience_s: float = PATIENCE_S) -> None:
    deadline = time.monotonic() + patience_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Web:
    def __init__(self, url: str) -> None:
        self.url = url
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    @classmethod
    def of(cls, daemon: Daemon) -> "Web":
        return cls(daemon.gemmctl("dashboard")["url"])

    def fetch(self, path: str, **request: Any) -> tuple[int, str]:
        try:
            reply = self._opener.open(urllib.request.Request(self.url + path, **request))
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            return reply.status, reply.read().decode()

    def api(self, route: str, **parameters: object) -> Any:
        status, body = self.fetch(f"api/{route}?{urllib.parse.urlencode(parameters)}")
        assert status == 200, body
        return json.loads(body)

    def metrics(self) -> dict[str, float]:
        lines = self.fetch("metrics")[1].splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {series: float(value) for series, value in samples}
