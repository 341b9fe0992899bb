"""The local path: a plan launched in this process, on the caller's stream."""

from collections.abc import Callable
from typing import Literal, get_args

from gemmd import _native
from gemmd._call import BoundCall
from gemmd._errors import InvalidArgumentError
from gemmd._plans import fetch
from gemmd._usage import Usage

OnMiss = Literal["tune", "background", "never", "adapt"]
_ON_MISS = get_args(OnMiss)

WORKSPACE_ALIGNMENT_BYTES = 256

Observer = Callable[["_native.Call"], None]


class _Observers(list[Observer]):
    def append(self, observer: Observer) -> None:
        super().append(observer)
        _native.forget_launches()  # PyTorch's filters repeat those without telling anybody.


# Each is told of every call that is launched.
observers = _Observers()


def check_on_miss(on_miss: str) -> None:
    """For those who would otherwise take its refusal for a reason to fall back."""
    if on_miss not in _ON_MISS:
        raise InvalidArgumentError(f"on_miss is {on_miss!r}; use tune, background, never or adapt")


def launch(
    call: BoundCall,
    on_miss: str,
    ladder: bool = False,
    usage: Usage | None = None,
    unchanged: bool = True,
) -> None:
    """With `ladder`, a tuning at a nearby token count will do. The call is counted in `usage`.

    Without `unchanged`, the call's `constant_b` chooses the plan, but is not promised this time.
    """
    library, stream = call.library, call.library.stream()
    fetched = fetch(library.device, call.native, str(on_miss), stream, ladder, usage)
    plan, size_bytes, _ = fetched
    address = 0
    if size_bytes:
        # The library's allocator reuses memory in stream order, so this may go before it is used.
        workspace = library.empty((size_bytes + WORKSPACE_ALIGNMENT_BYTES,), "uint8")
        address = library.view(workspace, "workspace").address
        address += -address % WORKSPACE_ALIGNMENT_BYTES
    native = call.native if unchanged else (*call.native[:4], False)
    _native.launch(plan, native, address, size_bytes, stream)
    call.finish()
    if usage is not None:
        usage.count(fetched.missed())
    for observe in observers:
        observe(native)
