"""libgemmd on plain addresses. Problems and results are JSON, as gemmctl prints them."""

from typing import Any, TypeAlias

# Opaque owners of C++ objects.
class Connection: ...
class Layout: ...
class Plan: ...
class SharedBuffer: ...

# (layout, addresses, alpha, beta, constant_b). The addresses are in the order of `operands`;
# those that are 0 or left off the end are not given.
Call: TypeAlias = tuple[Layout, tuple[int, ...], float, float, bool]
# (layout, places, alpha, beta), with each input's place among an operator's tensors.
CallByPlaces: TypeAlias = tuple[Layout, tuple[int | None, ...], float, float]

def connect(address: str, device: str, daemon_program: str, /) -> Connection: ...
def device(connection: Connection, /) -> str: ...
def report_launches(connection: Connection, /) -> None: ...
def refresh(connection: Connection, /) -> None: ...
def tune(
    connection: Connection, problem: str, only: str, exhaustive: bool, budget_s: float, /
) -> str: ...
def query(connection: Connection, problem: str, /) -> str: ...
def operands() -> str:
    """An array with an object for each operand, whose keys are the fields of _operands.Operand."""

def default_problem() -> str:
    """Every field of a problem, at its default."""

def layout(
    fields: tuple[tuple[str, str], ...], distances: tuple[tuple[int, int, int] | None, ...], /
) -> Layout:
    """A call without its addresses.

    Each field has its value as text. Each operand that is given has (pitch, batch stride, stride),
    and sets the field that says that the problem has it.
    """

def packed_bytes(problem: Layout, /) -> int: ...
def pack(
    problem: Layout,
    codes: tuple[int, int, int],
    scales: tuple[int, int, int],
    zeros: tuple[int, int, int],
    g_idx: int,
    global_scale: float,
    packed: int,
    /,
) -> None:
    """As in gemmd/packed.h. Each array is (address, pitch, stride)."""

def unpack(problem: Layout, packed: int, values: int, /) -> None: ...
def problem(call: Call, ladder: bool, /) -> str:
    """Checks the call and returns its key, or that of its rung on the ladder of token counts."""

def plan(
    connection: Connection,
    call: Call,
    on_miss: str,
    stream: int,
    ladder: bool,
    keep: bool = False,
    /,
) -> tuple[Plan, int]:
    """A plan that accepts the call, and the bytes of workspace that it needs for it.

    Under "adapt" it is the best one known by now or, with `keep`, the one that was given last.
    """

def launch(plan: Plan, call: Call, workspace: int, workspace_bytes: int, stream: int, /) -> bool:
    """Returns whether `plan` may now give a better one, which happens only under "adapt"."""

def origin(plan: Plan, /) -> tuple[bool, str, float]:
    """(hit, problem, tuning_s), as of the plan's first fetch.

    The problem is the tuned one that makes it a hit, or else the one to tune. A fetch that waited
    `tuning_s` for a tuning gives a hit too.
    """

def signature(exchange_api: object, /, *arrays: object) -> tuple[Any, ...]:
    """A key for the arrays' shapes, strides, types, devices and alignments; then their addresses.

    `exchange_api` is their class's `__dlpack_c_exchange_api__`. An array may be None.
    """

def open_filters(folder: str, dtypes: tuple[str, ...], /) -> int:
    """Has the filters pass on named tensors for reason 1, and these types for reasons 2 and up.

    Every reason is less than the result. `folder` has PyTorch's loaded libraries. This comes
    before any `add_filter`.
    """

def add_filter(
    slot: int, library: object, name: str, argument_count: int, /, *kernels: object
) -> None:
    """Registers a filter for an overload, in a `torch.library.Library`'s `m` that has a key.

    `kernels` are the original and gemmd's, from `torch.library.get_kernel`, and must outlive the
    registration. No two registered filters may have the same `slot`, which counts from 0.
    """

def remember_refusal(reason: int, /) -> None:
    """Has the filters pass on calls like the one that this thread's Python kernel serves.

    That call's arguments must be tensors, real numbers and None, since others are not compared.
    """

def remember_launch(
    plan: Plan,
    call: CallByPlaces,
    out: int | None,
    result: tuple[tuple[int, ...], tuple[int, ...], str],
    workspace_bytes: int,
    gpu: int | None,
    /,
) -> None:
    """Likewise has the filters launch such calls, for as long as the plan is not outdated.

    `out` is the output's place. Without it, a tensor with the shape, strides and type of `result`
    is made.
    """

def forget_refusals() -> None: ...
def forget_launches() -> None: ...
def take_filter_count(reason: int, /) -> int:
    """How many calls the filters have passed on for this reason since it was last asked.

    For the reason 0, it is how many they have launched.
    """

def synchronize(device: str, stream: int, /) -> None: ...
def allocate_shared(connection: Connection, size_bytes: int, /) -> tuple[SharedBuffer, int]:
    """The buffer and its address."""

def share_device_memory(connection: Connection, address: int, /) -> SharedBuffer: ...
def run(connection: Connection, calls: tuple[Call, ...], on_miss: str, stream: int, /) -> str:
    """An array with [match, config, note] for each call."""

def xla_handlers() -> tuple[str, object, object]:
    """The release of jaxlib that they were built for, and the FFI handlers for the CPU and CUDA.

    Their operands are a, b and perhaps a bias. Their results are the output, perhaps the
    pre-activation, and perhaps a workspace, whose type is uint8.
    """

def xla_keep(layout: Layout, plans: tuple[tuple[int, Plan], ...], /) -> str:
    """Keeps a plan for each device's ordinal, and gives the handlers' attribute `key` for them."""
