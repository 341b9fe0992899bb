"""A linear layer whose weight is packed."""

from typing import Any

import torch
from torch import Tensor, nn

from gemmd._errors import InvalidArgumentError
from gemmd._launch import OnMiss, check_on_miss
from gemmd._packed import Packed
from gemmd.torch._absent_weight import AbsentWeight
from gemmd.torch._packed_calls import weight_of
from gemmd.torch._packed_ops import Parts, packed_linear, parts_of
from gemmd.torch._packed_settings import PackedSettings, attach, new_module


def hold(module: Any, name: str, weight: Packed, folder: str | None) -> None:
    """In buffers that move with the module and are in no `state_dict`, so are never stored."""
    _, data, scale = parts_of(weight)
    module.register_buffer(name, data, persistent=False)
    module.register_buffer(f"{name}_scale", scale, persistent=False)
    module._gemmd_packed.add(name, weight._form, folder)


def held(module: Any, name: str) -> Parts:
    form, data = module._gemmd_packed.weights[name].form, getattr(module, name)
    if data.dtype != torch.uint8:
        raise InvalidArgumentError(
            f"a packed weight's bytes were cast to {data.dtype}, as Module.type does; "
            "load it again, and cast with Module.to"
        )
    return form, data, getattr(module, f"{name}_scale")


class PackedLinear(nn.Linear):
    """`x @ packed + bias`, with gradients for the input and the bias.

    It is an `nn.Linear` so that LoRA's libraries take it. Its `weight` has no elements. That tells
    the layer's type and device, and stands for the packed weight in `F.linear`.
    """

    _gemmd_packed: PackedSettings

    def __init__(
        self,
        packed: Packed,
        bias: Tensor | None = None,
        *,
        dtype: torch.dtype = torch.bfloat16,
        quantize_a: str | None = None,
        on_miss: OnMiss = "tune",
    ) -> None:
        """`packed` is `[in_features, out_features]`, and `quantize_a` is as for `gemmd.matmul`."""
        nn.Module.__init__(self)
        check_on_miss(on_miss)
        if not isinstance(packed, Packed) or packed.ndim != 2:
            raise InvalidArgumentError("a PackedLinear takes one matrix from gemmd.pack")
        packed = packed.to(packed.device)
        self.in_features, self.out_features = packed.shape
        if bias is not None and not isinstance(bias, nn.Parameter):
            bias = nn.Parameter(bias)
        self.register_parameter("bias", bias)
        empty = torch.empty(0, dtype=dtype, device=packed.device)
        self._buffers["weight"] = empty  # `register_buffer` would refuse a property's name.
        self._non_persistent_buffers_set.add("weight")
        attach(self, PackedSettings(on_miss, quantize_a or "none"))
        hold(self, "codes", packed, None)

    @property
    def packed(self) -> Packed:
        return weight_of(*held(self, "codes"))

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        empty: Any = self._buffers["weight"]
        weight: AbsentWeight = empty.as_subclass(AbsentWeight)
        weight.product = self._product
        return weight

    def _product(self, x: Tensor, bias: Tensor | None) -> Tensor:
        settings = self._gemmd_packed
        choices = (settings.quantize_a, settings.on_miss, settings.weights["codes"].usage)
        return packed_linear(x, held(self, "codes"), bias, *choices, settings.fuse)

    def forward(self, input: Tensor) -> Tensor:
        return self._product(input, self.bias)

    def extra_repr(self) -> str:
        return f"{self.packed}, bias={self.bias is not None}"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return new_module, (type(self), None), vars(self)
