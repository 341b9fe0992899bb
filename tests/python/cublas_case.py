"""One call of cuBLAS or cuBLASLt, and its result in float64 by NVIDIA's manual."""

from dataclasses import dataclass, field

import numpy as np

from cublas_api import TYPES


@dataclass
class Case:
    function: str = "GemmEx"  # After the prefix "cublas".
    types: str = "f32 f32 f32"  # Of A, B and the output.
    ops: str = "NN"
    m: int = 32
    n: int = 7
    k: int = 48
    batch: int = 1
    shared_a: bool = False
    padding: int = 16  # After each column. A negative one makes them overlap.
    compute: str = "f32"
    alpha: float = 1.5
    beta: float = 0
    nan_inputs: bool = False
    scalars_on_device: bool = False
    math_mode: int = 0
    sm_count: int = 0
    algorithm: int = -1
    workspace_bytes: int = 0
    sets_stream_last: bool = False
    captures: bool = False  # And replays twice.
    context: str = "primary"  # Or "none", "own", or "reset" after a first call.
    variables: dict[str, str] = field(default_factory=dict)
    # cuBLASLt's.
    in_rows: str = ""  # Those of A, B and D that are in row order.
    c: str = "D"  # Or "null" or "apart".
    epilogue: str = ""
    scales: str = ""  # "tensor" or "row".
    attributes: dict[str, int] = field(default_factory=dict)
    reduction_schemes: int = 7
    earlier_sm_counts: tuple[int, ...] = ()  # The same descriptors make a call with each first.


class Matrix:
    """`values` is [batch, rows, columns], a view of `memory`, whose gaps hold 3."""

    def __init__(self, random, dtype, shape, padding, in_rows=False):
        batch, self.rows, self.columns = shape
        lines, length = (self.rows, self.columns) if in_rows else (self.columns, self.rows)
        self.dtype, self.in_rows, self.length = dtype, in_rows, length
        self.memory = np.full((batch, lines + 1, length + max(padding, 0)), 3, TYPES[dtype][0])
        self.ld, self.stride = length + padding, self.memory[0].size
        self.values = self.view_of(self.memory)
        self.values[...] = random.standard_normal(shape)

    def view_of(self, memory):
        stored = memory[:, :-1, : self.length]
        return stored if self.in_rows else stored.swapaxes(1, 2)


class Operands:
    def __init__(self, case):
        random = np.random.default_rng(1)
        a_type, b_type, d_type = case.types.split()
        is_fp8 = a_type.startswith("e")
        self.c_type = "bf16" if d_type.startswith("e") else d_type

        def matrix(name, dtype, rows, columns, op="N"):
            shape = (case.batch, rows, columns) if op == "N" else (case.batch, columns, rows)
            return Matrix(random, dtype, shape, case.padding, name in case.in_rows)

        self.a = matrix("A", a_type, case.m, case.k, case.ops[0])
        self.b = matrix("B", b_type, case.k, case.n, case.ops[1])
        self.d = matrix("D", d_type, case.m, case.n)
        self.c = matrix("D", self.c_type, case.m, case.n) if case.c == "apart" else self.d
        if case.shared_a:
            self.a.stride, self.a.values = 0, self.a.values[:1]
        if case.nan_inputs:
            self.a.values[...] = np.nan
        if case.beta == 0:
            self.c.values[...] = np.nan
        bias_type = "bf16" if is_fp8 and self.c_type == "f32" else self.c_type
        # The optional operands, by their attributes' names.
        self.extras = {}
        if "bias" in case.epilogue:
            self.extras["bias"] = matrix("-", bias_type, case.m, 1)
        if "bgrad" in case.epilogue:
            length = case.n if "bgradb" in case.epilogue else case.m
            self.extras["bias"] = matrix("-", d_type, length, 1)
        if "aux" in case.epilogue or "dgelu" in case.epilogue:
            self.extras["aux"] = matrix("-", d_type, case.m, case.n)
        for name, length in (("a_scale", case.m), ("b_scale", case.n)) if case.scales else ():
            self.extras[name] = matrix("-", "f32", length if case.scales == "row" else 1, 1)
        for name in ("d_scale", "amax") if d_type.startswith("e") else ():
            self.extras[name] = matrix("-", "f32", 1, 1)


def expected_outputs(case, operands):
    def wide(matrix, op="N"):
        return (matrix.values if op == "N" else matrix.values.swapaxes(1, 2)).astype(np.float64)

    extras = {name: wide(matrix) for name, matrix in operands.extras.items()}
    a, b = wide(operands.a, case.ops[0]), wide(operands.b, case.ops[1])
    product = a @ b if case.alpha != 0 else np.zeros(operands.d.values.shape)
    if case.scales:
        product *= extras["a_scale"] * extras["b_scale"].swapaxes(1, 2)
    d = wide(operands.c)
    for _ in range(2 if case.captures else 1):
        d = case.alpha * product + (case.beta * d if case.beta != 0 else 0)
    outputs = {}
    if "bias" in case.epilogue:
        d = d + extras["bias"]
    if "bgradb" in case.epilogue:
        outputs["bias"] = b.sum(1)[..., None]
    if "aux" in case.epilogue:
        outputs["aux"] = d
    if "relu" in case.epilogue:
        d = np.maximum(d, 0)
    if "gelu" in case.epilogue:
        d = d / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (d + 0.044715 * d**3)))
    if "amax" in extras:
        outputs["amax"] = np.abs(d).max(keepdims=True)
        d = d * extras["d_scale"]
    return outputs | {"d": d}
