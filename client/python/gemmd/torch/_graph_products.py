"""Finds a graph's products, and the sums that their kernels can take over."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.fx import Graph, Node

from gemmd import _packed
from gemmd.torch._eager import LAYER_DTYPES
from gemmd.torch._forms import Form, widths_of
from gemmd.torch._graph_nodes import (
    are_equal,
    aten,
    before_reshapes,
    between,
    can_precede,
    elements_of,
    is_dense,
    is_tensor,
    number,
    size_arguments,
    untransposed,
    value,
    writes,
)

_MOST_THIN_COLUMNS = 128


@dataclass(frozen=True)
class Product:
    """One call of the fused op, as far as it has grown."""

    first: Node  # The earliest node that it stands for.
    x: Node
    weights: tuple[Node, ...]
    biases: tuple[Node | None, ...]  # One for each weight.
    on_miss: str
    stored: bool
    form: Form = field(default_factory=Form)
    residual: Node | None = None
    kept: tuple[Node, ...] = ()  # The nodes that the further results stand for.
    siblings: tuple[Node, ...] = ()  # Those that lie side by side in the result.
    scales: tuple[Node | None, ...] = ()  # One for each quantised weight.
    is_joined: bool = False  # The siblings' weights are copied into one at each call.

    @property
    def is_plain(self) -> bool:
        return self.form.activation == "none" and self.residual is None and not self.siblings

    @property
    def columns(self) -> int:
        """Of its first weight's product."""
        return self.widths[0]

    @property
    def widths(self) -> list[int]:
        return widths_of(self.form, [value(weight) for weight in self.weights])

    @property
    def packing(self) -> _packed.Form | None:
        """That of its first weight, if that is quantised."""
        return _packed.Form.of_text(self.form.packed[0]) if self.form.packed else None

    @property
    def takes_siblings(self) -> bool:
        """Siblings go with no scales. Weights that each have an order of K would be unpacked."""
        if self.packing is None:
            return True
        return bool(self.packing.fields) and not dict(self.packing.fields).get("act_order")

    @property
    def takes_gate(self) -> bool:
        """Hopper's kernels widen a plain 8-bit weight in registers only if it has no gate."""
        return self.takes_siblings or self.form.quantize_a != "none"


# Each by the node whose elements it yields, in their order.
Products = dict[Node, Product]


