"""Finds the activations and the gates that follow a graph's products."""

import operator
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Graph, Node
from torch.utils._python_dispatch import _disable_current_modes

from gemmd.torch._forms import INTERLEAVED, PAIRINGS
from gemmd.torch._graph_nodes import (
    CASTS,
    RESHAPES,
    are_equal,
    aten,
    before_reshapes,
    can_precede,
    is_tensor,
    value,
)
from gemmd.torch._graph_products import Product, Products, can_stand_for, merged
from gemmd.torch._probes import activation_of, gate_of, probes

_CONTINUOUS = {
    getattr(aten, name)
    for names in (
        "add sub rsub mul div neg reciprocal pow abs exp tanh erf erfc sigmoid",
        "relu gelu silu clamp clamp_min clamp_max minimum maximum",
    )
    for name in names.split()
}
_SPLITS = (aten.split.Tensor, aten.split_with_sizes.default)
_MOST_STEPS = 48


class _Input(NamedTuple):
    """Some of a product's columns, or all."""

    source: Node
    columns: range
    way: list[Node]  # The nodes between the two.


def _is_number(node: Node) -> bool:
    return node.target is aten.full.default and isinstance(node.args[1], int | float)


def _is_step(node: Node) -> bool:
    """Whether the node is a continuous function of its inputs' elements at the same place."""
    if node.target in RESHAPES:
        return True
    inputs = [each for each in node.all_input_nodes if not _is_number(each)]
    is_listed = node.target in CASTS or getattr(node.target, "overloadpacket", 0) in _CONTINUOUS
    return (
        is_listed
        and "rounding_mode" not in node.kwargs
        and is_tensor(node)
        and all(is_tensor(n) and are_equal(value(n).shape, value(node).shape) for n in inputs)
    )


def _cut_of(node: Node) -> tuple[Node, slice, list[Node]] | None:
    """For a part of another node's last axis: that node, the part, and the nodes that cut it."""
    args: Any = node.args
    if node.target is aten.slice.Tensor:
        args = (*args, *(0, None, None, 1)[len(args) - 1 :])  # With the defaults.
        whole, axis, part, way = args[0], args[1], slice(*args[2:]), [node]
    elif node.target is operator.getitem and args[0].target in _SPLITS:
        whole, _, axis = (*args[0].args, 0)[:3]
        widths = [piece.shape[-1] for piece in value(args[0])]
        part, way = slice(sum(widths[: args[1]]), sum(widths[: args[1] + 1])), [node, args[0]]
    else:
        return None
    is_fixed = all(isinstance(end, int | None) for end in (part.start, part.stop, part.step))
    return (whole, part, way) if is_fixed and axis in (-1, value(whole).dim() - 1) else None


def _input_at(node: Node, products: Products) -> _Input | None:
    whole, part, way = _cut_of(node) or (node, slice(None), [])
    *reshapes, source = before_reshapes(whole)
    if source not in products or not products[source].is_plain:
        return None
    columns = products[source].columns
    if way and not are_equal(value(whole).shape[-1], columns):
        return None
    return _Input(source, range(columns)[part], way + reshapes)


def _steps_to(root: Node, products: Products) -> tuple[list[Node], dict[Node, _Input]] | None:
    """The nodes that compute the root, in order, if their only inputs are products."""
    steps: set[Node] = set()
    inputs, waiting = {}, [root]
    dtypes = (value(root).dtype, torch.float32, torch.float64)  # No coarser rounding is left out.
    while waiting:
        node = waiting.pop()
        if found := _input_at(node, products):
            inputs[node] = found
        elif _is_number(node):
            continue
        elif not _is_step(node) or value(node).dtype not in dtypes or len(steps) > _MOST_STEPS:
            return None
        elif node not in steps:
            steps.add(node)
            waiting += node.all_input_nodes[:1] if node.target in RESHAPES else node.all_input_nodes
    return sorted(steps), inputs


def _evaluate(steps: list[Node], known: dict[Node, Tensor]) -> Tensor:
    for step in steps:
        for number in filter(_is_number, step.all_input_nodes):
            known[number] = torch.tensor(number.args[1], dtype=torch.float64, device="cpu")
        if step.target in RESHAPES or step.target in CASTS:
            known[step] = known[step.all_input_nodes[0]]
        else:
            op: Any = step.target
            known[step] = op(*torch.fx.map_arg(step.args, known.__getitem__), **step.kwargs)
    return known[steps[-1]]


def _gated(up: _Input, gate: _Input, products: Products) -> Product | None:
    """The product that has the weights of both."""
    ours, theirs = products[up.source], products[gate.source]
    every = range(ours.columns)
    if not ours.takes_gate:
        return None
    if up.source is gate.source:
        if ours.form.packed:  # Such a weight is not cut in halves.
            return None
        for pairing, cut in PAIRINGS.items():
            if [every[half] for half in cut(len(every))] == [up.columns, gate.columns]:
                return replace(ours, form=ours.form._replace(pairing=pairing))
        return None
    both = merged([ours, theirs])
    if both is None or not up.columns == gate.columns == every == range(theirs.columns):
        return None
    return replace(both, form=both.form._replace(pairing="apart"))


def _recognise(
    steps: list[Node], inputs: dict[Node, _Input], products: Products
) -> tuple[Product, list[Node]] | None:
    """The fused product, and the node that each of its weights gave."""
    distinct = list({each[:2]: each for each in inputs.values()}.values())
    if len(distinct) > 2:
        return None
    with _disable_current_modes():
        given = {each[:2]: probe for each, probe in zip(distinct, probes(), strict=False)}
        result = _evaluate(steps, {node: given[each[:2]] for node, each in inputs.items()})
        if len(distinct) == 1:
            [only], product = distinct, products[distinct[0].source]
            name = activation_of(result, given[only[:2]])
            if name is None or only.columns != range(product.columns):
                return None
            return replace(product, form=product.form._replace(activation=name)), [only.source]
        for up, gate in (distinct, distinct[::-1]):
            name = gate_of(result, given[up[:2]], given[gate[:2]])
            if name and (both := _gated(up, gate, products)):
                sources = list(dict.fromkeys([up.source, gate.source]))
                return replace(both, form=both.form._replace(activation=name)), sources
    return None


def _take(root: Node, products: Products) -> None:
    if not (found := _steps_to(root, products)) or not all(found):
        return
    steps, inputs = found
    if not (recognised := _recognise(steps, inputs, products)):
        return
    product, sources = recognised
    views = {node for each in inputs.values() for node in (each.source, *each.way)}
    inner = {*steps, *views}
    shared = {node for node in inner - {root} if not inner.issuperset(node.users)}
    if not shared <= views or not can_stand_for(product, root):
        return
    if product.form.pairing in INTERLEAVED and (shared or not _has_rows_apart(product)):
        return
    if shared:
        if not all(can_precede(bias, product.first) for bias in product.biases):
            return
        product = replace(product, form=product.form._replace(keeps=True), kept=tuple(sources))
    for source in sources:
        del products[source]
    products[root] = product


def _has_rows_apart(product: Product) -> bool:
    """Whether every other output's weights are a matrix with a contiguous axis."""
    return bool(value(product.weights[0]).stride(0 if product.form.transposed else 1) == 1)


def take_activations(graph: Graph, products: Products) -> None:
    """Later nodes go first, so that a gate is found before the activation inside it."""
    for node in reversed(graph.nodes):
        if node.target not in RESHAPES and node not in products and _is_step(node):
            _take(node, products)
