"""A program that knows nothing of gemmd. It makes each Case in a process of its own.

usage: cublas_program.py FOLDER LIBCUBLASLT < PICKLED_CASES
The outcome of the case NAME goes to FOLDER/NAME/outcome.json.
"""

import ctypes
import hashlib
import json
import os
import pickle
import sys
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from cublas_api import COMPUTE, EPILOGUE, OPERATION, TYPES, Cuda
from cublas_case import Operands, expected_outputs

MOST_PROCESSES = 4


def handle_call(cuda, case, operands, at, alpha, beta, workspace):
    cublas, handle = ctypes.CDLL("libcublas.so.13"), c_void_p()
    assert cublas.cublasCreate_v2(byref(handle)) == 0
    cublas.cublasSetStream_v2(handle, cuda.stream)
    if case.workspace_bytes:
        cublas.cublasSetWorkspace_v2(handle, workspace, c_size_t(case.workspace_bytes))
    if case.sets_stream_last:
        cublas.cublasSetStream_v2(handle, cuda.stream)
    cublas.cublasSetMathMode(handle, case.math_mode)
    cublas.cublasSetPointerMode_v2(handle, case.scalars_on_device)
    cublas.cublasSetSmCountTarget(handle, case.sm_count)
    name = case.function
    index = c_int64 if name.endswith("_64") else c_int

    def arguments_of(matrix):
        address = at[matrix]
        if name == "SgemmBatched":
            starts = address.value + np.arange(case.batch) * matrix.memory[0].nbytes
            address = cuda.upload(starts)
            cuda.do("cuStreamSynchronize", cuda.stream)
        dtype = [TYPES[matrix.dtype][1]] if "Ex" in name else []
        stride = [c_int64(matrix.stride)] if "Strided" in name else []
        return [address, *dtype, index(matrix.ld), *stride]

    arguments = [handle, *map("NTC".index, case.ops), *map(index, (case.m, case.n, case.k)), alpha]
    arguments += [*arguments_of(operands.a), *arguments_of(operands.b)]
    arguments += [beta, *arguments_of(operands.d)]
    arguments += [index(case.batch)] if "Batched" in name else []
    arguments += [COMPUTE[case.compute], case.algorithm] if name.startswith("Gemm") else []
    return lambda: getattr(cublas, f"cublas{name}")(*arguments)


def lt_call(cuda, case, operands, at, alpha, beta, workspace):
    attributes = {name: at[matrix] for name, matrix in operands.extras.items()}
    attributes |= {"op_a": "NTC".index(case.ops[0]), "op_b": "NTC".index(case.ops[1])}
    attributes["epilogue"] = sum(EPILOGUE[word] for word in case.epilogue.split()) or 1
    attributes |= {"pointer_mode": int(case.scalars_on_device), "sm_count": case.sm_count}
    if "aux" in attributes:
        attributes["aux_ld"] = c_int64(operands.extras["aux"].ld)
    if "bias" in attributes and case.batch > 1:
        attributes["bias_stride"] = c_int64(operands.extras["bias"].stride)
    if case.scales == "row":
        attributes |= {"a_scale_mode": 3, "b_scale_mode": 3}
    for name, value in case.attributes.items():
        attributes[name] = ctypes.c_int8(value) if name == "fast_accum" else value
    operation = cuda.operation(case.compute, scale_type_of(case), **attributes)

    def layout_of(matrix, dtype=None):
        sizes = (dtype or matrix.dtype, matrix.rows, matrix.columns, matrix.ld)
        stride = c_int64(matrix.stride)
        return cuda.layout(*sizes, order=int(matrix.in_rows), batch=case.batch, stride=stride)

    a, b, d = (layout_of(matrix) for matrix in (operands.a, operands.b, operands.d))
    c = layout_of(operands.c, operands.c_type)
    handle = c_void_p()
    if cuda.lt.cublasLtCreate(byref(handle)) != 0:
        # NVIDIA's descriptors need no GPU, but its handle does. It refuses one of zeros.
        handle = ctypes.create_string_buffer(1 << 20)
    if case.reduction_schemes != 7:
        preference = cuda.descriptor(
            "cublasLtMatmulPreference", 256, (), {3: case.reduction_schemes}
        )
        results = (ctypes.create_string_buffer(256), byref(c_int()))
        cuda.lt.cublasLtMatmulAlgoGetHeuristic(
            handle, operation, a, b, c, d, preference, 1, *results
        )
    arguments = [handle, operation, alpha, at[operands.a], a, at[operands.b], b, beta]
    arguments += [None if case.c == "null" else at[operands.c], c, at[operands.d], d, None]
    arguments += [workspace, c_size_t(case.workspace_bytes), cuda.stream]

    def set_sm_count(count):
        value = byref(c_int(count)), c_size_t(4)
        cuda.lt.cublasLtMatmulDescSetAttribute(operation, OPERATION["sm_count"], *value)

    for count in case.earlier_sm_counts:
        set_sm_count(count)
        for _ in range(2):
            cuda.lt.cublasLtMatmul(*arguments)
        set_sm_count(case.sm_count)
    return lambda: cuda.lt.cublasLtMatmul(*arguments)


