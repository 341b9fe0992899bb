"""The graph pass: each product takes over what its kernel can do, and becomes the fused op."""

import itertools
import operator

import torch
from torch._inductor.pattern_matcher import stable_topological_sort
from torch.fx import Graph, Node

from gemmd.torch._forms import INTERLEAVED, PAIRINGS
from gemmd.torch._fused_op import fused_op
from gemmd.torch._graph_activations import take_activations
from gemmd.torch._graph_builder import Builder
from gemmd.torch._graph_concats import write_halves_in_place
from gemmd.torch._graph_gradients import rearrange_gradients
from gemmd.torch._graph_nodes import are_equal, aten, value
from gemmd.torch._graph_products import (
    Product,
    Products,
    find_gradients,
    find_products,
    take_biases,
    take_residuals,
)
from gemmd.torch._graph_siblings import needs_own_memory, take_siblings


class _Writer(Builder):
    """Adds the nodes of one product before `root`, whose elements it yields."""

    def __init__(self, product: Product, root: Node) -> None:
        super().__init__(product.first, root)
        self._product, self._root = product, root

    def _part(self, node: Node, part: slice, is_copied: bool) -> Node:
        view = self.call(aten.slice.Tensor, node, -1, part.start, part.stop, part.step or 1)
        return self.copied(view) if is_copied else view

    def _biases(self) -> list[Node | None]:
        pairing, biases = self._product.form.pairing, self._product.biases
        if pairing not in PAIRINGS:
            return list(biases)
        halves = PAIRINGS[pairing](self._product.columns)
        return [biases[0] and self._part(biases[0], h, pairing in INTERLEAVED) for h in halves]

    def _residual(self) -> Node | None:
        """With the result's columns."""
        product = self._product
        columns = product.columns // 2 if product.form.pairing in PAIRINGS else product.columns
        if product.residual is None or are_equal(value(product.residual).shape[-1:], (columns,)):
            return product.residual
        return self.call(aten.reshape.default, product.residual, [-1, columns])

    def write(self) -> dict[Node, Node]:
        """Returns the new node for each one that the product stands for."""
        product = self._product
        tensors = (product.x, list(product.weights), self._biases(), self._residual())
        form = (*product.form[:-1], list(product.form.packed))
        choices = (product.on_miss, product.stored, product.is_joined, *form)
        call = self.call(fused_op, *tensors, list(product.scales), *choices)
        results = [self.call(operator.getitem, call, i) for i in range(len(value(call)))]
        new = dict(zip((self._root, *product.kept), results, strict=True))
        if product.siblings:
            bounds = itertools.pairwise([0, *itertools.accumulate(product.widths)])
            new = {
                old: self._part(results[0], slice(*ends), needs_own_memory(old))
                for old, ends in zip(product.siblings, bounds, strict=True)
            }
        return {old: self.shaped(node, value(old).shape) for old, node in new.items()}


def _write(graph: Graph, products: Products) -> None:
    replacements: dict[Node, Node] = {}
    for root, product in products.items():
        replacements |= _Writer(product, root).write()
    for old, new in replacements.items():
        old.replace_all_uses_with(new)
    stable_topological_sort(graph)
    graph.eliminate_dead_code()


def _needs_fused_op(root: Node, product: Product) -> bool:
    is_ours = product.first.target is torch.ops.gemmd.linear.default
    return is_ours or product.stored or not product.is_plain or root is not product.first


def fuse_graph(graph: Graph, aten_on_miss: str | None) -> None:
    """With `aten_on_miss`, PyTorch's own products are taken too, where there is a gain."""
    write_halves_in_place(graph)
    if gradients := find_gradients(graph):
        _write(graph, rearrange_gradients(graph, gradients))
    if products := find_products(graph, aten_on_miss):
        for take in (take_biases, take_activations, take_residuals, take_siblings):
            take(graph, products)
        _write(graph, {n: each for n, each in products.items() if _needs_fused_op(n, each)})
