"""Every FP8 and E8M0 code, against ml_dtypes."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest

import gemmd

FP8 = ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"]
CODES = np.arange(256, dtype=np.uint8)


def multiply_on(device, a, b, out_dtype, **scales):
    """Takes NumPy arrays, and returns the result's values as f32."""
    if device == "cpu":
        return gemmd.matmul(a, b, out_dtype=out_dtype, on_miss="never", **scales).astype("f4")
    import torch

    def moved(array):
        raw = torch.from_numpy(np.ascontiguousarray(array).view(np.uint8)).to(device)
        return raw.view(getattr(torch, array.dtype.name))

    scales = {name: moved(scale) for name, scale in scales.items()}
    out = gemmd.matmul(moved(a), moved(b), out_dtype=out_dtype, on_miss="never", **scales)
    return out.cpu().float().numpy()


@pytest.fixture
def multiply(device):
    return partial(multiply_on, device)


@pytest.mark.parametrize("name", FP8)
def test_every_fp8_code_decodes(multiply, name):
    codes = CODES.view(getattr(ml_dtypes, name))
    one = np.ones((1, 1), codes.dtype)
    np.testing.assert_array_equal(multiply(codes[:, None], one, "f32")[:, 0], codes.astype("f4"))
    np.testing.assert_array_equal(multiply(one, codes[None, :], "f32")[0], codes.astype("f4"))


def test_every_e8m0_code_decodes(multiply):
    # The contract holds within bf16's normal range, into which these values bring every scale.
    a = np.where(CODES < 127, 4.0, 0.25).astype(ml_dtypes.float8_e4m3fn)[:, None]
    scale = CODES.view(ml_dtypes.float8_e8m0fnu)[:, None]
    out = multiply(a, np.ones((1, 1), a.dtype), "f32", scale_a=scale)
    np.testing.assert_array_equal(out, a.astype("f8") * scale.astype("f8"))


@pytest.mark.parametrize("name", FP8)
def test_fp8_outputs_round_to_nearest_even_and_saturate(multiply, name):
    dtype = getattr(ml_dtypes, name)
    values = CODES.view(dtype).astype("f4")
    steps = np.unique(values[np.isfinite(values)])
    ties = (steps[1:] + steps[:-1]) / 2
    # These stay exact in bf16, so that nothing but the last cast rounds.
    near = [ties * (1 + 2**-6), ties * (1 - 2**-6)]
    beyond = np.array([1e6, -1e6, np.inf, -np.inf, np.nan], "f4")
    a = np.concatenate([steps, ties, *near, beyond]).astype(ml_dtypes.bfloat16)[:, None]
    expected = np.clip(a.astype("f4"), steps[0], steps[-1]).astype(dtype).astype("f4")
    np.testing.assert_array_equal(multiply(a, np.ones((1, 1), a.dtype), name), expected)