def scale_type_of(case):
    return case.compute if case.compute in TYPES else "f32"


def outcome_of(case, lt_path):
    cuda, operands = Cuda(lt_path), Operands(case)
    if case.context == "own":
        cuda.do("cuCtxCreate_v2", byref(c_void_p()), 0, 0)
    matrices = {"a": operands.a, "b": operands.b, "c": operands.c, "d": operands.d}
    matrices |= operands.extras
    at = {matrix: cuda.upload(matrix.memory) for matrix in matrices.values()}
    scalars = [np.array(x, TYPES[scale_type_of(case)][0]) for x in (case.alpha, case.beta)]
    place = cuda.upload if case.scalars_on_device else lambda x: c_void_p(x.ctypes.data)
    workspace = cuda.upload(np.empty(case.workspace_bytes, "u1")) if case.workspace_bytes else None
    prepare = lt_call if case.function == "LtMatmul" else handle_call
    call = prepare(cuda, case, operands, at, *map(place, scalars), workspace)
    if case.context == "none":
        cuda.do("cuCtxSetCurrent", None)
    if case.context == "reset":
        call()
        cuda.do("cuDevicePrimaryCtxReset_v2", 0)
    outcome = {"status": cuda.replay_twice(call) if case.captures else call()}

    results = {name: cuda.download(at[each], each.memory) for name, each in matrices.items()}
    outcome["bytes"] = hashlib.sha256(
        b"".join(map(np.ndarray.tobytes, results.values()))
    ).hexdigest()
    outcome["errors"] = {}
    for name, exact in expected_outputs(case, operands).items():
        values, size = matrices[name].view_of(results[name]), np.linalg.norm(exact) or 1
        outcome["errors"][name] = [
            np.linalg.norm(each.astype(np.float64) - exact) / size
            for each in (values, exact.astype(values.dtype))
        ]
        values[...] = 3
        outcome["writes_gaps"] = outcome.get("writes_gaps") or bool((results[name] != 3).any())
    if hasattr(cuda.driver, "stand_in_record"):
        record = cuda.record()
        is_given = workspace is not None and record.last_workspace == workspace.value
        outcome["workspace"] = "given" if is_given else "lent" if record.last_workspace else None
        outcome |= {"matmuls": record.matmuls, "allocations": record.live_allocations}
    return outcome


def main(folder, lt_path):
    """Each case has a process. Several run at once, since NVIDIA's libraries are slow to start."""
    running = {}

    def wait_until(count):
        while len(running) > count:
            pid, status = os.wait()
            name = running.pop(pid)
            assert status == 0, name

    for name, case in pickle.load(sys.stdin.buffer).items():
        own = Path(folder, name)
        own.mkdir()
        if (pid := os.fork()) == 0:
            os.environ.update(case.variables, GEMMD_RUN_COUNTS=str(own))
            (own / "outcome.json").write_text(json.dumps(outcome_of(case, lt_path)))
            ctypes.CDLL(None).exit(0)
        running[pid] = name
        wait_until(MOST_PROCESSES - 1)
    wait_until(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