def is_thin(columns: Any, wide: Any) -> bool:
    """Whether a product between these two sizes costs little but a pass over its wide side."""
    return 0 < number(columns) <= min(_MOST_THIN_COLUMNS, number(wide) // 4)


def can_stand_for(product: Product, node: Node) -> bool:
    """Whether a new dense tensor, made as late as the node is, means what the node does."""
    result, x = value(node), value(product.x)
    return (
        (result.dtype, result.device) == (x.dtype, x.device)
        and is_dense(result)
        and size_arguments(node.graph, result.shape) is not None
        and (node is product.first or not any(map(writes, between(product.first, node))))
    )


def kind_of(product: Product) -> object:
    """What plain products must have in common to be one call."""
    weight = value(product.weights[0])
    if product.packing is not None:
        scale = product.scales[0]
        scaling = None if scale is None else (value(scale).dtype, tuple(value(scale).shape))
        storage = product.packing._replace(n=0), weight.stride(-1) == 1, scaling
        return elements_of(product.x), storage, product.form._replace(packed=()), product.on_miss
    k = weight.shape[0 if product.form.transposed else 1]
    is_k_major = (weight.stride(1) == 1) != product.form.transposed
    return elements_of(product.x), k, product.form, is_k_major, product.on_miss


def merged(parts: list[Product]) -> Product | None:
    """One product for several of one input, unless a weight of one depends on another."""
    earliest = min(parts, key=lambda part: part.first)
    weights = tuple(part.weights[0] for part in parts)
    biases = tuple(part.biases[0] for part in parts)
    scales = tuple(scale for part in parts for scale in part.scales)
    if len(set(map(kind_of, parts))) > 1:
        return None
    if not all(can_precede(node, earliest.first) for node in (*weights, *biases, *scales)):
        return None
    stored = all(part.stored for part in parts)
    form = earliest.form._replace(packed=tuple(text for part in parts for text in part.form.packed))
    return replace(
        earliest, weights=weights, biases=biases, stored=stored, form=form, scales=scales
    )


def _is_input(x: Any, bias: Any, k: int, n: int) -> bool:
    """Whether the two go with a weight of these sizes."""
    return (
        x.dtype in LAYER_DTYPES
        and x.device.type in ("cpu", "cuda")
        and x.layout == torch.strided
        and are_equal(x.shape[-1:], (k,))
        and (
            bias is None or (_are_alike(x, bias) and are_equal(bias.shape, (n,)) and is_dense(bias))
        )
    )


def _are_alike(x: Any, other: Any) -> bool:
    return (x.dtype, x.device, x.layout) == (other.dtype, other.device, other.layout)


def _is_layer(x: Any, weight: Any, bias: Any, transposed: bool) -> bool:
    """Anything else is left to raise, or to fall back, as it would have."""
    if weight.dim() != 2 or not all(isinstance(size, int) and size > 0 for size in weight.shape):
        return False
    k, n = weight.shape if transposed else weight.shape[::-1]
    is_readable = is_dense(weight) or is_dense(weight.t())
    return _is_input(x, bias, k, n) and _are_alike(x, weight) and is_readable


def _is_unwritten_input(node: Node) -> bool:
    """A graph that writes a weight does so in its last nodes, or earlier and in place."""
    return node.op == "placeholder" and not any(map(writes, node.users))


def _packed_product_at(node: Node) -> Product | None:
    """Only of one matrix, with its groups along K."""
    args: Any = node.args
    x, text, data, scale, bias, ids, transposed, quantize_a, on_miss = args[:9]
    packing = _packed.Form.of_text(text)
    if ids is not None or transposed != packing.transposed or not is_tensor(node):
        return None
    arrays = [value(each) for each in (data, scale) if each is not None]
    is_matrix = arrays[0].dim() == (1 if packing.fields else 2) and packing.k * packing.n > 0
    if not is_matrix or not _is_input(value(x), bias and value(bias), packing.k, packing.n):
        return None
    for array in arrays:
        if array.device != value(x).device or not all(isinstance(n, int) for n in array.shape):
            return None
    form = Form(quantize_a=quantize_a, packed=(packing.texts()[0],))
    stored = all(_is_unwritten_input(each) for each in (data, scale) if each is not None)
    product = Product(node, x, (data,), (bias,), on_miss, stored, form, scales=(scale,))
    return product if can_stand_for(product, node) else None


def _is_gradient(node: Node) -> bool:
    return node.target is torch.ops.gemmd.linear.default and any(node.args[6:])


def _product_at(node: Node, aten_on_miss: str | None) -> Product | None:
    args: Any = node.args
    if node.target is torch.ops.gemmd.packed.default and any(args[9:]):
        return _packed_product_at(node)
    if node.target is torch.ops.gemmd.linear.default and len(args) > 4 and args[4]:
        x, matrix, bias, on_miss = args[:4]
        weight, transposed = untransposed(matrix)
        stored = any(args[5:6]) and _is_unwritten_input(weight)
    elif aten_on_miss and node.target in (aten.mm.default, aten.addmm.default) and not node.kwargs:
        bias, x, matrix = args if len(args) == 3 else (None, args[0], args[1])
        if not (is_tensor(x) and is_dense(value(x))):
            return None
        weight, is_turned = untransposed(matrix)
        on_miss, transposed, stored = aten_on_miss, not is_turned, False
    else:
        return None
    if not (is_tensor(node) and is_tensor(weight)):
        return None
    if not _is_layer(value(x), value(weight), bias and value(bias), transposed):
        return None
    product = Product(node, x, (weight,), (bias,), on_miss, stored, Form(transposed))
    return product if can_stand_for(product, node) else None


def find_products(graph: Graph, aten_on_miss: str | None) -> Products:
    """All but the gradients of layers' inputs."""
    found = ((n, _product_at(n, aten_on_miss)) for n in graph.nodes if not _is_gradient(n))
    return {node: product for node, product in found if product is not None}


def find_gradients(graph: Graph) -> Products:
    found = ((node, _product_at(node, None)) for node in graph.nodes if _is_gradient(node))
    return {node: product for node, product in found if product is not None}


def _sole_source(node: Node) -> Node | None:
    """What the node is a reshape of, if nothing else uses that on the way."""
    chain = before_reshapes(node)
    return chain[-1] if all(len(link.users) == 1 for link in chain) else None


def _sums(graph: Graph) -> list[tuple[Node, Node, Node]]:
    """Each sum of two tensors of one type, with them in both orders: the later one first."""
    sums = []
    for node in graph.find_nodes(op="call_function", target=aten.add.Tensor):
        terms = node.all_input_nodes
        if len(terms) == len(node.args) == 2 and not node.kwargs and all(map(is_tensor, terms)):
            early, late = sorted(terms)
            if len({(value(term).dtype, value(term).device) for term in terms}) == 1:
                sums += [(node, late, early), (node, early, late)]
    return [each for each in sums if are_equal(value(each[0]).shape, value(each[1]).shape)]


def _grow(products: Products, source: Node, node: Node, **changes: Any) -> None:
    if node not in products and can_stand_for(products[source], node):
        products[node] = replace(products.pop(source), **changes)


def take_biases(graph: Graph, products: Products) -> None:
    for node, term, bias in _sums(graph):
        source = _sole_source(term)
        if source is not None and source in products and products[source].biases == (None,):
            wanted = (products[source].columns,)
            shapes = (value(bias).shape, value(term).shape[-1:])
            if all(are_equal(shape, wanted) for shape in shapes) and is_dense(value(bias)):
                _grow(products, source, node, biases=(bias,))


def _scaled_source(term: Node, products: Products) -> tuple[Node | None, float]:
    """An adapter's product is multiplied by a number before it is added."""
    source = _sole_source(term)
    if source is None or source in products or source.target is not aten.mul.Tensor:
        return source, 1.0
    scaled, factor = source.args
    if isinstance(scaled, Node) and isinstance(factor, int | float):
        inner = _sole_source(scaled)
        if inner in products and products[inner].is_plain and products[inner].biases == (None,):
            return inner, float(factor)
    return None, 1.0


def take_residuals(graph: Graph, products: Products) -> None:
    for node, term, residual in _sums(graph):
        source, alpha = _scaled_source(term, products)
        if source is None or source not in products:
            continue
        product = products[source]
        # The residual could be made from a kept result.
        is_free = product.residual is None and not product.kept
        if is_free and are_equal(value(residual).shape, value(node).shape):
            _grow(
                products, source, node, residual=residual, form=product.form._replace(alpha=alpha)
            )
