"""gemmctl's set for a model has the problems that its fused layers ask for."""

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import gemmd.torch
from fusing import assert_close, compiled, in_float64, kind_of
from observing import launched
from test_model_shapes import BIASED, GROUPED, small_config

ONE_LAYER = {"num_hidden_layers": 1}
QKV_AND_RESIDUAL = {"3 weights", "residual", "plain"}
# A model_type, the end of its Auto class's name, its settings, and the kinds of its launches.
MODELS = [
    ("llama", "ForCausalLM", GROUPED | BIASED, {"silu gate", *QKV_AND_RESIDUAL}),
    ("phi3", "ForCausalLM", {}, {"silu gate", "residual", "plain"}),
    ("gpt2", "ForCausalLM", {}, {"gelu_tanh", "residual", "plain"}),
    ("bert", "ForMaskedLM", {}, {"gelu", *QKV_AND_RESIDUAL}),
    (
        "t5",
        "ForSeq2SeqLM",
        {"feed_forward_proj": "gated-gelu", "num_decoder_layers": 1},
        {"gelu_tanh gate", "2 weights", *QKV_AND_RESIDUAL},
    ),
]


def saved(folder, model_type, task, settings):
    config = small_config(transformers.CONFIG_MAPPING[model_type], **ONE_LAYER, **settings)
    model = getattr(transformers, f"AutoModel{task}").from_config(config).eval()
    model.save_pretrained(folder)
    return gemmd.torch.accelerate(model, on_miss="never")


def logits_of(model):
    ids = torch.arange(2, 10).view(2, 4)
    others = {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
    return model(ids, use_cache=False, **others).logits


def unlisted(calls, listed):
    fields = calls[0].keys() & listed[0].keys()
    assert {"m", "a_alignment", "activation", "gate", "residual", "n2"} <= fields
    problems = [{field: problem[field] for field in fields} for problem in listed]
    return [call for call in calls if {field: call[field] for field in fields} not in problems]


@pytest.mark.parametrize(("model_type", "task", "settings", "kinds"), MODELS)
@torch.no_grad()
def test_a_compiled_model_asks_only_for_what_is_listed(
    model_type, task, settings, kinds, daemon, tmp_path
):
    model = saved(tmp_path, model_type, task, settings)
    with launched() as calls:
        logits = logits_of(compiled(model))
    assert_close(logits, logits_of(in_float64(model)))
    assert set(map(kind_of, calls)) == kinds
    assert unlisted(calls, daemon.gemmctl("shapes", tmp_path, "--tokens", "8", "--fuse")) == []


@pytest.mark.parametrize("vocabulary", [64, 67])
def test_compiled_training_asks_only_for_what_is_listed(vocabulary, daemon, tmp_path):
    model = saved(tmp_path, "llama", "ForCausalLM", GROUPED | {"vocab_size": vocabulary})
    with launched() as calls:
        logits_of(compiled(model)).square().sum().backward()
    assert "silu gate kept" in map(kind_of, calls)
    listed = daemon.gemmctl("shapes", tmp_path, "--tokens", "8", "--fuse", "--train")
    assert unlisted(calls, listed) == []


def test_fused_layers_are_tuned_unless_that_is_declined(daemon, tmp_path):
    saved(tmp_path, "llama", "ForCausalLM", GROUPED)

    def fused(*command):
        rows = daemon.gemmctl(*command, tmp_path, "--tokens", "1")
        return {kind_of(row.get("problem", row)) for row in rows} - {"plain"}

    tune = ("tune", "--device", "cpu", "--problem-budget", "0.05")
    assert fused(*tune) == {"silu gate", "residual", "3 weights"}
    assert fused(*tune, "--no-fuse") == fused("shapes") == set()
