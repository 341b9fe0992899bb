"""Registers gemmd's kernels over those of ATen's products."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from gemmd._errors import UnsupportedError
from gemmd.torch._overrides import dense, grouped, scaled
from gemmd.torch._overrides.filters import Override, add_filters
from gemmd.torch._overrides.kernel import kernel_for
from gemmd.torch._overrides.product import Product

# Each serves all of its operator's overloads.
_READERS: dict[str, Callable[..., Product]] = {
    "mm": partial(dense.multiply, 2),
    "bmm": partial(dense.multiply, 3),
    "addmm": partial(dense.add, 2),
    "baddbmm": partial(dense.add, 3),
    "addmm_": partial(dense.add_in_place, 2),
    "baddbmm_": partial(dense.add_in_place, 3),
    "_addmm_activation": dense.add_and_activate,
    "_scaled_mm": scaled.multiply,
    "_scaled_mm_v2": scaled.multiply_by_recipes,
}
_GROUPED_READERS: dict[str, Callable[..., Product]] = {
    "_grouped_mm": grouped.multiply,
    "_scaled_grouped_mm": grouped.multiply_scaled,
    "_scaled_grouped_mm_v2": grouped.multiply_by_recipes,
}
_OVERLOADS = ("default", "out", "dtype", "dtype_out")
_BACKENDS = ("CPU", "CUDA")  # ROCm's key is CUDA too.


def _hide_from_dynamo(function: Callable[..., Any]) -> None:
    """Dynamo would trace it after a graph break. Unlike `disable`, this costs a call nothing."""
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


def _override(library: Any, backend: str, on_miss: str, takes_groups: bool) -> Iterator[Override]:
    """Registers a kernel for each overload that this PyTorch has on the backend."""
    readers = {name: partial(read, takes_groups) for name, read in _GROUPED_READERS.items()}
    for name, read in (_READERS | readers).items():
        packet = getattr(torch.ops.aten, name, None)
        for op in filter(None, (getattr(packet, overload, None) for overload in _OVERLOADS)):
            if not torch._C._dispatch_has_computed_kernel_for_dispatch_key(op.name(), backend):
                continue
            types = [str(argument.type) for argument in op._schema.arguments]
            tensor_count = next((i for i, t in enumerate(types) if t != "Tensor"), len(types))
            original = torch.library.get_kernel(op, backend)
            kernel = kernel_for(read, original.call_boxed, tensor_count, backend, on_miss)
            _hide_from_dynamo(kernel)
            # After `Library.impl`, PyTorch would refuse the program an override of its own.
            library.m.impl(op.name(), backend, kernel, False)
            yield Override(library, op, original, torch.library.get_kernel(op, backend))


def install(on_miss: str, takes_groups: bool) -> Callable[[], None]:
    """Returns what undoes it."""
    if not hasattr(torch.library, "get_kernel"):
        raise UnsupportedError(
            f"enable needs PyTorch 2.9 or later, and this is {torch.__version__}"
        )
    overrides: list[Override] = []
    with contextlib.ExitStack() as undo, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        undo.callback(overrides.clear)
        for backend in _BACKENDS:
            library: Any = torch.library.Library("aten", "IMPL", backend)  # type: ignore[no-untyped-call]
            undo.callback(library._destroy)
            overrides += _override(library, backend, on_miss, takes_groups)
        add_filters(overrides)
        return undo.pop_all().close
