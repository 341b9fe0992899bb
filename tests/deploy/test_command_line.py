"""--help stands in for man pages, and shell completion must agree with the programs."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import DEPLOY, ROOT, attempt, run

Command = tuple[str, ...]

FLAG = r"(?<![\w-])--[a-z][a-z0-9-]*"
COMPLETE = """
source "$0"
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
_gemmd
printf '%s\\n' "${COMPREPLY[@]}"
"""


@functools.cache
def help_text(command: Command) -> str:
    return run(*command, "--help")


def subcommands(command: Command) -> set[str]:
    section = help_text(command).partition("Subcommands:\n")[2].partition("\n\n")[0]
    return set(re.findall(r"^  (\w+)", section, re.MULTILINE))


def flags(command: Command) -> set[str]:
    lists = re.findall(r"^  (--?[a-z]\S*)", help_text(command), re.MULTILINE)
    return {name.removesuffix("{false}") for names in lists for name in names.split(",")}


def commands(command: Command) -> Iterator[Command]:
    yield command
    for name in sorted(subcommands(command)):
        yield from commands((*command, name))


def all_commands() -> list[Command]:
    return [*commands(("gemmd",)), *commands(("gemmctl",))]


def completions(*words: str) -> set[str]:
    return set(run("bash", "-c", COMPLETE, DEPLOY / "completion/gemmd.bash", *words).split())


def test_help_describes_every_command_argument_and_flag() -> None:
    assert ("gemmctl", "cache", "pin") in all_commands()
    for command in all_commands():
        summary, usage, *_ = help_text(command).splitlines()
        assert " " in summary
        assert usage.startswith(f"Usage: {' '.join(command)} ")
        # A description starts in column 30, on the next line if the name is too long.
        lists = re.split(r"^(?:Examples:|An INPUT)", help_text(command), flags=re.M)[0]
        entries = re.findall(r"^  \S.*(?:\n {30}.*)?", lists, re.M)
        assert entries
        described = r".{29} \S.*|.*\n {30}\S.*"
        assert [entry for entry in entries if not re.fullmatch(described, entry)] == []


@pytest.mark.parametrize("program", ["gemmd", "gemmctl"])
def test_help_has_the_other_sections_of_a_man_page(program: str) -> None:
    for topic in ("Examples:", "GEMMD_ADDRESS", "GEMMD_CACHE", "Exit status:", "--version"):
        assert topic in help_text((program,))


def test_help_has_every_flag_that_the_docs_use() -> None:
    known = set().union(*map(flags, all_commands()))
    used = set(re.findall(FLAG, (ROOT / "docs/cli.md").read_text()))
    for page in (ROOT / "docs").glob("*.md"):
        for line in re.findall(r"(?:^|`)gemm(?:d|ctl) [^`\n|&]*", page.read_text(), re.MULTILINE):
            used.update(re.findall(FLAG, line.partition(" -- ")[0]))
    assert {"--shard", "--listen"} <= used
    assert used - known == set()


def test_completion_offers_each_commands_own_flags_and_subcommands() -> None:
    for command in all_commands():
        assert completions(*command, "-") == flags(command), command
        assert completions(*command, "") == subcommands(command), command


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["gemmd", "--worker"], {"--worker-idle-exit"}),
        (["gemmctl", "--json", "cache", "p"], {"pin", "prune"}),
        (["gemmctl", "--device", "cache", "sh"], {"shapes"}),
        (["gemmctl", "tune", "cache", "--fo"], {"--force"}),
        (["gemmctl", "tune", "--no-f"], {"--no-fuse"}),
        (["gemmctl", "tune", "--layout", "=", "N"], {"NN", "NT"}),
        (["gemmctl", "tune", "--layout", "=", "NN", "--tr"], {"--train"}),
        (["gemmctl", "tune", "--dtype", "mx"], {"mxfp8"}),
        (["gemmctl", "cache", "list", "--dtype", "mx"], set()),
        (["gemmd", "--cache", ""], set()),
        (["gemmctl", "run", "--on-miss", "ad"], {"adapt"}),
        (["gemmctl", "run", "--on-miss", "tune", "--", "gemmd-pre"], {"gemmd-pretune"}),
        (["gemmctl", "run", "--", "python", "--"], set()),
    ],
)
def test_completion_follows_the_line(words: list[str], expected: set[str]) -> None:
    assert completions(*words) == expected


@pytest.mark.parametrize(
    "line",
    [
        *(f"shapes --{name}" for name in ("dtype", "out-dtype", "layout", "scale", "epilogue")),
        "shapes --activation",
        "run --on-miss",
        "cache list --state",
        "cache list --sort",
    ],
)
def test_completion_offers_the_values_that_the_program_lists(tmp_path: Path, line: str) -> None:
    words = ["gemmctl", *line.split()]
    shape = ["8x8x8"] if "shapes" in words else []
    refusal = attempt(*words, "wrong", *shape, "--address", f"unix:{tmp_path}/none").stderr
    offered = completions(*words, "")
    assert offered
    assert offered <= set(re.findall(r"\w+", refusal)), refusal
