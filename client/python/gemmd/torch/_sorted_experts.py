"""An expert layer on rows that are sorted by expert, as the gradient of a stack needs them.

Only the products are gemmd's ops, so the compiler fuses the steps between them as it likes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemmd.torch._expert_ops import stack_rows_op


def _sum_of_choices(rows: Tensor, places: Tensor, has_expert: Tensor) -> Tensor:
    if type(rows) is Tensor:  # The compiler traces with a subclass.
        return rows[places].masked_fill_(~has_expert[..., None], 0).sum(1, dtype=rows.dtype)
    # Inductor reads whole rows for these terms, and does not for a reduction along the middle axis.
    total = rows.new_zeros((places.shape[0], rows.shape[1]), dtype=torch.float32)
    for place, counts in zip(places.unbind(1), has_expert.unbind(1), strict=True):
        total = total + torch.where(counts[:, None], rows[place], 0)
    return total.to(rows.dtype)


# Each of these two is the other's gradient. PyTorch's own would add in no fixed order.
class _Spread(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, tokens: Tensor, places: Tensor, has_expert: Tensor) -> Tensor:
        ctx.save_for_backward(tokens, places, has_expert)
        if type(x) is Tensor:
            return x.index_select(0, tokens)
        # Inductor then reads each token once, where a gather would find it gone from the cache.
        return x.new_empty((tokens.shape[0], x.shape[1])).index_put((places,), x[:, None])

    @staticmethod
    def backward(ctx: Any, grads: Tensor) -> tuple[Tensor | None, ...]:
        return torch.ops.gemmd.collect_rows(grads, *ctx.saved_tensors), None, None, None


class _Collect(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, tokens: Tensor, places: Tensor, has: Tensor) -> Tensor:
        ctx.save_for_backward(tokens, places, has)
        return _sum_of_choices(rows, places, has)

    @staticmethod
    def backward(ctx: Any, grads: Tensor) -> tuple[Tensor | None, ...]:
        return torch.ops.gemmd.spread_rows(grads, *ctx.saved_tensors), None, None, None


# As composite ops they pass Dynamo whole, and Inductor still sees their steps.
_library: Any = torch.library.Library("gemmd", "FRAGMENT")  # type: ignore[no-untyped-call]
for _name, _function in (("spread_rows", _Spread), ("collect_rows", _Collect)):
    _library.define(f"{_name}(Tensor x, Tensor tokens, Tensor places, Tensor has_expert) -> Tensor")
    _library.impl(_name, _function.apply, "CompositeImplicitAutograd")


class Order(NamedTuple):
    """A row for each choice, by expert. Those with no expert come last, and no product writes them.

    Attributes:
        choices: Each row's index in the flattened `ids`.
        experts: Each row's expert, or the number of experts.
        ends: Where each expert's rows end.
        places: Each choice's row, in the shape of `ids`, which `has_expert` has too.
    """

    choices: Tensor
    experts: Tensor
    ends: Tensor
    places: Tensor
    has_expert: Tensor

    def indices(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.choices // self.places.shape[1], self.places, self.has_expert

    def spread(self, x: Tensor) -> Tensor:
        """Each choice's token."""
        rows: Tensor = torch.ops.gemmd.spread_rows(x, *self.indices())
        return rows

    def collect(self, rows: Tensor) -> Tensor:
        """The sum of each token's rows that have an expert."""
        sums: Tensor = torch.ops.gemmd.collect_rows(rows, *self.indices())
        return sums

    def masked(self, rows: Tensor) -> Tensor:
        """With zeros for the choices that have no expert, as its gradient has."""
        return torch.where((self.experts < self.ends.shape[0])[:, None], rows, 0)

    def shares(self, weights: Tensor) -> Tensor:
        """The routing weights as a column."""
        indices = self.choices, self.places.view(-1, 1), self.has_expert.reshape(-1, 1)
        shares: Tensor = torch.ops.gemmd.spread_rows(weights.reshape(-1, 1), *indices)
        return shares


def order_of(ids: Tensor, count: int) -> Order:
    has_expert = (ids >= 0) & (ids < count)
    # A GPU's sort makes a pass for each byte of a key.
    keys = torch.where(has_expert, ids, count).to(torch.uint8 if count < 256 else torch.int32)
    experts, choices = keys.flatten().sort(stable=True)
    experts = experts.long()
    ends = torch.searchsorted(experts, torch.arange(count, device=ids.device), right=True)
    rows = torch.arange(ids.numel(), device=ids.device)
    places = torch.empty_like(choices).index_put((choices,), rows).view(ids.shape)
    return Order(choices, experts, ends, places, has_expert)


def first_product(
    order: Order, x: Tensor, stack: Tensor, bias: Tensor | None, on_miss: str, masks: bool = True
) -> Tensor:
    """Without `masks`, rows with no expert hold anything, and must meet no parameter."""
    rows: Tensor = stack_rows_op(order.spread(x), stack, bias, order.ends, on_miss)
    return order.masked(rows) if masks or bias is not None else rows


def last_product(
    order: Order,
    rows: Tensor,
    stack: Tensor,
    bias: Tensor | None,
    weights: Tensor,
    on_miss: str,
    norm: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Tensor:
    """For each token, the weighted sum of its rows' products. `norm` takes those and their ids."""
    shares = order.shares(weights)
    if bias is None and norm is None:
        # With the weights on the narrow rows, no gradient needs the wide products.
        rows = order.masked((rows * shares).to(stack.dtype))
        return order.collect(stack_rows_op(rows, stack, None, order.ends, on_miss))
    rows = order.masked(rows.to(stack.dtype))
    rows = order.masked(stack_rows_op(rows, stack, bias, order.ends, on_miss))
    if norm is not None:
        rows = norm(rows, order.experts.clamp(max=stack.shape[0] - 1))
    return order.collect(order.masked(rows * shares)).to(stack.dtype)
