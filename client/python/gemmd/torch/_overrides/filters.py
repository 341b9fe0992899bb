"""Puts native code in front of the Python kernels, for the calls that must or need not reach them.

That code knows the layouts of some of PyTorch's classes, so it serves only the releases whose
headers it was compared with. With any other, every call goes to the Python kernels.
"""

import functools
import itertools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import torch

from gemmd import _native
from gemmd._connections import on_refresh
from gemmd._errors import UnsupportedError
from gemmd._launch import observers
from gemmd._stalls import log
from gemmd.torch._overrides.binding import Binding
from gemmd.torch._overrides.counts import (
    Tally,
    count_from,
    count_launch,
    count_launches_from,
    tally_of,
)
from gemmd.torch._overrides.product import type_refusal
from gemmd.torch._routes import Route

# By commit, since nightly builds and vendors' forks bear a release's number too.
_RELEASES = {"70d99e998b4955e0049d13a98d77ae1b14db1f45": "2.11.0"}
# Those that PyTorch multiplies and gemmd does not.
_TYPES = ("float64", "complex64", "complex128", "uint8", "int8", "int16", "int32", "int64")


class Override(NamedTuple):
    """One overload on one backend, whose Python kernel is registered."""

    library: Any
    op: Any
    original: Any  # Both kernels are as `torch.library.get_kernel` gives them.
    in_python: Any


# The filters count calls by the numbers of their reasons.
_numbers = itertools.count(1)
_reasons: dict[Tally, int] = {}

# The launches are copies of routes, and go when those do.
on_refresh.append(_native.forget_launches)
os.register_at_fork(after_in_child=_native.forget_launches)


def _count(reason: int, tally: Tally) -> None:
    count_from(functools.partial(_native.take_filter_count, reason), tally)
    _reasons[tally] = reason


@functools.cache
def _open() -> int:
    """Returns the limit of the reasons' numbers, which is 0 if there can be no filters."""
    if torch.version.git_version not in _RELEASES:
        return 0
    try:
        limit = _native.open_filters(str(Path(torch.__file__).parent / "lib"), _TYPES)
    except UnsupportedError as error:
        log.warning("under gemmd, products of named tensors will raise: %s", error)
        return 0
    for text in ("a tensor has names", *map(type_refusal, _TYPES)):
        _count(next(_numbers), tally_of(text))
    count_launches_from(functools.partial(_native.take_filter_count, 0))
    return limit


def _can_compare(arguments: Iterable[object]) -> bool:
    return bool(_open()) and not any(isinstance(each, list | complex) for each in arguments)


def remember_refusal(tally: Tally, arguments: Iterable[object]) -> None:
    """From a Python kernel: later calls like its present one are passed on without it."""
    if not _can_compare(arguments):
        return
    if tally not in _reasons and (reason := next(_numbers)) < _open():
        _count(reason, tally)
    if tally in _reasons:
        _native.remember_refusal(_reasons[tally])


def remember_launch(binding: Binding, route: Route, arguments: Iterable[object]) -> None:
    """Likewise they are launched without it, unless somebody must be told of each."""
    if binding.is_one_launch and observers == [count_launch] and _can_compare(arguments):
        _native.remember_launch(route.plan, *binding.by_places(), route.workspace_bytes, route.gpu)


def add_filters(overrides: list[Override]) -> None:
    """The caller keeps `overrides` until it has destroyed their libraries, which removes these."""
    _native.forget_refusals()
    _native.forget_launches()
    for slot, (library, op, *kernels) in enumerate(overrides if _open() else ()):
        _native.add_filter(slot, library.m, op.name(), len(op._schema.arguments), *kernels)
