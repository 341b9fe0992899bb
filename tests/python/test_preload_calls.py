"""Each kind of call under the preloaded library: taken with cuBLAS's meaning, or passed on."""

import itertools
from functools import partial

import pytest

from cublas_case import Case
from preloading import (
    TAKEN,
    TOOLKIT,
    assert_is_right,
    needs_fixtures,
    needs_toolkit,
    outcomes_of,
)

pytestmark = needs_fixtures

Lt = partial(Case, "LtMatmul")
Fp8 = partial(Lt, types="e4m3 e4m3 bf16", ops="TN", scales="tensor")
HALVES, BF16 = "f16 f16 f16", "bf16 bf16 bf16"

HANDLE_CASES = {
    **{a + b: Case(ops=a + b, beta=-0.5) for a, b in itertools.product("NT", "NTC")},
    "Sgemm": Case("Sgemm_v2"),
    "Sgemm_64": Case("Sgemm_v2_64", beta=1),
    "Hgemm has scalars in f16": Case("Hgemm", HALVES, compute="f16", beta=0.25),
    "GemmEx has scalars in f16": Case(types=HALVES, compute="f16", beta=0.25),
    "SgemmEx": Case("SgemmEx", "bf16 bf16 f32", "TN"),
    "bf16": Case(types=BF16, algorithm=99, math_mode=16),
    "odd sizes": Case(types=HALVES, m=5, n=1, k=3, padding=1),
    "Sgemm batch": Case("SgemmStridedBatched", batch=3, beta=2),
    "Hgemm batch": Case("HgemmStridedBatched", HALVES, compute="f16", batch=2),
    "GemmEx batch": Case("GemmStridedBatchedEx", BF16, "NT", batch=3, shared_a=True),
    "GemmEx batch_64": Case("GemmStridedBatchedEx_64", ops="TN", batch=2),
    "a workspace": Case(workspace_bytes=1 << 20),
}
LT_CASES = {
    "Lt": Lt(beta=0.5),
    "Lt has scalars in f16": Lt(HALVES, compute="f16", beta=0.25),
    "Lt with no C": Lt(BF16, "TN", c="null"),
    "Lt with a C that is not read": Lt(c="apart"),
    "Lt batch": Lt(BF16, "TT", batch=3, beta=1),
    **{f"Lt with {rows} in rows": Lt(ops="TN", in_rows=rows) for rows in ("A", "B", "D", "ABD")},
    **{
        f"Lt {words}": Lt(HALVES, "TN", epilogue=words)
        for words in ("bias", "relu", "relu bias", "gelu aux", "gelu aux bias")
    },
    "Lt gelu is the tanh form": Lt(epilogue="gelu bias", alpha=0.25, beta=1),
    "Lt bias for each matrix": Lt(BF16, epilogue="bias", batch=2),
    "Lt bgradb of a weight gradient": Lt(BF16, "NT", epilogue="bgradb", alpha=1),
    "Lt FP8": Fp8(epilogue="bias"),
    "Lt FP8 without scales": Fp8(types="e5m2 e4m3 f16", scales=""),
    "Lt FP8 into f32 has a bias in bf16": Fp8(types="e4m3 e5m2 f32", epilogue="bias"),
    "Lt FP8 row scales": Fp8(scales="row"),
    "Lt FP8 output": Fp8(types="e4m3 e4m3 e4m3", c="null"),
}
TAKEN_CASES = HANDLE_CASES | LT_CASES

# With a word of the reason.
PASSED_ON = {
    "alpha 0": (Case(alpha=0, beta=2, nan_inputs=True), "alpha is 0"),
    "f64": (Case("Dgemm_v2", "f64 f64 f64", compute="f64"), "f64"),
    "f64 by GemmEx": (Case(types="f64 f64 f64", compute="f64"), "types"),
    "types that differ": (Case(types="f16 bf16 f32"), "types"),
    "a narrower output": (Case(types="f32 f32 f16"), "types"),
    "FP8 by GemmEx": (Case(types="e4m3 e4m3 bf16"), "types"),
    "scalars on the device": (Case(scalars_on_device=True, beta=1), "on the device"),
    "pedantic mode": (Case(math_mode=2), "pedantic"),
    "pedantic type": (Case(compute="pedantic"), "pedantic"),
    "fewer units": (Case(sm_count=8), "multiprocessors"),
    "an algorithm": (Case(algorithm=3), "algorithms"),
    "K of 0": (Case(k=0, beta=2), "empty"),
    "columns that overlap": (Case(padding=-1), "not valid"),
    "one column longer than its ld": (Case(n=1, k=1, padding=-1), "not valid"),
    "pointer arrays": (Case("SgemmBatched", batch=2), "array of pointers"),
    "Lt alpha 0": (Lt(alpha=0, beta=1, nan_inputs=True), "alpha is 0"),
    "Lt adds another C": (Lt(c="apart", beta=1), "is not D"),
    "Lt scalars on the device": (Lt(scalars_on_device=True), "on the device"),
    "Lt fewer units": (Lt(sm_count=8), "multiprocessors"),
    "Lt triangle": (Lt(attributes={"fill_mode": 0}), "triangular"),
    "Lt bias beside rows": (Lt(epilogue="bias", in_rows="D"), "epilogue"),
    **{
        f"Lt {words}": (Lt(HALVES, epilogue=words), "epilogue")
        for words in ("relu aux", "dgelu", "bgrada", "bgradb")
    },
    "Lt scales of f16": (Lt(HALVES, scales="tensor"), "scales"),
    "Lt swizzled scales": (Fp8(attributes={"a_scale_mode": 2, "b_scale_mode": 2}), "scales"),
    "Lt FP8 NN": (Fp8(ops="NN"), "may refuse"),
    "Lt FP8 unaligned": (Fp8(padding=1), "may refuse"),
    "Lt without split-K": (Lt(reduction_schemes=0), "split K"),
}
PASSED_CASES = {name: case for name, (case, _) in PASSED_ON.items()}

