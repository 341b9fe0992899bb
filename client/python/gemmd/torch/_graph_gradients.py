"""Rearranges the products of a backward pass, so that they make fewer passes over wide tensors."""

import itertools
import operator
from collections import defaultdict
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Graph, Node

from gemmd.torch._graph_builder import Builder
from gemmd.torch._graph_nodes import (
    CASTS,
    RESHAPES,
    are_equal,
    aten,
    before_reshapes,
    between,
    columns_of,
    descendants,
    elements_of,
    is_dense,
    is_tensor,
    value,
    writes,
)
from gemmd.torch._graph_products import Products, is_thin

_ROW_ALIGNMENT_BYTES = 16  # A GPU's kernels repack an operand whose rows have less.
_CACHE_LINE_BYTES = 128
_ALPHA = 5  # Its place among the arguments of a weight's gradient.


def _weight_gradients(graph: Graph) -> list[Node]:
    """Those that are offered to the pass."""
    nodes = graph.find_nodes(op="call_function", target=torch.ops.gemmd.weight_grad.default)
    return [node for node in nodes if any(node.args[4:5])]


def _operand(node: Node, place: int) -> Node:
    operand = node.args[place]
    assert isinstance(operand, Node)
    return operand


def _alpha_of(node: Node) -> Any:
    return (*node.args, 1.0)[_ALPHA]


def _set_operand(node: Node, place: int, operand: Node, factor: float = 1.0) -> None:
    args = [*node.args[:_ALPHA], _alpha_of(node) * factor]
    args[place] = operand
    node.args = tuple(args)
    # Inductor gives an op's operands the strides that they have here.
    node.meta["eager_input_vals"] = torch.fx.map_arg(node.args, value), {}


def _is_unwritten(nodes: list[Node]) -> bool:
    """Whether nothing is changed in place from the first of them to the last."""
    return min(nodes) is max(nodes) or not any(map(writes, between(min(nodes), max(nodes))))


def _unscaled(operand: Node, user: Node) -> tuple[Node, float] | None:
    """What an operand is a multiple of, as a matrix, and the number."""
    scaled = before_reshapes(operand)[-1]
    if scaled.target is not aten.mul.Tensor:
        return None
    source, factor = scaled.args
    if not isinstance(source, Node) or not isinstance(factor, int | float) or factor == 0:
        return None
    if value(source).dtype != value(operand).dtype or not _is_unwritten([scaled, user]):
        return None
    shape = [-1, columns_of(operand)]
    return Builder(operand, user).call(aten.reshape.default, source, shape), float(factor)


def _take_factors(graph: Graph, products: Products) -> None:
    """An adapter's gradients start from a multiple of its layer's, which need not be stored."""
    for node, product in products.items():
        k = value(product.x).shape[-1]
        if is_thin(product.columns, k) and (found := _unscaled(product.x, node)):
            form = product.form._replace(alpha=found[1])
            products[node] = replace(product, x=found[0], form=form)
    for node in _weight_gradients(graph):
        for place in () if node.args[2] else (0, 1):  # Sums of columns have no factor.
            operand, columns = _operand(node, place), value(_operand(node, 1 - place)).shape[1]
            if is_thin(columns, value(operand).shape[1]) and (found := _unscaled(operand, node)):
                _set_operand(node, place, *found)


def _is_sum(node: Node) -> bool:
    terms = node.all_input_nodes
    if node.target is not aten.add.Tensor or node.kwargs or not len(terms) == len(node.args) == 2:
        return False
    whole = value(node)
    return all(map(is_tensor, terms)) and all(
        term.dtype == whole.dtype and are_equal(term.shape, whole.shape) and is_dense(term)
        for term in map(value, terms)
    )


def _place_in_sum(node: Node) -> tuple[Node, Node] | None:
    """The term that is all that becomes of the node, and the last of the sums that it goes into."""
    term = node
    while len(term.users) == 1 and next(iter(term.users)).target in (*RESHAPES, *CASTS):
        [term] = term.users
    total = term
    while len(total.users) == 1 and _is_sum(next(iter(total.users))):
        [total] = total.users
    return (term, total) if total is not term and value(term).is_floating_point() else None


