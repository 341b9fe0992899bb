"""From the shapes and strides of a call's arrays to its problem and its operands' distances."""

import functools
import json
import math
from typing import NamedTuple

from gemmd import _dtypes, _native
from gemmd._errors import InvalidArgumentError, UnsupportedError
from gemmd._grid import Grid, Shape, broadcasts, grid_of
from gemmd._libraries import Spec
from gemmd._scales import place_scales

# The operands, in libgemmd's order.
ROLES = (
    *("a", "b", "out", "bias", "bias_grad"),
    *("scale_a", "scale_b", "scale_out", "amax", "pre_activation"),
)
OUTPUTS = ("out", "bias_grad", "amax", "pre_activation")

_TYPED = ("a", "b", "out", "bias", "bias_grad", "pre_activation")
_ALONG_M = ("a", "out", "bias_grad", "scale_a", "pre_activation")
# Whether K is contiguous in A, and in B.
_LAYOUTS = {(True, True): "TN", (True, False): "NN", (False, False): "NT", (False, True): "TT"}
_EPILOGUES = {
    (False, False): "none",
    (True, False): "bias",
    (False, True): "bgradb",
    (True, True): "bias_bgradb",
}
_ABSENT = (-1, -1, 1)


class Copy(NamedTuple):
    """An input that no kernel can address as it lies, and the shape of a copy that one can."""

    role: str
    shape: Shape


@functools.lru_cache(maxsize=4096)
def result_shape(a: Shape, b: Shape) -> Shape:
    if len(a) < 2 or len(b) < 2 or a[-1] != b[-2]:
        raise InvalidArgumentError(
            f"a is {list(a)} and b is {list(b)}, but they must be [..., M, K] and [..., K, N]"
        )
    rank = max(len(a), len(b))
    leads = [(1,) * (rank - len(shape)) + shape[:-2] for shape in (a, b)]
    lead = tuple(x if y == 1 else y for x, y in zip(*leads, strict=True))
    if not broadcasts(leads[0], lead):
        raise InvalidArgumentError(f"the leading axes of a {list(a)} and b {list(b)} do not match")
    return (*lead, a[-2], b[-1])


def _check_shapes(specs: dict[str, Spec], shape: Shape) -> None:
    for role, wanted in (("out", shape), ("pre_activation", shape), ("bias_grad", shape[:-1])):
        if role in specs and specs[role].shape != wanted:
            given = list(specs[role].shape)
            raise InvalidArgumentError(f"{role} is {given}, but it must be {list(wanted)}")
    if "bias" in specs:
        bias = specs["bias"].shape
        if bias[-1:] != shape[-1:] or not broadcasts(bias, (*shape[:-2], 1, shape[-1])):
            raise InvalidArgumentError(f"bias is {list(bias)}, but it must be [{shape[-1]}]")
    for role in ("scale_out", "amax"):
        spec = specs.get(role)
        if spec and (spec.dtype != "float32" or math.prod(spec.shape) != 1):
            kind = f"{spec.dtype} {list(spec.shape)}"
            raise InvalidArgumentError(f"{role} is {kind}, but it must be one float32")


def _place(specs: dict[str, Spec]) -> tuple[str, dict[str, Grid]]:
    """The scale mode, and each array but the scalars as a stack of matrices."""
    shape = result_shape(specs["a"].shape, specs["b"].shape)
    _check_shapes(specs, shape)
    lead, (m, n), k = shape[:-2], shape[-2:], specs["a"].shape[-1]
    scales = {role: spec for role, spec in specs.items() if role in ("scale_a", "scale_b")}
    mode, grids = place_scales(scales, lead, m, n, k)
    matrices = {"a": (m, k), "b": (k, n), "out": (m, n), "pre_activation": (m, n), "bias": (1, n)}
    for role in matrices.keys() & specs.keys():
        grids[role] = grid_of(specs[role], lead + matrices[role])
    if spec := specs.get("bias_grad"):
        grids["bias_grad"] = Grid(lead, spec.strides[:-1], m, 1, spec.strides[-1], 0)
    return mode, grids


def _is_k_major(grid: Grid) -> bool:
    """`grid` has K along its rows. Where a size of 1 allows both, the strides tell the intent."""
    if grid.distances() is None:
        return False
    transposed = grid.row_stride == 1 and grid.column_stride != 1
    return not (transposed and grid.transposed().distances() is not None)


def _as_stored(grids: dict[str, Grid]) -> tuple[str, dict[str, Grid]]:
    """The layout, and each operand with libgemmd's rows as its rows."""
    a_k_major, b_k_major = _is_k_major(grids["a"]), _is_k_major(grids["b"].transposed())
    turned = {"a": not a_k_major, "b": b_k_major, "bias_grad": True, "scale_b": True}
    stored = {role: grid.transposed() if turned.get(role) else grid for role, grid in grids.items()}
    return _LAYOUTS[a_k_major, b_k_major], stored


def _distances(grids: dict[str, Grid]) -> dict[str, tuple[int, int, int] | None]:
    stored = _as_stored(grids)[1]
    return {role: grid.distances(role.startswith("scale")) for role, grid in stored.items()}


def _fold(grids: dict[str, Grid], mode: str) -> dict[str, Grid] | None:
    """The call as one GEMM with the leading axes in M, if it is one."""
    rows = math.prod(grids["a"].lead) * grids["a"].rows
    folded = {}
    for role, grid in grids.items():
        if role in _ALONG_M and (role, mode) != ("scale_a", "tensor"):
            matrix = grid.folded(rows)
        else:
            matrix = grid.first() if grid.is_shared else None
        if matrix is None:
            return None
        folded[role] = matrix
    return folded if all(_distances(folded).values()) else None


def _way_round(role: str, spec: Spec, grid: Grid) -> Copy:
    if role in OUTPUTS:
        raise UnsupportedError(
            f"{role} has shape {list(spec.shape)} and strides {list(spec.strides)}, but an output "
            "needs contiguous rows, and leading axes that merge into one"
        )
    if len(spec.shape) <= 2:
        return Copy(role, spec.shape)
    return Copy(role, grid.lead + spec.shape[-2:])


@functools.lru_cache(maxsize=4096)
def describe(
    arrays: tuple[Spec | None, ...], activation: str = "none", fast_math: bool = False
) -> "_native.Layout | Copy":
    """Takes an array or None for each of ROLES. After a Copy, make it and ask again."""
    specs = {role: spec for role, spec in zip(ROLES, arrays, strict=False) if spec is not None}
    types = {f"{r}_dtype": _dtypes.short_name(specs[r].dtype, r) for r in _TYPED if r in specs}
    mode, grids = _place(specs)
    grids = _fold(grids, mode) or grids
    distances = _distances(grids)
    for role in (*OUTPUTS, *ROLES):
        if role in grids and distances[role] is None:
            return _way_round(role, specs[role], grids[role])
    problem = {
        "m": grids["a"].rows,
        "n": grids["b"].columns,
        "k": grids["a"].columns,
        "batch": math.prod(grids["a"].lead),
        "layout": _as_stored(grids)[0],
        "scale": mode,
        "epilogue": _EPILOGUES["bias" in specs, "bias_grad" in specs],
        "activation": activation,
        "pre_activation": "pre_activation" in specs,
        "amax": "amax" in specs,
        "fast_math": fast_math,
        **types,
    }
    return _native.layout(json.dumps(problem), tuple(distances.get(r) or _ABSENT for r in ROLES))
