"""A whole model gives the same answers with gemmd as without."""

import copy

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import gemmd.torch
from accuracy import relative_error
from observing import launched

PRETRAINED = "openai-community/gpt2"


def step(model, tokens):
    """The logits, and every parameter's gradient."""
    # Left to itself, transformers picks another attention kernel under capture or the compiler.
    causal = torch.ones(1, 1, *2 * tokens.shape[1:], dtype=torch.bool, device=tokens.device).tril()
    logits = model(tokens, attention_mask=causal, use_cache=False).logits
    loss = torch.nn.functional.cross_entropy(
        logits[:, :-1].flatten(0, 1).float(), tokens[:, 1:].flatten()
    )
    return logits.detach(), *torch.autograd.grad(loss, list(model.parameters()))


def test_pretrained_gpt2_generates_the_same_tokens_and_gradients():
    try:
        model = transformers.GPT2LMHeadModel.from_pretrained(PRETRAINED, local_files_only=True)
    except OSError:
        pytest.skip(f"needs the model: hf download {PRETRAINED}")
    prompt = torch.tensor([[464, 14162, 835, 284, 29162, 734, 2603, 45977, 318]])

    def generate():
        return model.generate(prompt, max_new_tokens=20, do_sample=False, pad_token_id=0)

    tokens = generate()
    expected = step(model, tokens)
    gemmd.torch.accelerate(model, on_miss="never")
    with launched() as calls:
        assert torch.equal(generate(), tokens)
        results = step(model, tokens)
    assert len(calls) == (20 + 3) * (4 * 12 + 1)
    assert max(map(relative_error, results, expected)) < 1e-4


def replayed(model, tokens):
    """step() as a CUDA graph that was captured on other tokens."""
    given = tokens.flip(1)
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(model, given)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        results = step(model, given)
    given.copy_(tokens)
    graph.replay()
    return results


def compiled(model, tokens):
    # Inductor is tested on a single layer; on a whole model it takes a minute.
    return step(torch.compile(model, fullgraph=True, backend="aot_eager"), tokens)


@pytest.mark.parametrize(
    ("device", "way"),
    [
        *(("cpu", way) for way in (step, compiled)),
        *(pytest.param("cuda", way, marks=pytest.mark.gpu) for way in (step, compiled, replayed)),
    ],
)
def test_bf16_gpt2_is_as_close_to_float64_as_pytorch_is(device, way):
    sizes = {"n_embd": 96, "vocab_size": 1001} if device == "cpu" else {}
    config = transformers.GPT2Config(n_layer=2, bos_token_id=0, eos_token_id=0, **sizes)
    with torch.device(device):
        model = transformers.GPT2LMHeadModel(config).bfloat16().eval()
        tokens = torch.randint(config.vocab_size, (2, 100))
    exact, theirs = step(copy.deepcopy(model).double(), tokens), step(model, tokens)
    gemmd.torch.accelerate(model, on_miss="never")
    with launched() as calls:
        ours = way(model, tokens)
    assert len(calls) >= 3 * (4 * 2 + 1)
    for got, plain, wanted in zip(ours, theirs, exact, strict=True):
        assert relative_error(got, wanted) <= 1.5 * relative_error(plain, wanted)
    with torch.no_grad():
        inferred = model(tokens).logits
    assert relative_error(inferred, exact[0]) <= 1.5 * relative_error(theirs[0], exact[0])


def test_under_enable_bf16_gpt2_is_at_most_twice_as_far_from_float64(device):
    sizes = {"n_embd": 96, "vocab_size": 1001} if device == "cpu" else {}
    config = transformers.GPT2Config(n_layer=2, bos_token_id=0, eos_token_id=0, **sizes)
    with torch.device(device):
        model = transformers.GPT2LMHeadModel(config).bfloat16().eval()
        tokens = torch.randint(config.vocab_size, (2, 100))
    exact, theirs = step(copy.deepcopy(model).double(), tokens), step(model, tokens)
    before = gemmd.torch.calls().taken
    gemmd.torch.enable(on_miss="never")
    try:
        ours = step(model, tokens)
    finally:
        gemmd.torch.disable()
    assert gemmd.torch.calls().taken - before >= 3 * (4 * 2 + 1)
    for got, plain, wanted in zip(ours, theirs, exact, strict=True):
        assert relative_error(got, wanted) <= 2 * relative_error(plain, wanted)
