"""Notes the GEMMs that a program runs, as a CSV that `gemmctl tune` reads."""

import csv
import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from gemmd import _native
from gemmd._errors import Error
from gemmd._layout import ROLES, Copy, describe
from gemmd._matmul import observers
from gemmd._torch_library import spec_of
from gemmd.torch._eager import allows_tf32

_aten = torch.ops.aten
_PRODUCTS = (_aten.mm, _aten.bmm)
_SUMS = (_aten.addmm, _aten.addmm_, _aten.baddbmm, _aten.baddbmm_)
# In inference mode these arrive whole, and not as the products that they come to.
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def _call_of(tensors: dict[str, Tensor], beta: float) -> "_native.Call":
    """Only the alignment of each address is real, so tensors with no memory will do."""
    while True:
        specs = tuple(spec_of(tensors[role]) if role in tensors else None for role in ROLES)
        layout = describe(specs, "none", allows_tf32(tensors["a"]))
        if not isinstance(layout, Copy):
            break
        tensors[layout.role] = tensors[layout.role].new_empty(layout.shape, device="meta")
    offsets = {role: int(t.storage_offset()) * t.itemsize for role, t in tensors.items()}
    addresses = tuple(256 + offsets[role] if role in tensors else 0 for role in ROLES)
    return layout, addresses, 1.0, beta, False


def _gemm_in(op: Any, args: Any, kwargs: dict[str, Any], out: Any) -> "_native.Call | None":
    if op in _PRODUCTS:
        return _call_of({"a": args[0], "b": args[1], "out": out}, 0.0)
    if op in _SUMS:
        tensors, beta = {"a": args[1], "b": args[2], "out": out}, float(kwargs.get("beta", 1))
        if beta == 1 and args[0].shape == out.shape[-1:]:
            return _call_of({**tensors, "bias": args[0]}, 0.0)
        return _call_of(tensors, beta)
    if op is _aten._scaled_mm:
        tensors = dict(zip(("a", "b", "scale_a", "scale_b", "bias"), args, strict=False))
        return _call_of({r: t for r, t in tensors.items() if t is not None} | {"out": out}, 0.0)
    return None


class _Recorder(TorchDispatchMode):
    def __init__(self, ladder: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._ladder = ladder
        self._counts: Counter[str] = Counter()

    def note(self, call: "_native.Call") -> None:
        self._counts[_native.problem(call, self._ladder)] += 1

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func.namespace == "aten" and func.has_kernel_for_dispatch_key(_COMPOSITE):
            with self:
                return func._op_dk(_COMPOSITE, *args, **kwargs)
        out = func(*args, **kwargs)
        if all(kind is Tensor for kind in types):
            try:
                if call := _gemm_in(func.overloadpacket, args, kwargs, out):
                    self.note(call)
            except Error:
                pass  # What gemmd cannot run, such as f64, it cannot tune either.
        return out

    def rows(self) -> list[dict[str, object]]:
        rows = []
        for text, count in self._counts.items():
            problem = {name: _cell(value) for name, value in json.loads(text).items()}
            rows.append({**problem, "count": count})
        return rows


def _cell(value: object) -> object:
    return "none" if value is None else json.dumps(value) if isinstance(value, bool) else value


@contextmanager
def record(path: str | os.PathLike[str], *, ladder: bool = False) -> Iterator[None]:
    """Writes the GEMMs that run inside the `with` block to a CSV, each once with its count.

    The model need not be accelerated, and no daemon is needed unless it is.

    Args:
        path: It is written when the block ends, even by an exception.
        ladder: Rounds token counts up as `accelerate` does, so that tuning the file leaves an
            accelerated model nothing to tune.
    """
    recorder = _Recorder(ladder)
    # It is opened first, so that a bad path does not cost the whole run.
    with open(path, "w", newline="", encoding="utf-8") as file:
        observers.append(recorder.note)
        try:
            with recorder:
                yield
        finally:
            observers.remove(recorder.note)
            rows = recorder.rows()
            columns = list(rows[0]) if rows else ["m", "n", "k", "count"]
            writer = csv.DictWriter(file, columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
