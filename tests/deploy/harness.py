"""The built programs, and ways to run them beside real servers."""

import json
import os
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
BUILD = ROOT / "build"
PATIENCE_S = 300

Word = str | Path
Value = TypeVar("Value")


def environment() -> dict[str, str]:
    return os.environ | {"PATH": f"{BUILD}:{DEPLOY}:{os.environ['PATH']}"}


def attempt(*command: Word, **options: Any) -> subprocess.CompletedProcess[str]:
    defaults = {"env": environment(), "timeout": PATIENCE_S, "capture_output": True, "text": True}
    return subprocess.run(command, check=False, **defaults | options)


def run(*command: Word, **options: Any) -> str:
    done = attempt(*command, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    return done.stdout


def wait_for(what: str, probe: Callable[[], Value | None]) -> Value:
    deadline = time.monotonic() + PATIENCE_S
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def fetch(url: str) -> str | None:
    """The body, or None if there is no answer or an error status."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, timeout=PATIENCE_S) as reply:
            return reply.read().decode()
    except OSError:
        return None


@contextmanager
def running(log: Path, *command: Word) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("ab") as output:
        process = subprocess.Popen(command, env=environment(), stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextmanager
def daemon(*flags: Word) -> Iterator[str]:
    """Yields the address of a daemon with an empty cache."""
    with tempfile.TemporaryDirectory(prefix="gemmd-") as name:
        folder = Path(name)
        address = f"unix:{folder}/socket"
        place = ["--listen", address, "--cache", folder / "cache.db", "--device", "cpu"]
        with running(folder / "log", "gemmd", *place, *flags) as process:
            wait_for("gemmd", lambda: (folder / "socket").exists() or process.poll() is not None)
            assert process.poll() is None, (folder / "log").read_text()
            yield address


def gemmctl(address: str, *arguments: Word) -> Any:
    return json.loads(run("gemmctl", "--address", address, "--json", *arguments))


def exported_shapes(export: Path) -> list[str]:
    rows = [json.loads(line) for line in export.read_text().splitlines()]
    return sorted("{m}x{n}x{k}".format(**row["problem"]) for row in rows if "winner" in row)


def assert_complete(export: Path, shapes: list[str]) -> None:
    """Each shape is there once, and a new daemon has nothing left to tune."""
    assert exported_shapes(export) == sorted(shapes)
    with daemon() as address:
        assert gemmctl(address, "cache", "import", export)["added"] == len(shapes)
        results = gemmctl(address, "tune", *shapes, "--problem-budget", "0.001")
        assert [result["cached"] for result in results] == [True] * len(shapes)
