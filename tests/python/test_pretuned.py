"""After `gemmctl tune` on a model's folder, running the model tunes nothing and is accurate."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from daemons import PROGRAMS
from hub_models import folder_of
from web import Web, wait_until

MODELS = ("HuggingFaceTB/SmolLM2-135M", "distilbert/distilgpt2")
README_FLAGS = ("--max-tokens", "512")
PROMPT_TOKENS = (5, 40, 300)
NEW_TOKENS = 4
# A whole model on a busy CPU takes longer than the daemon's other clients are given.
MODEL_PATIENCE_S = 1200


def output_of(daemon, *command):
    return subprocess.run(
        [str(word) for word in command],
        env=os.environ | daemon.variables,
        stdout=subprocess.PIPE,
        text=True,
        timeout=MODEL_PATIENCE_S,
        check=True,
    ).stdout


def check_pretuned(daemon, folder, device, flags, prompt_tokens, new_tokens):
    daemon.start("--device", device)
    output_of(daemon, PROGRAMS / "gemmctl", "tune", folder, *flags)
    web = Web.of(daemon)
    # Rows that were timed on a busy machine are tuned again, whatever the model asks for.
    wait_until(lambda: web.api("status")["devices"][0]["background"] == 0, MODEL_PATIENCE_S)
    [before] = web.api("status")["devices"]
    assert before["tunings"] > 0

    program = [sys.executable, Path(__file__).with_name("run_model.py")]
    outcome = json.loads(output_of(daemon, *program, folder, device, new_tokens, *prompt_tokens))
    print(outcome)

    assert outcome["products"] == outcome["layers"] * len(prompt_tokens) * (1 + new_tokens)
    [after] = web.api("status")["devices"]
    assert web.api("misses") == []
    assert (after["tunings"], after["misses"], after["stalls"]) == (before["tunings"], 0, 0)
    assert after["hits"] > before["hits"]
    for error in outcome["errors"]:
        assert error["gemmd"] <= 2 * error["pytorch"]


@pytest.mark.parametrize("name", MODELS)
def test_generating_tunes_nothing(name, private_daemon):
    check_pretuned(private_daemon, folder_of(name), "cpu", README_FLAGS, PROMPT_TOKENS, NEW_TOKENS)


@pytest.mark.parametrize("name", MODELS)
def test_a_token_count_that_was_tuned_tunes_nothing(name, private_daemon):
    check_pretuned(private_daemon, folder_of(name), "cpu", ("--tokens", "100"), (100,), 0)


@pytest.mark.gpu
def test_generating_at_the_widths_of_llama_3_8b_tunes_nothing(private_daemon, tmp_path):
    config = transformers.LlamaConfig(
        hidden_size=4096,
        intermediate_size=14336,
        num_attention_heads=32,
        num_key_value_heads=8,
        num_hidden_layers=2,
        vocab_size=128256,
    )
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(tmp_path)
    del model
    torch.cuda.empty_cache()
    try:
        check_pretuned(private_daemon, tmp_path, "cuda:0", README_FLAGS, PROMPT_TOKENS, NEW_TOKENS)
    finally:
        for weights in tmp_path.glob("*.safetensors"):
            weights.unlink()  # pytest would keep these 3 GB.
