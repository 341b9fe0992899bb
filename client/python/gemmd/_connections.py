"""This process's connections to the default daemon, which hold the plans that it has fetched."""

import atexit
from collections.abc import Callable

from gemmd import _native, _programs

_by_device: "dict[str, _native.Connection]" = {}

# For those who keep plans of their own.
on_refresh: list[Callable[[], None]] = []


def connect(address: str, device: str) -> "_native.Connection":
    return _native.connect(address, device, _programs.path_of("gemmd"))


def connection_for(device: str) -> "_native.Connection":
    if device not in _by_device:
        _by_device.setdefault(device, connect("", device))
    return _by_device[device]


@atexit.register
def _report_launches() -> None:
    # Once PyTorch holds this package's operators, Python never destroys the connections.
    for connection in list(_by_device.values()):
        _native.report_launches(connection)


def refresh() -> None:
    """Forgets the plans that `matmul` and `gemmd.torch` hold, so that they ask the daemon again.

    Capture CUDA graphs again afterwards, since a graph needs the plans that it was captured with.
    """
    for connection in list(_by_device.values()):
        _native.refresh(connection)
    for forget in on_refresh:
        forget()
