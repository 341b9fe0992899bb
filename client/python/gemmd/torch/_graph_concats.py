"""Has Inductor write the two halves of a gate's gradient in place, for the experts' products.

Left to itself, it makes a kernel with a branch for each half. That reads the inputs twice, and does
not join the kernel that reads them for the routing weights' gradient.
"""

from typing import Any

import torch
from torch import Tensor
from torch._inductor import ir
from torch._inductor.lowering import register_lowering
from torch.fx import Graph, Node

from gemmd.torch._graph_builder import Builder
from gemmd.torch._graph_nodes import are_equal, aten, is_dense, value


def _side_by_side(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts, 1)


def _lower(parts: list[Any]) -> Any:
    return ir.TensorBox(ir.ConcatKernel.create(parts, 1))


# The op is gone from the code that Inductor generates, so code from its cache does not need it.
_library: Any = torch.library.Library("gemmd", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define("side_by_side(Tensor[] parts) -> Tensor")
_library.impl("side_by_side", _side_by_side, "CompositeExplicitAutograd")
register_lowering(torch.ops.gemmd.side_by_side.default, type_promotion_kind=None)(_lower)


def _has_two_halves(node: Node) -> bool:
    if node.target is not aten.cat.default or node.args[1:] not in ((1,), (-1,)):
        return False
    whole, halves = value(node), [value(half) for half in node.all_input_nodes]
    return (
        len(halves) == 2
        and is_dense(whole)
        and are_equal(halves[0].shape, halves[1].shape)
        and all(half.dtype == whole.dtype for half in halves)
    )


def write_halves_in_place(graph: Graph) -> None:
    for product in graph.find_nodes(op="call_function", target=torch.ops.gemmd.stack_rows.default):
        rows = product.all_input_nodes[0]
        if _has_two_halves(rows):
            rows.replace_all_uses_with(
                Builder(rows).call(torch.ops.gemmd.side_by_side.default, rows.args[0])
            )
            graph.erase_node(rows)
