"""Every test talks to a daemon of this run's own, with an empty cache."""

import importlib.util
import os
import sys
from collections.abc import Iterator

import pytest

from daemons import Daemon

# PyTorch's idle threads otherwise spin, which on a busy machine slows the tests several times.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("gpu") is None:
        return
    if importlib.util.find_spec("torch") is None:
        pytest.skip("needs PyTorch and a GPU")
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def daemon() -> Iterator[Daemon]:
    with Daemon() as running:
        running.start()
        os.environ.update(running.variables)
        yield running


@pytest.fixture
def private_daemon() -> Iterator[Daemon]:
    """An address and a cache for one test's subprocesses. Nothing runs there at first."""
    with Daemon() as private:
        yield private


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(autouse=True)
def _seed() -> None:
    if torch := sys.modules.get("torch"):
        torch.manual_seed(1)
