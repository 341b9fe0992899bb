"""Runs clang-tidy on the given C++ sources, one translation unit for each CMake target.

Nearly all of clang-tidy's time goes on the libraries' headers, which a unit shared by a target's
sources parses once. Findings in the included sources are reported through HeaderFilterRegex.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TREE = ROOT / "build" / "lint"


@dataclass
class Unit:
    name: str
    sources: list[Path]
    flags: list[str]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def configure() -> None:
    """Makes a unity tree with its generated headers. Nothing in it is ever compiled."""
    unity = ["-DCMAKE_UNITY_BUILD=ON", "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0"]
    output_of("cmake", "-S", ROOT, "-B", TREE, "-G", "Ninja", *unity)
    targets = output_of("ninja", "-C", TREE, "-t", "targets", "all")
    if headers := re.findall(r"^([^/].*\.pb\.h):", targets, re.MULTILINE):
        output_of("ninja", "-C", TREE, *headers)


def sources_in(file: Path) -> list[Path]:
    if file.parent.name != "Unity":
        return [file]
    return [Path(path).resolve() for path in re.findall(r'#include "(.*)"', file.read_text())]


def units_for(wanted: set[Path]) -> list[Unit]:
    units = []
    search_flags: list[str] = []
    for entry in json.loads((TREE / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags = words[1 : words.index("-o")]
        search_flags += re.findall(r"(?:^| )(-I|-isystem) ?(\S+)", " ".join(flags))
        sources = [path for path in sources_in(Path(entry["file"])) if path in wanted]
        wanted = wanted.difference(sources)
        if sources:
            target = re.findall(r"CMakeFiles/([^/]+)\.dir", entry["command"])[0]
            units.append(Unit(f"{target}-{sources[0].stem}", sources, flags))
    # What this configuration does not build, such as an example with a project of its own.
    flags = ["-std=c++20", *(word for pair in dict.fromkeys(search_flags) for word in pair)]
    return units + [Unit("-".join(path.parts[-3:]), [path], flags) for path in sorted(wanted)]


def passes(unit: Unit) -> bool:
    file = TREE / f"{unit.name}.cc"
    file.write_text("".join(f'#include "{path}"\n' for path in unit.sources))
    began = time.monotonic()
    result = subprocess.run(
        [
            *("clang-tidy-14", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", file, "--"),
            *(*unit.flags, "-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument"),
        ],
        capture_output=True,
        text=True,
        check=False,
    )
    report = "" if result.returncode == 0 else result.stdout + result.stderr
    print(f"{unit.name}: {time.monotonic() - began:.0f} s\n{report}", end="", flush=True)
    return result.returncode == 0


def unreported(sources: set[Path]) -> list[Path]:
    """The sources whose findings clang-tidy would hide, as it hides those of libraries."""
    settings = (ROOT / ".clang-tidy").read_text()
    (pattern,) = re.findall(r"^HeaderFilterRegex: '(.*)'$", settings, re.MULTILINE)
    return sorted(path for path in sources if not re.search(pattern, str(path)))


def main() -> int:
    sources = {Path(name).resolve() for name in sys.argv[1:]}
    if hidden := unreported(sources):
        print("HeaderFilterRegex in .clang-tidy does not match", *hidden, file=sys.stderr)
        return 1
    configure()
    units = sorted(units_for(sources), key=lambda unit: -len(unit.sources))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, units))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
