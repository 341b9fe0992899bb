"""A daemon at a private address, and programs that use it."""

import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from typing import Any

import gemmd

PROGRAMS = Path(gemmd.__file__).parent / "bin"
PATIENCE_S = 120


class Daemon:
    def __init__(self) -> None:
        # pytest's own folders can have paths that are too long for a socket.
        self._folder = tempfile.TemporaryDirectory(prefix="gemmd-")
        self.socket = Path(self._folder.name, "socket")
        self.address = f"unix:{self.socket}"
        self.variables = {
            "GEMMD_ADDRESS": self.address,
            "GEMMD_CACHE": f"{self._folder.name}/cache.db",
        }
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *failure: object) -> None:
        self.stop()
        self._folder.cleanup()

    def pid(self) -> int | None:
        """Of whatever listens at the address, which a client may have started."""
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(self.socket)) != 0:
                return None
            return struct.unpack("3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[
                0
            ]

    def start(self, *flags: str | Path) -> None:
        command = [PROGRAMS / "gemmd", *flags]
        self._process = subprocess.Popen(command, env=os.environ | self.variables)
        deadline = time.monotonic() + PATIENCE_S
        while self.pid() is None:
            assert self._process.poll() is None, "the daemon ended as it started"
            assert time.monotonic() < deadline, "the daemon does not answer"
            time.sleep(0.01)

    def stop(self) -> None:
        if self._process is not None:
            self._process.terminate()
            self._process.wait(PATIENCE_S)
            self._process = None
        if (pid := self.pid()) is not None:
            process = os.pidfd_open(pid)
            os.kill(pid, signal.SIGTERM)
            select.select([process], [], [], PATIENCE_S)
            os.close(process)

    def run(self, *command: str | Path) -> str:
        done = subprocess.run(
            command,
            env=os.environ | self.variables,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def python(self, script: str) -> str:
        return self.run(sys.executable, "-c", textwrap.dedent(script))

    def gemmctl(self, *arguments: str | Path) -> Any:
        return json.loads(self.run(PROGRAMS / "gemmctl", *arguments, "--json"))
