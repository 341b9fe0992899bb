"""Questions about the nodes of a functional ATen graph. None of them adds a guard on a size."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten

# They keep the elements and their order.
RESHAPES = (
    aten.reshape.default,
    aten.view.default,
    aten._unsafe_view.default,
    aten.unsqueeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
    aten.alias.default,
    aten.clone.default,
)
CASTS = (torch.ops.prims.convert_element_type.default, aten._to_copy.default)


def value(node: Node) -> Any:
    """A tensor with no data, for most nodes."""
    return node.meta.get("val")


def is_tensor(node: object) -> bool:
    return isinstance(node, Node) and isinstance(value(node), Tensor)


def are_equal(first: Any, second: Any) -> bool:
    """Of two sizes, or two shapes."""
    return statically_known_true(sym_eq(first, second))


def number(size: Any) -> int:
    """A size's value, or 0 if that can vary."""
    return int(size.node.maybe_as_int() or 0) if isinstance(size, torch.SymInt) else int(size)


def columns_of(node: Node) -> int:
    return number(value(node).shape[-1])


def is_dense(tensor: Tensor) -> bool:
    return bool(torch._prims_common.is_contiguous_or_false(tensor))


def before_reshapes(node: Node) -> list[Node]:
    """The node, and then the inputs of the reshapes that lead to it."""
    chain = [node]
    while chain[-1].target in RESHAPES:
        chain.append(chain[-1].all_input_nodes[0])
    return chain


def elements_of(node: Node) -> object:
    """Equal for nodes with the same elements. Autocast casts an input anew for each layer."""
    source = before_reshapes(node)[-1]
    if source.target not in CASTS:
        return source
    return elements_of(source.all_input_nodes[0]), value(source).dtype, value(source).device


def untransposed(node: Node) -> tuple[Node, bool]:
    """The matrix that the node is or is the transpose of, and whether it is the transpose."""
    is_turned = False
    while node.target is aten.t.default or (
        node.target is aten.permute.default and node.args[1] in ([1, 0], (1, 0))
    ):
        node, is_turned = node.all_input_nodes[0], not is_turned
    return node, is_turned


def writes(node: Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    return schema is not None and schema.is_mutable


def between(first: Node, last: Node) -> Iterator[Node]:
    while (first := first.next) is not last:
        yield first


def can_precede(node: Node | None, place: Node) -> bool:
    """Whether the node is there before `place`, or is made from just one node that is.

    No product is such a step, even of a node with itself. Nor is a random draw, whose turn counts.
    """
    while node is not None and node > place:
        inputs = [each for each in tree_leaves((node.args, node.kwargs)) if isinstance(each, Node)]
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        if len(inputs) != 1 or is_random:
            return False
        [node] = inputs
    return node is not place


def descendants(nodes: Sequence[Node]) -> set[Node]:
    """All that is made from any of them."""
    found: set[Node] = set()
    unvisited = list(nodes)
    while unvisited:
        users = unvisited.pop().users.keys() - found
        found |= users
        unvisited += users
    return found


def size_arguments(graph: Graph, shape: Sequence[Any]) -> list[Any] | None:
    """The shape as `reshape` takes it, unless the graph's inputs name too few of its sizes."""
    symbols = [n for n in graph.find_nodes(op="placeholder") if isinstance(value(n), torch.SymInt)]
    sizes = [
        size
        if isinstance(size, int)
        else next((symbol for symbol in symbols if are_equal(value(symbol), size)), -1)
        for size in shape
    ]
    # No size can be inferred from no elements.
    return sizes if sizes.count(-1) <= (0 if 0 in sizes else 1) else None
