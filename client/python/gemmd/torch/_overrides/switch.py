"""Turns all of the overrides on and off."""

import contextlib
from collections.abc import Callable

from gemmd._launch import OnMiss, check_on_miss, observers
from gemmd._stalls import log
from gemmd.torch import _experts, _graph_pass
from gemmd.torch._overrides import aten, engine
from gemmd.torch._overrides.counts import count_launch
from gemmd.torch._overrides.imports import when_imported

# It is imported at the first compilation, by when the program has set any pass of its own.
_COMPILER = "torch._inductor.compile_fx"

_undo = contextlib.ExitStack()


def _install_with(module: str, install: Callable[[], Callable[[], None]]) -> None:
    """`install` returns what undoes it. Its failure must not break the program's import."""

    def attempt() -> None:
        try:
            _undo.callback(install())
        except Exception as error:
            log.warning("gemmd leaves %s alone: %r", module, error)

    _undo.callback(when_imported(module, attempt))


def _install_graph_pass(on_miss: OnMiss) -> Callable[[], None]:
    _graph_pass.install(on_miss)
    return lambda: _graph_pass.install(None)


def enable(
    *, on_miss: OnMiss = "adapt", fuse: bool | None = None, experts: bool | None = None
) -> None:
    """Sends the matrix products of the whole process through gemmd, with no edit to any model.

    A call that gemmd cannot take goes to PyTorch unchanged, and `calls` gives its reason. Calling
    this again changes the mode.

    Args:
        on_miss: For an untuned problem, as in `accelerate`.
        fuse: Whether compiled code fuses what follows a product, as in `accelerate`.
        experts: Whether transformers' experts and grouped products are taken, likewise.
    """
    check_on_miss(on_miss)
    disable()
    fuse, experts = (each is None or bool(each) for each in (fuse, experts))
    _undo.callback(aten.install(on_miss, takes_groups=experts))
    observers.append(count_launch)
    _undo.callback(observers.remove, count_launch)
    if fuse:
        _install_with(_COMPILER, lambda: _install_graph_pass(on_miss))
    if experts:
        _install_with(_experts.REGISTRY_MODULE, lambda: _experts.install(on_miss))
    _install_with(engine.MODULE, lambda: engine.install(on_miss))


def disable() -> None:
    """Undoes `enable`. No other thread may be in a product meanwhile."""
    _undo.close()
