"""The models and the jobs that models.py and quantized_model.py time. Weights are random."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

# What --small divides widths, heads and long sequences by, and the layers that it leaves.
SHRINK, SMALL_LAYERS = 4, 2

GPT2 = {"model_type": "gpt2", "hidden_size": 768, "num_attention_heads": 12, "vocab_size": 50257}
BERT = {**GPT2, "model_type": "bert", "intermediate_size": 3072, "vocab_size": 30522}
LLAMA_8B = {
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}
LLAMA_1B = {**LLAMA_8B, "hidden_size": 2048, "intermediate_size": 8192}


class Case(NamedTuple):
    sizes: dict[str, Any]
    layers: int
    job: str
    sequences: int
    tokens: int
    context_tokens: int = 128  # Those that come before a step.

    def small(self) -> "Case":
        sizes = {k: v // SHRINK if isinstance(v, int) else v for k, v in self.sizes.items()}
        tokens = max(self.tokens // SHRINK**2, 1)
        return self._replace(sizes=sizes, layers=SMALL_LAYERS, tokens=tokens)


CASES = {
    "gpt2-forward": Case(GPT2, 12, "forward", 8, 1024),
    "gpt2-training": Case(GPT2, 12, "training", 8, 1024),
    "bert-forward": Case(BERT, 12, "forward", 32, 128),
    "llama-step": Case(LLAMA_8B, 32, "step", 8, 1),
    "llama-1b-step": Case(LLAMA_1B, 16, "step", 1, 1),
    "llama-prefill": Case(LLAMA_8B, 32, "prefill", 1, 512),
}


class Context:
    """Keys and values with room for one more token, which every step fills anew."""

    def __init__(self, model: Any, case: Case) -> None:
        config = model.config
        shape = (
            case.sequences,
            config.num_key_value_heads,
            case.context_tokens + 1,
            config.head_dim,
        )
        count = 2 * config.num_hidden_layers
        self._stores = [torch.randn(shape, dtype=model.dtype) for _ in range(count)]

    def update(self, key: Tensor, value: Tensor, layer: int, *_: Any, **__: Any) -> list[Tensor]:
        stores = self._stores[2 * layer : 2 * layer + 2]
        for store, new in zip(stores, (key, value), strict=True):
            store[:, :, -1:].copy_(new)
        return stores

    def in_f32(self) -> "Context":
        other = copy.copy(self)
        other._stores = [store.to(torch.float32, copy=True) for store in self._stores]
        return other


def model_of(case: Case, dtype: torch.dtype) -> Any:
    """It has no dropout, so that all sides compute the same."""
    config = transformers.AutoConfig.for_model(**case.sizes, num_hidden_layers=case.layers)
    is_encoder = config.model_type == "bert"
    maker: Any = transformers.AutoModel if is_encoder else transformers.AutoModelForCausalLM
    return maker.from_config(config, dtype=dtype).eval()


def inputs_of(case: Case, model: Any) -> dict[str, Any]:
    ids = torch.randint(model.config.vocab_size, (case.sequences, case.tokens))
    if case.job == "step":
        return {
            "input_ids": ids,
            "position_ids": torch.full_like(ids, case.context_tokens),
            "attention_mask": torch.ones(case.sequences, 1, 1, case.context_tokens + 1).bool(),
            "past_key_values": Context(model, case),
        }
    extras = {"training": {"labels": ids}, "prefill": {"logits_to_keep": 1}}
    return {"input_ids": ids, "use_cache": False, **extras.get(case.job, {})}


def work_of(case: Case, model: Any, inputs: dict[str, Any]) -> Callable[[], Tensor]:
    """It returns the model's result or, in training, the gradient of the embeddings."""
    if case.job == "training":
        parameters = list(model.parameters())
        return lambda: torch.autograd.grad(model(**inputs).loss, parameters)[0]
    return torch.no_grad()(lambda: model(**inputs)[0])
