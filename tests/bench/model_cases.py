"""The models and the jobs that models.py and quantized_model.py time. Weights are random."""

import copy
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

# What --small divides widths, heads, experts and images by, and the most layers that it leaves.
SHRINK, SMALL_LAYERS = 4, 2
UNSHRUNK = ("model_type", "head_dim", "norm_topk_prob")
CONTEXT_TOKENS = 256  # With the new one of a step.
LORA_RANK = 16
ATTENTION = "unmasked"

# The decoders' vocabularies are cut, as their layers are, or the last GEMM would outweigh the rest.
BASE = {"hidden_size": 768, "num_attention_heads": 12}
GPT2 = BASE | {"model_type": "gpt2", "vocab_size": 12565}
BERT = BASE | {"model_type": "bert", "intermediate_size": 3072, "vocab_size": 30522}
VIT = BASE | {"model_type": "vit", "intermediate_size": 3072, "image_size": 224}
LLAMA_8B = {
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 16032,
}
LLAMA_1B = LLAMA_8B | {"hidden_size": 2048, "intermediate_size": 8192}
QWEN3_MOE = {
    "model_type": "qwen3_moe",
    "hidden_size": 2048,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "head_dim": 128,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 768,
    "norm_topk_prob": True,
    "vocab_size": 6336,
}


class Case(NamedTuple):
    sizes: dict[str, Any]
    layers: int
    job: str
    sequences: int
    tokens: int  # An image's follow from its size.
    dtype: str = "bf16"

    def small(self) -> "Case":
        sizes = {k: v if k in UNSHRUNK else v // SHRINK for k, v in self.sizes.items()}
        tokens = max(self.tokens // SHRINK**2, 1)
        return self._replace(sizes=sizes, layers=min(self.layers, SMALL_LAYERS), tokens=tokens)


CASES = {
    "llama-step": Case(LLAMA_8B, 4, "step", 8, 1),
    "llama-prefill": Case(LLAMA_8B, 2, "prefill", 1, 512),
    "llama-1b-step": Case(LLAMA_1B | {"vocab_size": 32064}, 4, "step", 1, 1),
    "llama-1b-lora": Case(LLAMA_1B, 2, "lora", 2, 1024),
    "gpt2-training": Case(GPT2, 3, "training", 8, 1024),
    "bert-forward": Case(BERT, 3, "forward", 32, 128, "f32"),
    "vit-forward": Case(VIT, 3, "forward", 64, 197),
    "qwen3-step": Case(QWEN3_MOE, 2, "step", 8, 1),
    "qwen3-prefill": Case(QWEN3_MOE, 2, "prefill", 1, 2048),
    "qwen3-training": Case(QWEN3_MOE | {"vocab_size": 3168}, 1, "training", 4, 1024),
}


def unmasked_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, *_: Any, scaling: float, **__: Any
) -> tuple[Tensor, None]:
    """No sequence is padded, so the time to build and apply a mask is left out."""
    is_causal = module.is_causal and query.size(2) > 1
    shares_keys = key.size(1) < query.size(1)
    heads = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, is_causal=is_causal, scale=scaling, enable_gqa=shares_keys
    )
    return heads.transpose(1, 2).contiguous(), None


transformers.AttentionInterface.register(ATTENTION, unmasked_attention)


class Context:
    """Keys and values with room for one more token, which every step fills anew."""

    def __init__(self, model: Any, case: Case) -> None:
        config = model.config
        shape = (case.sequences, config.num_key_value_heads, CONTEXT_TOKENS, config.head_dim)
        count = 2 * config.num_hidden_layers
        self._stores = [torch.randn(shape, dtype=model.dtype) for _ in range(count)]

    def update(self, key: Tensor, value: Tensor, layer: int, *_: Any, **__: Any) -> list[Tensor]:
        stores = self._stores[2 * layer : 2 * layer + 2]
        for store, new in zip(stores, (key, value), strict=True):
            store[:, :, -1:].copy_(new)
        return stores

    def get_seq_length(self, *_: Any) -> int:
        return CONTEXT_TOKENS - 1

    def in_f32(self) -> "Context":
        other = copy.copy(self)
        other._stores = [store.to(torch.float32, copy=True) for store in self._stores]
        return other


def model_of(case: Case, dtype: torch.dtype) -> Any:
    """It has no dropout, so that all sides compute the same."""
    config = transformers.AutoConfig.for_model(**case.sizes, num_hidden_layers=case.layers)
    is_encoder = case.job == "forward"
    maker: Any = transformers.AutoModel if is_encoder else transformers.AutoModelForCausalLM
    model = maker.from_config(config, dtype=dtype, attn_implementation=ATTENTION)
    if "num_experts" in case.sizes:
        model.set_experts_implementation("grouped_mm")
    if case.job == "lora":
        peft = importlib.import_module("peft")
        # By default one of each pair is zero, and then so is the other's gradient.
        lora = peft.LoraConfig(r=LORA_RANK, target_modules="all-linear", init_lora_weights=False)
        model = peft.inject_adapter_in_model(lora, model).to(dtype)
    return model.eval()


def inputs_of(case: Case, model: Any) -> dict[str, Any]:
    if side := case.sizes.get("image_size"):
        return {"pixel_values": torch.randn(case.sequences, 3, side, side, dtype=model.dtype)}
    ids = torch.randint(model.config.vocab_size, (case.sequences, case.tokens))
    if case.job == "forward":
        return {"input_ids": ids}
    if case.job == "step":
        positions = torch.full_like(ids, CONTEXT_TOKENS - 1)
        extras: dict[str, Any] = {"past_key_values": Context(model, case)}
    else:
        positions = torch.arange(case.tokens).unsqueeze(0)
        extras = {"logits_to_keep": 1} if case.job == "prefill" else {"labels": ids}
    return {"input_ids": ids, "position_ids": positions, "use_cache": case.job == "step", **extras}


def work_of(case: Case, model: Any, inputs: dict[str, Any]) -> Callable[[], Tensor]:
    """It returns the model's result or, in training, the gradient of the first trained weight."""
    if case.job in ("training", "lora"):
        parameters = [each for each in model.parameters() if each.requires_grad]
        return lambda: torch.autograd.grad(model(**inputs).loss, parameters)[0]
    return torch.no_grad()(lambda: model(**inputs)[0])
