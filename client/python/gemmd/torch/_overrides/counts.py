"""Counts the calls that gemmd takes and passes on, and leaves them for `gemmctl run` to sum."""

import atexit
import contextlib
import multiprocessing.util
import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

_ROUTE = "pytorch"


@dataclass(slots=True, eq=False)
class Tally:
    calls: int = 0


class Calls(NamedTuple):
    """The products that gemmd has run under `enable`, and the others by their reason."""

    taken: int
    passed_on: dict[str, int]


_taken = Tally()
_passed_on: dict[str, Tally] = {}
_sources: list[tuple[Callable[[], int], Tally]] = []


def count_launch(call: object) -> None:
    _taken.calls += 1


def count_launches_from(take_count: Callable[[], int]) -> None:
    """As `count_from`, for calls that are launched outside Python."""
    count_from(take_count, _taken)


def tally_of(reason: object) -> Tally:
    """That of the calls which are passed on for this reason."""
    # One line, and one reason wherever the operands lie.
    text = re.sub(r" at 0x[0-9a-f]+", "", " ".join(str(reason).split()))
    return _passed_on.setdefault(text, Tally())


def count_from(take_count: Callable[[], int], tally: Tally) -> None:
    """For calls that are passed on outside Python. `take_count` gives those since its last call."""
    _sources.append((take_count, tally))


def _collect() -> None:
    for take_count, tally in _sources:
        count = take_count()
        tally.calls += count


def calls() -> Calls:
    """What has become of this process's products while `enable` was in force."""
    _collect()
    tallies = list(_passed_on.items())
    return Calls(_taken.calls, {reason: tally.calls for reason, tally in tallies if tally.calls})


def _reset() -> None:
    _collect()
    for tally in (_taken, *_passed_on.values()):
        tally.calls = 0


def _write_file(folder: str, counted: Calls) -> None:
    descriptor, _ = tempfile.mkstemp(prefix=f"{_ROUTE}-", dir=folder)
    with open(descriptor, "w", encoding="utf-8") as file:
        for reason, count in {"": counted.taken, **counted.passed_on}.items():
            file.write(f"{_ROUTE}\t{count}\t{reason}\n")


def _print(counted: Calls) -> None:
    total = counted.taken + sum(counted.passed_on.values())
    lines = [f"gemmd took {counted.taken} of {total} calls in process {os.getpid()}"]
    lines += (f"{n:12}  {reason}" for reason, n in Counter(counted.passed_on).most_common(10))
    os.write(2, "\n".join([*lines, ""]).encode())


@atexit.register
def _hand_over() -> None:
    counted, folder = calls(), os.environ.get("GEMMD_RUN_COUNTS")
    _reset()
    if not any(counted):
        return
    # The folder has gone if this process has outlived `gemmctl run`.
    with contextlib.suppress(OSError):
        if folder:
            _write_file(folder, counted)
        elif folder is None and os.environ.get("GEMMD_RUN", "0") not in ("", "0"):
            _print(counted)


def _hand_over_as_worker_ends(anchor: object = None) -> None:
    """A process that multiprocessing forks runs these finalizers, and may skip `atexit`."""
    multiprocessing.util.Finalize(None, _hand_over, exitpriority=0)


_hand_over_as_worker_ends()
multiprocessing.util.register_after_fork(_hand_over, _hand_over_as_worker_ends)
os.register_at_fork(after_in_child=_reset)