REAL = {"LD_LIBRARY_PATH": TOOLKIT}


@pytest.fixture(scope="module", params=[{}, pytest.param(REAL, marks=pytest.mark.gpu, id="gpu")])
def libraries(request):
    return request.param


@pytest.fixture(scope="module")
def preloaded(libraries):
    return outcomes_of(TAKEN_CASES | PASSED_CASES, GEMMD_RUN="never", **libraries)


@pytest.fixture(scope="module")
def alone(libraries):
    return outcomes_of(PASSED_CASES, LD_PRELOAD="", **libraries)


@pytest.mark.parametrize("name", TAKEN_CASES)
def test_gemmd_gives_the_result_that_the_manual_states(preloaded, name):
    assert preloaded[name]["counts"] == {TAKEN: 1}
    assert preloaded[name].get("matmuls", 0) == 0
    assert_is_right(TAKEN_CASES[name], preloaded[name])


@pytest.mark.parametrize("name", PASSED_ON)
def test_any_other_call_is_counted_once_and_has_cublas_own_outcome(preloaded, alone, name):
    ((reason, count),) = preloaded[name]["counts"].items()
    assert PASSED_ON[name][1] in reason
    assert count == 1
    for key in ("status", "bytes", "matmuls"):
        assert preloaded[name].get(key) == alone[name].get(key)


def test_the_calls_that_are_passed_on_include_products_and_failures(alone):
    for name in ("alpha 0", "f64", "scalars on the device", "Lt adds another C"):
        assert_is_right(PASSED_CASES[name], alone[name])
    assert alone["columns that overlap"]["status"] == 7


@pytest.mark.gpu
def test_nvidia_takes_each_call_that_gemmd_takes_and_means_the_same():
    for name, outcome in outcomes_of(TAKEN_CASES, LD_PRELOAD="", **REAL).items():
        assert outcome["status"] == 0, name
        for error, rounding in outcome["errors"].values():
            assert error < 2 * rounding + 5e-3, name  # It may sum in f16.


@needs_toolkit
def test_nvidias_own_descriptors_are_read_alike():
    outcomes = outcomes_of(LT_CASES, TOOLKIT / "libcublasLt.so.13", GEMMD_RUN="never")
    for name, case in LT_CASES.items():
        assert outcomes[name]["counts"] == {TAKEN: 1}, name
        assert_is_right(case, outcomes[name])


@pytest.mark.parametrize(
    "library",
    ["libcublasLt.so.13", pytest.param(TOOLKIT / "libcublasLt.so.13", marks=needs_toolkit)],
    ids=["stand-in", "NVIDIA"],
)
def test_a_refusal_is_repeated_only_until_the_descriptor_changes(library):
    case = Lt(earlier_sm_counts=(8, 0, 8))
    (outcome,) = outcomes_of({"changed": case}, library, GEMMD_RUN="never").values()
    (reason,) = outcome["counts"].keys() - {TAKEN}
    assert "multiprocessors" in reason
    assert outcome["counts"] == {reason: 4, TAKEN: 3}
    assert_is_right(case, outcome)


def test_fast_math_is_used_only_where_the_program_allows_it(private_daemon):
    forbidden = {"NVIDIA_TF32_OVERRIDE": "0"}
    fast = [Case(math_mode=3), Case("Sgemm_v2", math_mode=19), Case(compute="tf32")]
    fast += [Lt(compute="tf32"), Fp8(attributes={"fast_accum": 1})]
    exact = [Case(), Case(math_mode=1), Case(types=HALVES, math_mode=3), Lt(), Fp8()]
    exact += [Case(math_mode=3, variables=forbidden), Lt(compute="tf32", variables=forbidden)]
    for index, case in enumerate(fast + exact):
        case.k = 16 * (index + 1)
    cases = {str(case.k): case for case in fast + exact}
    outcomes_of(cases, GEMMD_RUN="never", **private_daemon.variables)
    problems = private_daemon.gemmctl("shapes", "--misses")
    assert {problem["k"]: problem["fast_math"] for problem in problems} == {
        case.k: case in fast for case in fast + exact
    }
