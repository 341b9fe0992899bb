"""Takes transformers' experts, through the registry in which a model finds their forward pass."""

import copy
import importlib
import inspect
import sys
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from gemmd import _dtypes
from gemmd._errors import UnsupportedError
from gemmd._launch import OnMiss
from gemmd._usage import Usage
from gemmd.torch._expert_layer import is_kept, run_experts, stack_names
from gemmd.torch._expert_usage import add_experts, usages_of
from gemmd.torch._fallback import report_compiled_fallback, report_fallback
from gemmd.torch._ops import tensors_fallback_reason

REGISTRY_MODULE = "transformers.integrations.moe"
_NAME = "gemmd"
# What a model runs unless it is told otherwise.
_USUAL_IMPLEMENTATIONS = ("auto", "batched_mm", "grouped_mm")

Forward = Callable[[Any, Tensor, Tensor, Tensor], Tensor]


class ExpertSettings:
    """What a taken module holds beside its own attributes, as `_gemmd_experts`."""

    def __init__(
        self, module: nn.Module, on_miss: OnMiss, config: Any, usages: dict[str, Usage]
    ) -> None:
        """`config` is the model's, and so names the implementation to fall back on."""
        self.on_miss, self.config, self.usages = on_miss, config, usages
        self._module = weakref.ref(module)
        _registry().register(_NAME, _taken_forward)
        add_experts(module)

    def __reduce__(self) -> tuple[Any, ...]:
        usages = {name: Usage(usage.folder) for name, usage in self.usages.items()}
        return ExpertSettings, (self._module(), self.on_miss, self.config, usages)


def _registry() -> Any:
    return importlib.import_module(REGISTRY_MODULE).ALL_EXPERTS_FUNCTIONS


def uses_registry(module: nn.Module) -> bool:
    """FP8 experts have the same attributes, but a registry of their own."""
    if REGISTRY_MODULE not in sys.modules or "is_transposed" not in vars(module):
        return False
    enclosed = inspect.getclosurevars(type(module).forward).nonlocals
    return enclosed.get("experts_interface") is _registry()


def _refusal(module: Any, *inputs: Tensor) -> str | None:
    """What keeps a call from the ops. The compiler traces this."""
    stacks = [getattr(module, name) for name in stack_names(module)]
    if (reason := tensors_fallback_reason((*inputs, *stacks))) is not None:
        return reason
    if any(s.dtype not in (torch.float32, torch.float16, torch.bfloat16) for s in stacks):
        return f"experts of type {_dtypes.name_of(stacks[0].dtype)} are not supported"
    return None


def _run_or(
    original: Forward, on_miss: str, module: Any, hidden: Tensor, ids: Tensor, weights: Tensor
) -> Tensor:
    reason = _refusal(module, hidden, weights)
    if reason is None:
        return run_experts(module, hidden, ids, weights, on_miss)
    out = original(module, hidden, ids, weights)
    if torch.compiler.is_dynamo_compiling():
        report_compiled_fallback(reason, "experts")
    else:
        usages: list[Usage | None] = [*usages_of(module).values()]
        for usage in usages or [None]:
            report_fallback(UnsupportedError(reason), usage)
    return out


def _eager_forward(self: Any, *inputs: Tensor) -> Tensor:
    out: Tensor = type(self).forward.__wrapped__(self, *inputs)
    return out


def _taken_forward(
    self: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    # A module that was built from a taken one's config comes here too, with no settings.
    settings = getattr(self, "_gemmd_experts", None)
    name = _NAME if settings is None else settings.config._experts_implementation
    original: Forward = sys.modules[REGISTRY_MODULE].ALL_EXPERTS_FUNCTIONS.get_interface(
        "eager" if name == _NAME else name, _eager_forward
    )
    if settings is None:
        return original(self, hidden_states, top_k_index, top_k_weights)
    return _run_or(original, settings.on_miss, self, hidden_states, top_k_index, top_k_weights)


def take(module: Any, on_miss: OnMiss, folder: str | None) -> None:
    """It gets a config of its own, since the model's may serve other models too."""
    usages = {name: Usage(folder) for name in stack_names(module)}
    module._gemmd_experts = ExpertSettings(module, on_miss, module.config, usages)
    module.config = copy.copy(module.config)
    module.config._experts_implementation_internal = _NAME


def release(module: Any) -> None:
    if (settings := vars(module).pop("_gemmd_experts", None)) is not None:
        module.config = settings.config


def status_of(module: Any, name: str) -> tuple[str, Usage | None]:
    """What is known to keep gemmd from one of the stacks of such a module, and its usage."""
    usage = usages_of(module).get(name)
    if usage is None:
        return "it is not accelerated", None
    return _refusal(module) or "", usage


def _in_place_of(original: Forward, on_miss: OnMiss) -> Forward:
    def forward(
        self: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
    ) -> Tensor:
        call = (self, hidden_states, top_k_index, top_k_weights)
        is_taken = hasattr(self, "_gemmd_experts")  # It has come here to fall back.
        # What is kept must load without gemmd, of which the program may know nothing.
        if is_taken or is_kept():
            return original(*call)
        return _run_or(original, on_miss, *call)

    return forward


def install(on_miss: OnMiss) -> Callable[[], None]:
    """Takes the experts of every model that has not asked for an unusual implementation.

    It imports transformers' registry. Returns what undoes it.
    """
    registry = _registry()
    originals = {name: registry[name] for name in _USUAL_IMPLEMENTATIONS if name in registry}
    registry.update({name: _in_place_of(f, on_miss) for name, f in originals.items()})
    return lambda: registry.update(originals)
