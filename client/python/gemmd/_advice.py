"""Writes the command that would have tuned, ahead of time, what a program waited for."""

import json
import shlex
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from gemmd import _programs

# A layer that stalled at this many token counts is written once, in a loop.
_LOOP_COUNTS = 3


class Wait(NamedTuple):
    """One fetch of a plan that held the program up."""

    seconds: float
    tuned: bool  # Whether it waited for a tuning.
    missed: bool  # Whether its problem was untuned before.
    device: str
    problem: str  # As gemmd prints it.
    fields: dict[str, Any]  # The same problem, as `gemmctl --json` has it.
    folder: str | None  # The one that the layer's model was loaded from.


def _token_axis(wait: Wait) -> str:
    """A weight's gradient sums over the tokens."""
    return "k" if wait.fields["layout"] == "NT" else "m"


def _problems_named_by(arguments: list[str]) -> list[dict[str, Any]]:
    """What `gemmctl tune` would take these arguments to stand for, if it can read them."""
    command = [_programs.path_of("gemmctl"), "shapes", *arguments, "--fuse", "--json"]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return []
    problems: list[dict[str, Any]] = json.loads(done.stdout)
    return problems


def _is_among(wait: Wait, problems: list[dict[str, Any]]) -> bool:
    """On the CPU, a tuning serves any alignment."""
    ignored = ("_alignment",) if wait.device == "cpu" else ()
    wanted = {name: value for name, value in wait.fields.items() if not name.endswith(ignored)}
    return any(wanted.items() <= problem.items() for problem in problems)


def _for_model(folder: str, waits: list[Wait]) -> tuple[list[str], list[Wait]]:
    """The fewest arguments that cover the most of these waits, and the waits that are left.

    A program may have added layers to the model, such as adapters, that its folder does not show.
    """
    first = waits[0].fields
    tokens = max(wait.fields[_token_axis(wait)] for wait in waits)
    needed = [folder, "--max-tokens", str(tokens), *(["--fast-math"] if first["fast_math"] else [])]
    dtype = ["--dtype", first["a_dtype"]]
    best: tuple[list[str], list[Wait]] = [], waits
    for flags in ([], dtype, ["--train"], [*dtype, "--train"]):
        problems = _problems_named_by(needed + flags)
        left = [wait for wait in waits if not _is_among(wait, problems)]
        if len(left) < len(best[1]):
            best = needed + flags, left
        if not left:
            break
    return best


def _tune(words: Iterable[str], device: str) -> str:
    """The words are quoted already."""
    return " ".join(["gemmctl", "tune", *words, "--device", shlex.quote(device)])


def _with_token_variable(wait: Wait) -> tuple[str, int]:
    """Its problem as a word for a shell, with the variable `t` for the token count; and that."""
    sizes, _, rest = wait.problem.partition(" ")
    axes = dict(zip("mnk", sizes.split("x"), strict=True))
    tokens, axes[_token_axis(wait)] = int(axes[_token_axis(wait)]), "${t}"
    # gemmd prints a problem in words of its own, none of which means anything to a shell.
    return f'"{"x".join(axes.values())} {rest}"', tokens


def _commands_by_shape(waits: list[Wait], device: str) -> list[str]:
    """Layers that stalled at the same token counts share a loop."""
    layers: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for wait in waits:
        layer, tokens = _with_token_variable(wait)
        layers[layer][tokens] = wait.problem
    loops: defaultdict[str, list[str]] = defaultdict(list)
    others: list[str] = []
    for layer, problems in layers.items():
        if len(problems) >= _LOOP_COUNTS:
            loops[" ".join(map(str, sorted(problems)))].append(layer)
        else:
            others += map(shlex.quote, problems.values())
    commands = [f"for t in {ts}; do {_tune(words, device)}; done" for ts, words in loops.items()]
    return [*commands, _tune(others, device)] if others else commands


def command_for(waits: list[Wait]) -> str:
    """One line for a shell. Each device, and each model in each type, has a command in it."""
    groups: defaultdict[tuple[Any, ...], list[Wait]] = defaultdict(list)
    for wait in waits:
        groups[wait.device, wait.folder, wait.fields["a_dtype"], wait.fields["fast_math"]] += [wait]
    commands: list[str] = []
    others: defaultdict[str, list[Wait]] = defaultdict(list)
    for (device, folder, *_), group in groups.items():
        arguments, left = ([], group) if folder is None else _for_model(folder, group)
        if arguments:
            commands.append(_tune(map(shlex.quote, arguments), device))
        others[device] += left
    for device, left in others.items():
        commands += _commands_by_shape(left, device)
    return " && ".join(commands)
