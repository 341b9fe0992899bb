"""Small checkpoints whose tensors are written here, bit by bit, from each format's description."""

import json

import torch
import transformers
from safetensors.torch import save_file

GROUP = 32
SIZES = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 1, "vocab_size": 96}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}


def words(codes):
    """Eight codes of the last axis to an int32, with the first in its lowest bits."""
    shifted = codes.long().unflatten(-1, (-1, 8)) << torch.arange(0, 32, 4)
    return shifted.sum(-1).int()


def gptq(weight, version=2, act_order=False):
    """The tensors, and the values that they stand for. Zeros of 0 are among them."""
    n, k = weight.shape
    codes, zeros = torch.randint(16, (k, n)), torch.randint(16, (k // GROUP, n))
    scales = (torch.rand(k // GROUP, n) / 100 + 0.005).half()
    g_idx = (torch.randperm(k) if act_order else torch.arange(k)) // GROUP
    qzeros = words(zeros) - (0x11111111 if version == 1 else 0)
    tensors = {"qweight": words(codes.t()).t(), "qzeros": qzeros, "scales": scales}
    values = (codes - zeros[g_idx]) * scales[g_idx].float()
    return tensors | {"g_idx": g_idx.int()}, values.t()


def gptq_statement(version=2, **others):
    statement = {"quant_method": "gptq", "bits": 4, "group_size": GROUP, "sym": False}
    return statement | {"checkpoint_format": "gptq" if version == 1 else "gptq_v2", **others}


def block_fp8(weight):
    n, k = weight.shape
    codes, scale = torch.randn(n, k).to(torch.float8_e4m3fn), torch.rand(-(-n // 128), k // 128)
    scale = (scale + 0.5) / 20
    spread = scale.repeat_interleave(128, 0).repeat_interleave(128, 1)[:n]
    return {"weight": codes, "weight_scale_inv": scale}, codes.float() * spread


FP8_STATEMENT = {"quant_method": "fp8", "weight_block_size": [128, 128]}


def mxfp8(weight):
    n, k = weight.shape
    codes, powers = torch.randn(n, k).to(torch.float8_e4m3fn), torch.randint(-6, -3, (n, k // 32))
    values = codes.float() * (2.0**powers).repeat_interleave(32, 1)
    return {"weight": codes, "weight_scale": (powers + 127).to(torch.uint8)}, values


def write(folder, quantize, statement, kind="llama", change=None, **sizes):
    """Returns the model in f32 with the same values. `change` may edit the tensors."""
    config = transformers.AutoConfig.for_model(kind, **SIZES | sizes)
    plain = folder / "plain"
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(plain)
    values = transformers.modeling_utils.load_state_dict(plain / "model.safetensors")
    values = {name: tensor.clone() for name, tensor in values.items()}
    tensors = dict(values)
    for name in values:
        path = name.removesuffix(".weight")
        if path.endswith(("_proj", ".w1", ".w2", ".w3")):
            stored, values[name] = quantize(tensors.pop(name))
            tensors |= {f"{path}.{part}": tensor for part, tensor in stored.items()}
    if change is not None:
        change(tensors)
    for place, content in ((folder, tensors), (plain, values)):
        save_file({n: t.contiguous() for n, t in content.items()}, place / "model.safetensors")
    stated = json.loads((plain / "config.json").read_text()) | {"quantization_config": statement}
    (folder / "config.json").write_text(json.dumps(stated))
    return transformers.AutoModelForCausalLM.from_pretrained(plain)
