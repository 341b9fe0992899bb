"""gemmctl's set for a model covers the linear layers that transformers really builds and runs."""

import csv
import json
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from transformers.pytorch_utils import Conv1D

import gemmd.torch

PRETRAINED = {
    "openai-community/gpt2": "GPT2LMHeadModel",
    "google-bert/bert-base-uncased": "BertForMaskedLM",
    "google-t5/t5-small": "T5ForConditionalGeneration",
}
DECODERS = (
    "deepseek_v2 deepseek_v3 falcon gemma gemma2 gemma3_text gpt2 gpt_neox gpt_oss llama mistral "
    "mixtral phi3 qwen2 qwen3 qwen3_moe"
)
FAMILIES = {
    **dict.fromkeys(DECODERS.split(), "AutoModelForCausalLM"),
    **dict.fromkeys(["bert", "camembert", "roberta", "xlm-roberta"], "AutoModelForMaskedLM"),
    "t5": "AutoModelForSeq2SeqLM",
}


def layers_of(problems):
    return {(int(p["n"]), int(p["k"]), p["layout"], p["epilogue"]) for p in problems}


def folder_of(name):
    try:
        weights = transformers.utils.cached_file(name, "model.safetensors", local_files_only=True)
    except OSError:
        pytest.skip(f"needs the model: hf download {name} config.json model.safetensors")
    return Path(weights).parent


@pytest.fixture(scope="module", params=PRETRAINED)
def pretrained(request, tmp_path_factory):
    """A model's folder, and the linear layers that a forward pass through it runs."""
    folder = folder_of(request.param)
    model = getattr(transformers, PRETRAINED[request.param]).from_pretrained(folder)
    tokens = torch.arange(1000, 1012).reshape(2, 6)
    extra = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
    path = tmp_path_factory.mktemp("recorded") / "calls.csv"
    with torch.no_grad(), gemmd.torch.record(path):
        model(tokens, **extra)
    with path.open() as file:
        # Attention's own products come in a batch, one for each head.
        layers = layers_of(row for row in csv.DictReader(file) if row["batch"] == "1")
    assert len(layers) >= 4
    return folder, layers


def test_tuning_a_folder_covers_every_linear_layer_that_runs(pretrained, private_daemon):
    folder, layers = pretrained
    private_daemon.start()
    private_daemon.gemmctl("tune", folder, "--tokens", "1", "--problem-budget", "0.1")
    rows = private_daemon.gemmctl("cache", "list")
    assert layers <= layers_of(row["problem"] for row in rows)


def test_the_weights_alone_show_the_same_layers(pretrained, daemon, tmp_path):
    folder, layers = pretrained
    config = json.loads((folder / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"model_type": "novel"}))
    (tmp_path / "model.safetensors").symlink_to(folder / "model.safetensors")
    assert layers <= layers_of(daemon.gemmctl("shapes", tmp_path, "--tokens", "1"))


@pytest.mark.parametrize("model_type", FAMILIES)
def test_each_family_has_the_layers_that_transformers_builds(model_type, daemon, tmp_path):
    # This class's default routes a token to no expert at all.
    routing = {"num_experts_per_tok": 6} if model_type == "deepseek_v2" else {}
    config = transformers.AutoConfig.for_model(model_type, **routing)
    config.save_pretrained(tmp_path)
    with torch.device("meta"):
        model = getattr(transformers, FAMILIES[model_type]).from_config(config)
    layers = set()
    for module in model.modules():
        if isinstance(module, Conv1D):
            layers.add((*reversed(module.weight.shape), "NN", "bias"))
        elif isinstance(module, torch.nn.Linear):
            layers.add((*module.weight.shape, "TN", "none" if module.bias is None else "bias"))
    assert layers
    assert layers <= layers_of(daemon.gemmctl("shapes", tmp_path, "--tokens", "1"))
