"""Puts gemmd's graph pass in Inductor's slot, after any pass that is there.

The slot comes after autograd, so the pass sees the forward and the backward graph apart, and what
the backward pass needs is just another output of the forward graph.
"""

import functools
import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from gemmd._launch import OnMiss, check_on_miss

# Code from Inductor's cache calls the op, though the pass has not run.
from gemmd.torch import _fused_op  # noqa: F401


@functools.cache
def _source_digest() -> str:
    files = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@dataclass(frozen=True)
class GraphPass:
    """With an `on_miss`, it takes PyTorch's own products too."""

    chained: Any = None
    on_miss: str | None = None

    def __call__(self, graph: Any) -> None:
        # These take seconds to import, which a program that compiles nothing is spared.
        from torch._inductor.virtualized import V

        from gemmd.torch._graph_rewrite import fuse_graph

        # The other pass was written for graphs without gemmd's fused op.
        if self.chained is not None:
            self.chained(graph)
        # What is compiled ahead of time runs without Python.
        if V.aot_compilation is not True:
            fuse_graph(graph, self.on_miss)

    def uuid(self) -> object:
        """Part of Inductor's cache key. None turns the cache off, as the other pass would have."""
        from torch._inductor.custom_graph_pass import CustomGraphPass

        theirs = self.chained.uuid() if isinstance(self.chained, CustomGraphPass) else None
        if self.chained is not None and not theirs:
            return None
        return _source_digest(), self.on_miss, theirs


def _install(**choices: Any) -> None:
    from torch._inductor import config
    from torch._inductor.custom_graph_pass import CustomGraphPass

    CustomGraphPass.register(GraphPass)
    present = config.post_grad_custom_pre_pass
    ours = present if isinstance(present, GraphPass) else GraphPass(present)
    config.post_grad_custom_pre_pass = replace(ours, **choices)


def install(on_miss: OnMiss | None) -> None:
    """Has the pass fuse `aten.mm` and `aten.addmm` too, or with None, no longer. Imports Inductor.

    A product with nothing to fuse stays PyTorch's op.
    """
    if on_miss is not None:
        check_on_miss(on_miss)
    _install(on_miss=on_miss)


def install_while_tracing() -> bool:
    """The compiler runs this as it traces a layer, by when the program has set its own pass.

    False for an export, which is kept, and so holds the layer's op as every release has it.
    """
    if torch.compiler.is_exporting():
        return False
    _install()
    return True


# This is torch.compiler.assume_constant_result, but for the second that it takes to import Dynamo.
install_while_tracing._dynamo_marked_constant = True  # type: ignore[attr-defined]
