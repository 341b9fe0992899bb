"""Shows a test what gemmd launches, so that a silent fallback cannot pass for it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gemmd import _launch, _native


@contextmanager
def launched() -> Iterator[list[dict[str, Any]]]:
    """Each call is its problem, with `alpha` and `constant_b` beside it."""
    calls: list[dict[str, Any]] = []

    def note(call: Any) -> None:
        problem = json.loads(_native.problem(call, False))
        calls.append(problem | {"alpha": call[2], "constant_b": call[4]})

    _launch.observers.append(note)
    try:
        yield calls
    finally:
        _launch.observers.remove(note)
