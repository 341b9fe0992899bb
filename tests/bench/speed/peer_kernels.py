"""What PyTorch lacks for the peers: MXFP8 and a transpose of FP8, in Triton."""

import torch
import triton
import triton.language as tl


@triton.jit
def mx_expand_kernel(src, scale, dst, BLOCK: tl.constexpr):
    group = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    at = group[:, None] * 32 + tl.arange(0, 32)[None, :]
    factor = (tl.load(scale + group).to(tl.int32) << 23).to(tl.float32, bitcast=True)
    tl.store(dst + at, (tl.load(src + at).to(tl.float32) * factor[:, None]).to(tl.bfloat16))


@triton.jit
def mx_dot_kernel(a, sa, b, sb, d, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    k, g = tl.arange(0, BK), tl.arange(0, BK // 32)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for i in range(0, K, BK):
        x = tl.load(a + m * K + i + k[None, :], mask=m < M, other=0.0)
        sx = tl.load(sa + m * (K // 32) + i // 32 + g, mask=m < M, other=127)
        w = tl.load(b + n[None, :] * K + i + k[:, None])
        sw = tl.load(sb + n[:, None] * (K // 32) + i // 32 + g)
        acc = tl.dot_scaled(x, sx, "e4m3", w, sw, "e4m3", acc)
    tl.store(d + m * N + n[None, :], acc.to(tl.bfloat16), mask=m < M)


@triton.jit
def transpose_kernel(src, dst, ROWS, COLS, TILE: tl.constexpr):
    r = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    c = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    tl.store(dst + r * COLS + c, tl.load(src + c * ROWS + r))


def k_major(x):
    """cuBLASLt takes FP8 operands only with K contiguous."""
    if x.is_contiguous():
        return x
    dense = torch.empty(x.shape, device="cuda", dtype=x.dtype)
    transpose_kernel[(x.shape[0] // 128, x.shape[1] // 128)](x, dense, *x.shape, 128, num_warps=8)
    return dense
