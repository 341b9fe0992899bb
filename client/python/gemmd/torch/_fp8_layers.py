"""Runs transformers' own FP8 layers and experts, on their parameters as they lie."""

import sys
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from gemmd._packed import Form
from gemmd._scales import BLOCK
from gemmd.torch._expert_layer import activation_name
from gemmd.torch._packed_experts import run_packed_experts
from gemmd.torch._packed_ops import Parts, packed_linear
from gemmd.torch._packed_settings import PackedSettings, attach, class_with

_MODULE = "transformers.integrations.finegrained_fp8"


def _is_narrow(weight: Tensor) -> bool:
    """`model.to(dtype)` may have widened the weight."""
    return weight.itemsize == 1


def fallback_reason(weight: Tensor) -> str:
    return "" if _is_narrow(weight) else "its FP8 weight has been cast to another type"


def _parts(module: Any, name: str) -> Parts:
    """As `[..., K, N]`."""
    weight, scale = getattr(module, name).detach(), getattr(module, f"{name}_scale_inv").detach()
    scale = scale.float().mT if scale.dim() == weight.dim() else scale.float().reshape(1, 1)
    return module._gemmd_packed.weights[name].form, weight.mT, scale


def linear_forward(self: Any, input: Tensor) -> Tensor:
    settings = self._gemmd_packed
    if not _is_narrow(self.weight):
        own: Tensor = self._gemmd_own_class.forward(self, input)
        return own
    choices = (settings.quantize_a, settings.on_miss, settings.weights["weight"].usage)
    return packed_linear(input, _parts(self, "weight"), self.bias, *choices, settings.fuse)


def experts_forward(
    self: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    call = (hidden_states, top_k_index, top_k_weights)
    if not _is_narrow(self.down_proj):
        own: Tensor = self._gemmd_own_class.forward(self, *call)
        return own
    form, data, scale = _parts(self, "gate_up_proj")
    assert scale is not None
    gate, up = ((form, *half) for half in zip(data.chunk(2, -1), scale.chunk(2, -1), strict=True))
    softcap = getattr(self, "gate_softcap", None)  # transformers 5.17 has none.
    is_plain = self.swiglu_alpha is None and self.limit is None and softcap is None
    activation = activation_name(self.act_fn) if is_plain else None
    return run_packed_experts(self, (gate, up, _parts(self, "down_proj")), activation, *call)


def _forms_of(module: Any, base: type) -> tuple[Callable[..., Tensor], dict[str, Form]] | None:
    fp8 = sys.modules.get(_MODULE)
    if fp8 is None or base not in (fp8.FP8Linear, fp8.FP8Experts):
        return None
    if module.block_size is not None and tuple(module.block_size) != (BLOCK, BLOCK):
        return None
    if base is fp8.FP8Linear:
        return linear_forward, {"weight": Form("e4m3", module.in_features, module.out_features)}
    hidden, inner = module.hidden_dim, module.intermediate_dim
    # A block must not straddle the gate and up. Some such experts hold FP4.
    splits = module.has_gate and (module.block_size is None or inner % BLOCK == 0)
    if not splits or not module.down_proj.is_floating_point():
        return None
    forms = {"gate_up_proj": Form("e4m3", hidden, inner), "down_proj": Form("e4m3", inner, hidden)}
    return experts_forward, forms


def own_class_of(module: nn.Module) -> type | None:
    """That of an FP8 module which has been taken."""
    taken = getattr(type(module), "forward", None) in (linear_forward, experts_forward)
    return module._gemmd_own_class if taken else None  # type: ignore[return-value]


def take(module: Any, on_miss: str, folder: str | None) -> type | None:
    """Returns the class that the module is to have, if it is one of these."""
    base: Any = type(module)
    if (found := _forms_of(module, base)) is None:
        return None
    forward, forms = found
    settings = PackedSettings(on_miss, "row" if module.block_size is None else "block")
    for name, form in forms.items():
        settings.add(name, form, folder)
    attach(module, settings)
    return class_with(base, forward)