class _Adapters:
    """Joins the gradients of the first products of adapters that have one input."""

    def __init__(self, graph: Graph, products: Products) -> None:
        self._graph, self._products = graph, products
        self._joined: dict[tuple[Node, ...], Node] = {}

    def _thin_source(self, operand: Node, wide: Any) -> Node | None:
        """The product that the operand is, if it has few columns beside `wide`."""
        source, columns = before_reshapes(operand)[-1], value(operand).shape[-1]
        if source not in self._products or not are_equal(self._products[source].columns, columns):
            return None
        return source if is_thin(columns, wide) else None

    def _side_by_side(self, sources: list[Node]) -> Node:
        if tuple(sources) not in self._joined:
            builder = Builder(sources[-1], sources[-1].next)
            rows = [builder.rows(source) for source in sources]
            self._joined[tuple(sources)] = builder.call(aten.cat.default, rows, 1)
        return self._joined[tuple(sources)]

    def join_input_gradients(self) -> None:
        """A sum of products is one product, of their operands joined along K."""
        sums: defaultdict[object, list[tuple[Node, Node, Node]]] = defaultdict(list)
        for node, product in self._products.items():
            source = self._thin_source(product.x, product.columns)
            if source is not None and (place := _place_in_sum(node)):
                kind = product.columns, value(node).dtype, value(node).device, product.form
                sums[place[1], kind, product.on_miss].append((source, node, place[0]))
        for group in sums.values():
            sources, nodes, terms = map(list, zip(*sorted(group), strict=True))
            if len(nodes) == 1 or not _is_unwritten([*sources, *nodes]):
                continue
            last = self._products[max(nodes)]
            weights = [self._products[node].weights[0] for node in nodes]
            axis = 0 if last.form.transposed else 1
            weight = Builder(last.first).call(aten.cat.default, weights, axis)
            x = self._side_by_side(sources)
            self._products[last.first] = replace(last, x=x, weights=(weight,))
            for node, term in zip(nodes, terms, strict=True):
                if node is not last.first:
                    self._drop(node, term)

    def _drop(self, node: Node, term: Node) -> None:
        [total] = term.users
        [rest] = set(total.all_input_nodes) - {term}
        total.replace_all_uses_with(rest)
        self._graph.erase_node(total)
        del self._products[node]

    def join_weight_gradients(self) -> None:
        """They are rows of one product, which reads the adapters' input once."""
        groups: defaultdict[object, list[tuple[Node, Node]]] = defaultdict(list)
        for node in _weight_gradients(self._graph):
            a, b = _operand(node, 0), _operand(node, 1)
            source = self._thin_source(a, value(b).shape[1])
            if source is not None and not node.args[2]:
                kind = elements_of(b), columns_of(b), node.args[3], _alpha_of(node)
                groups[kind].append((source, node))
        for group in groups.values():
            sources, nodes = map(list, zip(*sorted(group), strict=True))
            if len(nodes) == 1 or not _is_unwritten([*sources, *nodes]):
                continue
            if not descendants(nodes).isdisjoint(sources):
                continue  # One adapter's weight is computed from another's output.
            last, a = max(nodes), self._side_by_side(sources)
            builder = Builder(a, last)
            whole = builder.call(operator.getitem, builder.call(last.target, a, *last.args[1:]), 0)
            widths = (self._products[source].columns for source in sources)
            bounds = itertools.pairwise([0, *itertools.accumulate(widths)])
            for node, ends in zip(nodes, bounds, strict=True):
                part = builder.call(aten.slice.Tensor, whole, 0, *ends)
                # Inductor misreads a view with an offset that a branch or a region returns.
                if "user_visible_output_idxs" not in self._graph.output_node().meta:
                    part = builder.copied(part)
                for user in [user for user in node.users if user.args[1] == 0]:
                    user.replace_all_uses_with(part)
                    self._graph.erase_node(user)
                if not node.users:
                    self._graph.erase_node(node)


def _pad_rows(graph: Graph, products: Products) -> None:
    """One copy with aligned rows serves both of a layer's gradients. Each would make its own."""
    unaligned = {
        (elements_of(product.x), columns_of(product.x)): node
        for node, product in products.items()
        if columns_of(product.x) * value(product.x).itemsize % _ROW_ALIGNMENT_BYTES
    }
    for node, place in itertools.product(_weight_gradients(graph), (0, 1)):
        rows = _operand(node, place)
        columns = columns_of(rows)
        other = unaligned.pop((elements_of(rows), columns), None)
        if other is not None and _is_unwritten([node, other]):
            builder = Builder(rows, node)
            extra = -columns % (_CACHE_LINE_BYTES // value(rows).itemsize)
            padded = builder.call(aten.constant_pad_nd.default, rows, [0, extra])
            view = builder.call(aten.slice.Tensor, padded, 1, 0, columns)
            _set_operand(node, place, view)
            products[other] = replace(products[other], x=view)


def rearrange_gradients(graph: Graph, products: Products) -> Products:
    """Takes the products for inputs' gradients, and returns those that have changed.

    The graph's nodes may then be out of order.
    """
    before = dict(products)
    _take_factors(graph, products)
    adapters = _Adapters(graph, products)
    adapters.join_weight_gradients()  # First, while the graph still shows what depends on what.
    adapters.join_input_gradients()
    _pad_rows(graph, products)
    return {node: product for node, product in products.items() if product is not before[node]}
