"""A Llama's decoding step from int4 and block-FP8 checkpoints, beside PyTorch's in bf16.

Every side is under torch.compile, and they are timed in turns, as in models.py. "memory" is the
loaded model's bytes over its checkpoint's. "error" is the relative distance of the logits from
those of the dequantised weights in f32. The exit status is 1 if that is over its limit, or if a
format fails to run. A missed target is only shown.
"""

import argparse
import copy
import json
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from model_cases import ATTENTION, CASES, Case, inputs_of, model_of, work_of
from models import WARM_UPS, parse_arguments, print_kernels, set_up, times_ms
from replay import Replay
from safetensors.torch import save_file
from torch import Tensor
from torch._dynamo.utils import counters

import gemmd.torch

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))
from checkpoints import FP8_STATEMENT, gptq_statement, words
from observing import launched

CASE = CASES["llama-step"]
BLOCK = 128  # The length of an int4 group, and the side of an FP8 block.
MEMORY_TARGET = 1.1
LISTED_KERNELS = 24

# A layer's tensors, and the values in f32 that they stand for.
Quantized = tuple[dict[str, Tensor], Tensor]


def blocks_of(weight: Tensor) -> Tensor:
    return weight.view(len(weight) // BLOCK, BLOCK, -1, BLOCK)


def int4(weight: Tensor) -> Quantized:
    groups = weight.float().unflatten(1, (-1, BLOCK))
    scales = (groups.abs().amax(2, keepdim=True) / 7).bfloat16()
    codes = (groups / scales).round().clamp(-8, 7)
    stored_scales = scales.squeeze(2).t()
    tensors = {
        "qweight": words(codes.flatten(1) + 8).t(),
        "qzeros": words(torch.full(stored_scales.shape, 8)),
        "scales": stored_scales,
    }
    return tensors, (codes * scales).flatten(1)


def block_fp8(weight: Tensor) -> Quantized:
    blocks = blocks_of(weight.float())
    scales = blocks.abs().amax((1, 3), keepdim=True) / torch.finfo(torch.float8_e4m3fn).max
    codes = (blocks / scales).to(torch.float8_e4m3fn)
    tensors = {"weight": codes.view_as(weight), "weight_scale_inv": scales[:, 0, :, 0]}
    return tensors, (codes.float() * scales).view_as(weight)


class Format(NamedTuple):
    quantize: Callable[[Tensor], Quantized]
    statement: dict[str, Any]
    speed_up_target: float
    error_limit: float


FORMATS = {
    "int4": Format(int4, gptq_statement(group_size=BLOCK, sym=True), 2.0, 0.04),
    # Its layers round their inputs to e4m3 too, which is 2.6% for each product in turn.
    "block-fp8": Format(block_fp8, FP8_STATEMENT, 1.4, 0.2),
}


class Loaded(NamedTuple):
    model: Any
    memory_ratio: float
    exact_logits: Tensor


@contextmanager
def stage(name: str) -> Iterator[None]:
    began_s = time.perf_counter()
    yield
    print(f"{name}: {time.perf_counter() - began_s:.1f} s", flush=True)


def projections(model: Any) -> dict[str, Any]:
    return {path: layer for path, layer in model.named_modules() if path.endswith("_proj")}


def uneven_model(case: Case) -> Any:
    """Its blocks differ in size, so that a scale in the wrong place shows in the logits."""
    model = model_of(case, torch.bfloat16).requires_grad_(False)
    for layer in projections(model).values():
        blocks = blocks_of(layer.weight)
        blocks *= torch.rand_like(blocks[:, :1, :, :1]) + 0.25
    return model


def write(folder: Path, model: Any, form: Format) -> Any:
    """Returns the model in f32 with the checkpoint's values."""
    tensors, exact = model.state_dict(), copy.deepcopy(model).float()
    for path, layer in projections(exact).items():
        stored, values = form.quantize(tensors.pop(f"{path}.weight"))
        tensors |= {f"{path}.{part}": tensor for part, tensor in stored.items()}
        layer.weight.copy_(values)
    save_file({n: t.contiguous().cpu() for n, t in tensors.items()}, folder / "model.safetensors")
    config = model.config.to_dict() | {"quantization_config": form.statement}
    (folder / "config.json").write_text(json.dumps(config))
    return exact


def load(name: str, case: Case, plain: Any, inputs: Any, args: argparse.Namespace) -> Loaded:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        with stage(f"{name}: write"), torch.device(args.device):
            exact = write(folder, plain, FORMATS[name])
            wide = inputs | {"past_key_values": inputs["past_key_values"].in_f32()}
            exact_logits = work_of(case, exact, wide)()
        # What is freed during the load would count against it, so `exact` outlives it.
        before_bytes = torch.cuda.memory_allocated()
        with stage(f"{name}: load"):
            options = {"device_map": args.device, "on_miss": args.on_miss}
            model = gemmd.torch.from_pretrained(folder, dtype=torch.bfloat16, **options)
        model.set_attn_implementation(ATTENTION)
        held_bytes = max(torch.cuda.memory_allocated() - before_bytes, model.get_memory_footprint())
        file_bytes = (folder / "model.safetensors").stat().st_size
    return Loaded(model, held_bytes / file_bytes, exact_logits)


def side_of(name: str, case: Case, model: Any, inputs: Any, on_gpu: bool) -> Replay:
    counters.clear()
    work = work_of(case, torch.compile(model, dynamic=False), inputs)
    with stage(f"{name}: compile, tune and capture"):
        side = Replay(work, on_gpu, WARM_UPS)
    with launched() as calls:
        work()
    rows = gemmd.torch.report(model).layers if calls else []
    fused = ", ".join(sorted({what for row in rows for what in row.fused})) or "nothing"
    breaks = sum(counters["graph_break"].values())
    print(f"{name}: {breaks} graph breaks, {len(calls)} calls of gemmd, fused: {fused}", flush=True)
    return side


def print_row(name: str, loaded: Loaded, logits: Tensor, ms: dict[str, float]) -> bool:
    """Returns whether the logits are right."""
    form, exact = FORMATS[name], loaded.exact_logits
    error = float((logits - exact).norm() / exact.norm())
    is_right = error <= form.error_limit
    print(
        f"{name:10}{ms['bf16']:9.3f}{ms[name]:10.3f}"
        f"{ms['bf16'] / ms[name]:10.2f} ({form.speed_up_target:.1f})"
        f"{loaded.memory_ratio:8.3f} ({MEMORY_TARGET:.1f})"
        f"{error:8.4f} ({form.error_limit:.2f}){'' if is_right else '  WRONG'}",
        flush=True,
    )
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=FORMATS, action="append", help="run just this format")
    args = parse_arguments(parser)
    set_up(args, "bf16")
    case, on_gpu = CASE.small() if args.small else CASE, args.device != "cpu"
    with stage("bf16: build"), torch.device(args.device):
        plain = uneven_model(case)
        inputs = inputs_of(case, plain)
    sides = {"bf16": side_of("bf16", case, plain, inputs, on_gpu)}
    names, loaded = dict.fromkeys(args.only or FORMATS), {}
    for name in names:
        try:
            each = load(name, case, plain, inputs, args)
            sides[name] = side_of(name, case, each.model, inputs, on_gpu)
            loaded[name] = each
        except Exception:  # The other format's figures are still worth having.
            traceback.print_exc()
    ms = times_ms(sides, args.rounds)
    print(f"{'format':10}  bf16 ms  gemmd ms  speed-up (aim)  memory (aim)   error (limit)")
    right = [print_row(name, each, sides[name].result, ms) for name, each in loaded.items()]
    for name, side in sides.items() if args.kernels else ():
        print_kernels(name, side, LISTED_KERNELS)
    return 0 if sum(right) == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
