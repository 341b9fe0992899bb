"""The forward pass of one of transformers' modules of experts, on packed stacks."""

from typing import Any

import torch
from torch import Tensor

from gemmd._torch_library import is_transformed
from gemmd.torch import _plain_experts
from gemmd.torch._expert_layer import check_shapes, class_gate, fusable_activation
from gemmd.torch._packed_calls import multiply_routed, weight_of
from gemmd.torch._packed_linear import held
from gemmd.torch._packed_ops import Parts, in_autocast_dtype, packed_product


@torch.library.custom_op("gemmd::packed_experts", mutates_args=())
def packed_experts_op(
    x: Tensor,
    ids: Tensor,
    weights: Tensor,
    form: str,
    down_form: str,
    arrays: list[Tensor | None],
    activation: str,
    quantize_a: str,
    on_miss: str,
) -> Tensor:
    """`gemmd.experts`. `arrays` has the data, scale and bias of the gate, of up and of down."""
    given: list[Any] = arrays
    gate, up = weight_of(form, *given[0:2]), weight_of(form, *given[3:5])
    first = {"gate": gate, "gate_bias": given[2], "bias": given[5], "activation": activation}
    rows = multiply_routed(x, up, ids, None, on_miss, quantize_a=quantize_a, **first)
    down = weight_of(down_form, *given[6:8])
    return multiply_routed(rows, down, ids, weights, on_miss, quantize_a=quantize_a, bias=given[8])


@packed_experts_op.register_fake
def _experts_shape(x: Tensor, *others: Any) -> Tensor:
    return x.new_empty(x.shape)


def halves(module: Any, both: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
    """The gate's columns and up's."""
    if both is None or not module.has_gate:
        return None, both
    if getattr(module, "is_concatenated", True):
        gate, up = both.chunk(2, -1)
        return gate, up
    return both[..., ::2], both[..., 1::2]


def _joined(module: Any, gate: Tensor, up: Tensor) -> Tensor:
    if getattr(module, "is_concatenated", True):
        return torch.cat((gate, up), -1)
    return torch.stack((gate, up), -1).flatten(-2)


def _dispatch(module: Any, x: Tensor, stack: Parts, bias: Tensor | None, ids: Tensor) -> Tensor:
    settings = module._gemmd_packed
    rows = packed_product(x, *stack, None, ids, False, settings.quantize_a, settings.on_miss)
    return rows if bias is None else rows + bias[ids.flatten().clamp(0, len(bias) - 1)].to(x.dtype)


def run_packed_experts(
    module: Any,
    stacks: tuple[Parts | None, Parts, Parts],
    activation: str | None,
    hidden: Tensor,
    ids: Tensor,
    weights: Tensor,
) -> Tensor:
    """`stacks` are the gate, up and down. Without `activation`, the module's own is applied."""
    check_shapes(hidden, ids, weights)
    settings, (gate, up, down) = module._gemmd_packed, stacks
    x, ids, weights = in_autocast_dtype(hidden).contiguous(), ids.long(), weights.float()
    first_name = "gate_up_proj_bias" if module.has_gate else "up_proj_bias"
    first_bias, down_bias = (getattr(module, name, None) for name in (first_name, "down_proj_bias"))
    gate_bias, up_bias = halves(module, first_bias)
    tensors = (x, weights, first_bias, down_bias)
    trains = torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)
    trains = trains or is_transformed()
    has_norm = getattr(module, "has_post_expert_norm", False)
    if activation and gate is not None and gate[0] == up[0] and not (trains or has_norm):
        arrays = [*gate[1:], gate_bias, *up[1:], up_bias, *down[1:], down_bias]
        choices = (activation, settings.quantize_a, settings.on_miss)
        out: Tensor = packed_experts_op(x, ids, weights, up[0], down[0], arrays, *choices)
        return out.to(hidden.dtype)

    count = down[1].shape[0]
    rows = _dispatch(module, x, up, up_bias, ids)
    if gate is None:
        rows = module.act_fn(rows)
    else:
        rows = module._apply_gate(_joined(module, _dispatch(module, x, gate, gate_bias, ids), rows))
    rows = _dispatch(module, rows.to(x.dtype), down, down_bias, ids.reshape(-1, 1))
    if has_norm:
        rows = module._apply_post_expert_norm(rows, ids.flatten().clamp(0, count - 1))
    return _plain_experts.weighted_sum(rows, ids, weights, count).to(hidden.dtype)


def _activation_of(module: Any) -> str | None:
    is_gpt_oss = getattr(class_gate(module), "__module__", "").endswith(".modeling_gpt_oss")
    if is_gpt_oss and (module.alpha, module.limit) == (1.702, 7):
        return "swiglu_oai"
    return fusable_activation(module)


def forward(self: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
    """Of a module that holds the stacks "gate", "up" and "down"."""
    stacks = (held(self, "gate") if self.has_gate else None, held(self, "up"), held(self, "down"))
    call = (hidden_states, top_k_index, top_k_weights)
    return run_packed_experts(self, stacks, _activation_of(self), *call)
