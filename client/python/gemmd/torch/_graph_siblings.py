"""Finds products of one input, such as attention's three or a layer and its adapter."""

import math
import operator
from collections import defaultdict
from dataclasses import replace

from torch.fx import Graph, Node

from gemmd.torch._fused import MOST_SIBLINGS
from gemmd.torch._graph_nodes import RESHAPES, are_equal, aten, before_reshapes, value, writes
from gemmd.torch._graph_products import Product, Products, is_thin, kind_of, merged

# With more, an adapter's tiles cost its layer another wave, which is dearer than a launch.
_MOST_TOKENS_WITH_ADAPTER = 512

# Views that mean the same whatever the strides of their input are.
_STRIDE_FREE = (
    *RESHAPES,
    aten.permute.default,
    aten.t.default,
    aten.expand.default,
    aten.slice.Tensor,
    aten.select.int,
    aten.split.Tensor,
    aten.split_with_sizes.default,
    operator.getitem,
)
# In the names of ops that see their first input's strides, or that Inductor may run in place.
_STRIDE_BOUND = ("strided", "index_put", "scatter")


def _ends_a_run(node: Node) -> bool:
    """Every block's keys may come from one encoder's output, and need not all be held at once."""
    if node.target is aten.bmm.default:
        # An outer product is not attention's. Rotary angles are one, and may come after the query.
        return not are_equal(value(node.all_input_nodes[0]).shape[-1], 1)
    return writes(node) or "attention" in str(node.target)


def _starts_an_adapter(product: Product, inputs: set[Node]) -> bool:
    """Whether it is thin, and its result is one of these inputs of products."""
    is_bare = product.biases == (None,) and not product.form.packed
    k = value(product.x).shape[-1]
    return is_bare and product.first in inputs and is_thin(product.columns, k)


def _has_many_tokens(product: Product) -> bool:
    """A symbol counts as the size that it was traced with, since only speed depends on this."""
    sizes = [getattr(getattr(n, "node", None), "hint", n) for n in value(product.x).shape[:-1]]
    return math.prod(size or 0 for size in sizes) > _MOST_TOKENS_WITH_ADAPTER


def _merge(products: Products, group: list[Node], is_joined: bool) -> None:
    if len(group) > 1 and (product := merged([products[node] for node in group])):
        for node in group:
            del products[node]
        products[product.first] = replace(product, siblings=tuple(group), is_joined=is_joined)


def take_siblings(graph: Graph, products: Products) -> None:
    runs: defaultdict[object, list[Node]] = defaultdict(list)
    ends = 0
    for node in graph.nodes:
        ends += node.op == "call_function" and _ends_a_run(node)
        if (product := products.get(node)) and product.is_plain and product.takes_siblings:
            runs[ends, kind_of(product), product.biases == (None,)].append(node)
    inputs = {before_reshapes(product.x)[-1] for product in products.values()}
    for run in runs.values():
        # A tile cannot span thin siblings, and one for each would be mostly empty.
        thin = [node for node in run if _starts_an_adapter(products[node], inputs)]
        if len(thin) > 1 or (thin and _has_many_tokens(products[thin[0]])):
            run[:] = [node for node in run if node not in thin]
            _merge(products, thin, is_joined=True)
        run.sort(key=lambda node: -products[node].columns)
        for start in range(0, len(run), MOST_SIBLINGS):
            _merge(products, run[start : start + MOST_SIBLINGS], is_joined=False)


def needs_own_memory(node: Node) -> bool:
    """Whether a user could tell the node from a view of some columns of a wider matrix."""
    for user in node.users:
        if user.target in _STRIDE_FREE:
            if user.target is not aten.clone.default and needs_own_memory(user):
                return True
        elif getattr(user.target, "namespace", None) not in ("aten", "prims", "gemmd"):
            return True  # Among these is the graph's output.
        elif (
            getattr(user.target, "is_view", False)
            or (node in user.args[:1] and any(word in str(user.target) for word in _STRIDE_BOUND))
            or writes(user)
        ):
            return True
    return False
