"""What a fused layer computes, stated in PyTorch's own ops."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gemmd import _packed

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda v: functional.gelu(v, approximate="tanh"),
    "silu": functional.silu,
}
GATES = (*ACTIVATIONS, "swiglu_oai")

# The ways in which one weight holds both halves of a gate. For its number of outputs, each gives
# those of the up half and those of the gate.
PAIRINGS: dict[str, Callable[[int], tuple[slice, slice]]] = {
    "gate_first": lambda n: (slice(n // 2, n, 1), slice(0, n // 2, 1)),
    "up_first": lambda n: (slice(0, n // 2, 1), slice(n // 2, n, 1)),
    "gate_even": lambda n: (slice(1, n, 2), slice(0, n, 2)),
    "up_even": lambda n: (slice(0, n, 2), slice(1, n, 2)),
}
INTERLEAVED = ("gate_even", "up_even")


class Form(NamedTuple):
    """A fused layer, but for its tensors.

    Attributes:
        transposed: The weights are [K,N].
        pairing: "apart" for an up weight and a gate's, or one of PAIRINGS for one that has both.
            Without one, the weights' products lie side by side in the result.
        keeps: Each weight's product is a further result, as it was before the activation.
        packed: Of quantised weights, the form of each as text. Their tensors are then their data.
    """

    transposed: bool = False
    activation: str = "none"
    pairing: str = ""
    keeps: bool = False
    alpha: float = 1.0
    quantize_a: str = "none"
    packed: tuple[str, ...] = ()


def gated(activation: str, up: Tensor, gate: Tensor) -> Tensor:
    if activation != "swiglu_oai":
        return ACTIVATIONS[activation](gate) * up
    gate = gate.clamp(max=7)
    return (up.clamp(-7, 7) + 1) * gate * torch.sigmoid(1.702 * gate)


def halves(pairing: str, both: Tensor) -> list[Tensor]:
    """The up half of the last axis, and the gate's."""
    return [both[..., half] for half in PAIRINGS[pairing](both.shape[-1])]


def matrices(form: Form, weights: Sequence[Tensor]) -> list[Tensor]:
    """Each product's weight as [K,N]."""
    whole = [weight if form.transposed else weight.t() for weight in weights]
    return halves(form.pairing, whole[0]) if form.pairing in PAIRINGS else whole


def widths_of(form: Form, weights: Sequence[Tensor]) -> list[int]:
    """The columns of each weight's product."""
    if form.packed:
        return [_packed.Form.of_text(text).n for text in form.packed]
    return [weight.shape[1 if form.transposed else 0] for weight in weights]


def result_columns(form: Form, weights: Sequence[Tensor]) -> list[int]:
    widths = widths_of(form, weights)
    out = sum(widths) // 2 if form.pairing else sum(widths)
    return [out, *widths] if form.keeps else [out]


def through_pytorch(
    form: Form,
    x: Tensor,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor | None],
    residual: Tensor | None,
) -> list[Tensor]:
    pairs = zip(matrices(form, weights), biases, strict=True)
    return results_of(form, [functional.linear(x, b.t(), bias) for b, bias in pairs], residual)


def results_of(form: Form, products: Sequence[Tensor], residual: Tensor | None) -> list[Tensor]:
    """From the products with their biases."""
    # Only a layer with no bias has an alpha.
    sums = [product * form.alpha for product in products]
    out = gated(form.activation, *sums) if form.pairing else torch.cat(sums, -1)
    if not form.pairing and form.activation != "none":
        out = ACTIVATIONS[form.activation](out)
    if residual is not None:
        out = out + residual.reshape(out.shape)
    if form.keeps and form.pairing in PAIRINGS:
        sums = [torch.cat(sums[::-1] if form.pairing == "gate_first" else sums, -1)]
    return [result.contiguous() for result in ([out, *sums] if form.keeps else [out])]
