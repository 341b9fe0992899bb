"""What the experts' ops compute, in PyTorch's own, for calls that gemmd cannot take."""

import torch
from torch import Tensor
from torch.nn import functional


def dispatch(x: Tensor, stack: Tensor, bias: Tensor | None, ids: Tensor) -> Tensor:
    out = x.new_zeros((ids.numel(), stack.shape[2]))
    for expert in set(ids.flatten().tolist()).intersection(range(len(stack))):
        choices = (ids.flatten() == expert).nonzero()[:, 0]
        own_bias = None if bias is None else bias[expert]
        out[choices] = functional.linear(x[choices // ids.shape[1]], stack[expert].t(), own_bias)
    return out


def weighted_sum(rows: Tensor, ids: Tensor, weights: Tensor, count: int) -> Tensor:
    terms = rows.reshape(*ids.shape, rows.shape[1]) * weights[..., None]
    has_expert = (ids >= 0) & (ids < count)
    return torch.where(has_expert[..., None], terms, 0).sum(1).to(rows.dtype)


def combine(
    rows: Tensor, stack: Tensor, bias: Tensor | None, ids: Tensor, weights: Tensor
) -> Tensor:
    return weighted_sum(dispatch(rows, stack, bias, ids.reshape(-1, 1)), ids, weights, len(stack))


def stack_rows(rows: Tensor, stack: Tensor, bias: Tensor | None, ends: Tensor) -> Tensor:
    ids = torch.searchsorted(ends, torch.arange(len(rows), device=ends.device), right=True)
    return dispatch(rows, stack, bias, ids[:, None])


def sums(a: Tensor, b: Tensor, ends: Tensor) -> Tensor:
    edges = [0, *ends.tolist()]
    groups = map(slice, edges, edges[1:])
    return torch.stack([a[group].t() @ b[group] for group in groups])
