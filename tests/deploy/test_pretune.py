"""gemmd-pretune and the Slurm script, with the test as the scheduler."""

import signal
from pathlib import Path

import pytest

from harness import (
    DEPLOY,
    assert_complete,
    attempt,
    environment,
    exported_shapes,
    run,
    running,
    wait_for,
)

SHAPES = ["1x8x8", "2x8x8"]
QUICK = ["--problem-budget", "0.01"]


def test_the_last_shard_merges_even_if_it_is_empty(tmp_path: Path) -> None:
    folder = tmp_path / "a folder $(false) *"
    for index in (1, 2, 0):
        assert not (folder / "cache.jsonl").exists()
        run("gemmd-pretune", folder, f"{index}/3", "cpu", *SHAPES, *QUICK)
    assert_complete(folder / "cache.jsonl", SHAPES)
    names = sorted(file.name for file in folder.iterdir())
    assert names == ["1-of-3.jsonl", "2-of-3.jsonl", "3-of-3.jsonl", "cache.jsonl"]


def test_a_stopped_task_keeps_its_tunings_and_is_not_merged(tmp_path: Path) -> None:
    shapes = [f"{m}x8x8" for m in range(1, 500)]
    task = ["gemmd-pretune", tmp_path, "1/1", "cpu", *shapes, *QUICK]
    log = tmp_path / "log"
    with running(log, *task) as process:
        wait_for("a tuning", lambda: "x8x8" in log.read_text() or process.poll() is not None)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 143, log.read_text()
    kept = exported_shapes(tmp_path / "1-of-1.unfinished")
    assert 0 < len(kept) < len(shapes)
    assert not (tmp_path / "cache.jsonl").exists()

    run(*task, "--budget", "0.001")
    assert set(kept) <= set(exported_shapes(tmp_path / "cache.jsonl"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["1/2", "cpu"], "give FOLDER I/N DEVICE INPUT"),
        (["3/2", "cpu", "8x8x8"], "there is no shard 3 of 2"),
        (["/2", "cpu", "8x8x8"], "'/2' is not a shard"),
        (["1/1", "abacus", "8x8x8"], "abacus"),
        (["1/1", "cpu", "missing.csv"], "missing.csv"),
    ],
)
def test_bad_input_is_named_and_leaves_no_shard(
    tmp_path: Path, arguments: list[str], cause: str
) -> None:
    done = attempt("gemmd-pretune", tmp_path, *arguments)
    assert done.returncode == 2
    assert cause in done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("array", [{}, {"MIN": 2, "MAX": 3, "COUNT": 2}, {"MAX": 3, "COUNT": 2}])
def test_part_of_an_array_is_refused(tmp_path: Path, array: dict[str, int]) -> None:
    variables = environment() | {f"SLURM_ARRAY_TASK_{key}": str(array[key]) for key in array}
    done = attempt(DEPLOY / "slurm/pretune.sbatch", tmp_path, "cpu", "8x8x8", env=variables)
    assert done.returncode == 2
    assert "--array=1-N" in done.stderr
