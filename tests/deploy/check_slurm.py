"""The array script under a real Slurm. tests/deploy/run starts this."""

import os
import re
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from harness import DEPLOY, assert_complete, attempt, run, running, wait_for

SHAPES = [f"{m}x256x256" for m in range(1, 37)]


@pytest.fixture
def _cluster(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        folder.chmod(0o755)  # munged insists on a socket that everyone can reach.
        settings = Path(__file__).with_name("slurm.conf").read_text()
        (folder / "slurm.conf").write_text(settings.replace("FOLDER", str(folder)))
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        run("mungekey", "--create", "--keyfile", folder / "munge.key-file")
        files = [
            f"--{name}={folder}/munge.{name}" for name in ("key-file", "pid-file", "seed-file")
        ]
        munged = ["munged", "--foreground", f"--socket={folder}/munge.socket", *files]
        stack.enter_context(running(tmp_path / "munged.log", *munged))
        wait_for("munged", (folder / "munge.socket").exists)
        for server in ("slurmctld", "slurmd"):
            stack.enter_context(running(tmp_path / f"{server}.log", server, "-D"))
        wait_for("the node", lambda: attempt("sinfo", "-ho", "%t").stdout.strip() == "idle")
        yield


def fact(task: str, name: str) -> str:
    return re.findall(rf"\b{name}=(\S+)", run("scontrol", "show", "job", task))[0]


def kill(task: str) -> None:
    for line in run("scontrol", "listpids", fact(task, "JobId")).splitlines()[1:]:
        with suppress(ProcessLookupError, FileNotFoundError):
            pid = int(line.split()[0])
            if pid > 0 and Path(f"/proc/{pid}/comm").read_text().strip() != "slurmstepd":
                os.kill(pid, signal.SIGKILL)


@pytest.mark.usefixtures("_cluster")
def test_the_merged_cache_is_complete_after_a_kill_and_a_preemption(tmp_path: Path) -> None:
    results = tmp_path / "results"
    script = [DEPLOY / "slurm/pretune.sbatch", results, "cpu", *SHAPES, "--exhaustive"]
    options = ["--parsable", "--array=1-3", f"--output={tmp_path}/%a.log"]
    job = run("sbatch", *options, *script, "--problem-budget", "1").strip()
    killed, preempted = f"{job}_2", f"{job}_3"

    def log(task: int) -> str:
        file = tmp_path / f"{task}.log"
        return file.read_text() if file.exists() else ""

    wait_for("first tunings", lambda: all("x256x256" in log(task) for task in (2, 3)))
    kill(killed)
    run("scontrol", "requeue", preempted)
    wait_for("the killed task to fail", lambda: fact(killed, "JobState") == "FAILED")
    assert not (results / "cache.jsonl").exists()
    run("scontrol", "requeue", killed)
    wait_for("the job's end", lambda: not run("squeue", "--noheader"))

    tasks = [f"{job}_1", killed, preempted]
    assert [fact(task, "JobState") for task in tasks] == ["COMPLETED"] * 3
    assert [fact(task, "Restarts") for task in tasks] == ["0", "1", "1"]
    assert re.search(r"[1-9]\d* cached\.", log(3)), "the preempted task started over"
    assert_complete(results / "cache.jsonl", SHAPES)
