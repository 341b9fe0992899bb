"""Adds nodes to a graph, with the shapes and the origin that Inductor expects."""

from typing import Any

import torch
from torch.fx import Node

from gemmd.torch._graph_nodes import are_equal, aten, columns_of, size_arguments, value


class Builder:
    """Its nodes stand in for the tensor `origin`, and go before `place`, or before that."""

    def __init__(self, origin: Node, place: Node | None = None) -> None:
        self._origin, self._place, self._graph = origin, place or origin, origin.graph

    def call(self, op: Any, *args: Any, **kwargs: Any) -> Node:
        with self._graph.inserting_before(self._place):
            node = self._graph.call_function(op, args, kwargs)
        origin = self._origin.meta
        node.meta |= {key: origin[key] for key in ("stack_trace", "custom") if key in origin}
        with value(self._origin).fake_mode:
            node.meta["val"] = op(*torch.fx.map_arg(args, value), **kwargs)
        return node

    def copied(self, view: Node) -> Node:
        """A dense copy at the start of its own memory."""
        with value(view).fake_mode:
            strides = value(view).new_empty(value(view).shape).stride()
        if are_equal(value(view).stride(), strides):
            # Inductor drops a clone that keeps the strides, whatever the view's offset.
            return self.call(aten.mul.Tensor, view, 1)
        return self.call(aten.clone.default, view, memory_format=torch.contiguous_format)

    def shaped(self, node: Node, shape: Any) -> Node:
        if are_equal(tuple(value(node).shape), tuple(shape)):
            return node
        return self.call(aten.reshape.default, node, size_arguments(self._graph, shape))

    def rows(self, node: Node) -> Node:
        """The node as a matrix. Its last size must be a number."""
        if value(node).dim() == 2:
            return node
        return self.call(aten.reshape.default, node, [-1, columns_of(node)])
