"""One row of a suite, with its answer in float64 and its peers."""

import math

import torch
import triton
from peer_kernels import k_major, mx_dot_kernel, mx_expand_kernel
from timing import capture

DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
}
# The best rates cuBLASLt was seen to reach on an H100 SXM. f32 counts as six bf16 products.
CEILING_FLOPS = {4: 800e12 / 6, 2: 800e12, 1: 1500e12}
# The relative error that summing may add to that of rounding the result once, by the inputs' width.
SUM_ERROR = {4: 3e-6, 2: 2e-4, 1: 3e-4}
COLD_BYTES = 256 << 20


def random_matrix(rows, cols, dtype, transposed):
    shape = (cols, rows) if transposed else (rows, cols)
    stored = torch.randn(shape, device="cuda").to(DTYPES[dtype])
    return stored.t() if transposed else stored


class Case:
    """One row of a suite: its operands, its float64 answer and the ways to compute it."""

    def __init__(self, row):
        self.m, self.n, self.k = m, n, k = int(row["m"]), int(row["n"]), int(row["k"])
        self.row, self.scale, self.epilogue = row, row["scale"], row["epilogue"]
        self.beta = float(row["accumulate"] == "true")
        self.a = random_matrix(m, k, row["a_dtype"], row["layout"][1] == "T")
        self.launches = max(2, min(32, int(2e12 / (2 * m * n * k))))
        copies = min(self.launches, COLD_BYTES // (k * n * DTYPES[row["b_dtype"]].itemsize) + 2)
        self.b = [
            random_matrix(k, n, row["b_dtype"], row["layout"][0] == "T") for _ in range(copies)
        ]
        self.c = random_matrix(m, n, row["out_dtype"], False)
        self.out = self.c.clone()
        self.bias = self.c[0].clone() if self.epilogue == "bias" else None
        self.bias_grad = self.c[:, 0].clone() if self.epilogue == "bgradb" else None
        self.scale_a, self.scale_b = self.random_scales()

    def random_scales(self):
        def uniform(*shape):
            return torch.rand(shape, device="cuda") + 0.5

        def exponents(rows):
            return torch.randint(123, 131, (rows, self.k // 32), device="cuda", dtype=torch.uint8)

        if self.scale == "mx":
            return exponents(self.m), exponents(self.n).t()
        if self.scale == "none":
            return None, None
        a, b = (
            (uniform(), uniform())
            if self.scale == "tensor"
            else (uniform(self.m, 1), uniform(1, self.n))
        )
        return (a if self.a.itemsize == 1 else None), b

    def real(self, values, scale, k_axis):
        if scale is None:
            return values.double()
        if self.scale == "mx":
            scale = torch.exp2(scale.double() - 127).repeat_interleave(32, k_axis)
        return values.double() * scale

    def error(self, run, which=0):
        """The error of `run`, which last reads copy `which` of B, as a share of the limit."""
        a = self.real(self.a, self.scale_a, 1)
        want = a @ self.real(self.b[which], self.scale_b, 0) + self.beta * self.c.double()
        if self.bias is not None:
            want += self.bias
        self.out.copy_(self.c) if self.beta else self.out.fill_(math.nan)
        pairs = [(self.out, want)]
        if self.bias_grad is not None:
            pairs.append((self.bias_grad.fill_(math.nan), a.sum(1)))
        run()
        shares = []
        for got, exact in pairs:
            rounding = (exact.to(got.dtype) - exact).norm() / exact.norm()
            limit = math.hypot(1.1 * rounding, SUM_ERROR[self.a.itemsize])
            miss = got - exact
            shares.append(miss.norm() / exact.norm() / limit)
            # The worst row, and column.
            for axis in (d for d in range(exact.dim()) if exact.shape[d] >= 16):
                shares.append((miss.norm(dim=axis) / exact.norm(dim=axis)).max() / (3 * limit))
        return torch.stack(shares).max().item()

    def replay_error(self, way, timed_graph):
        """The error of a captured graph on inputs that have changed since its capture."""
        # Launches that accumulate pile up, so those are checked in a graph of one.
        graph, launches = (capture(way, 1), 1) if self.beta else (timed_graph, self.launches)
        which = (launches - 1) % len(self.b)
        for operand in (self.a, self.b[which]):
            operand.copy_(torch.randn(operand.shape, device="cuda"))
        return self.error(graph.replay, which)

    def ours(self, matmul):
        return lambda i: matmul(
            self.a,
            self.b[i % len(self.b)],
            out=self.out,
            beta=self.beta,
            bias=self.bias,
            bias_grad=self.bias_grad,
            scale_a=self.scale_a,
            scale_b=self.scale_b,
        )

    def peers(self):
        if self.scale == "mx":
            tiles = (16, 32, 256, 4) if self.m <= 64 else (128, 128, 128, 8)
            return [self.mx_expand, lambda i: self.mx_dot(i, *tiles)]
        if self.a.itemsize == 1:
            return [self.scaled_mm]
        # Without a kernel for 8-bit weights, users keep them in 16 bits.
        if self.b[0].itemsize == 1:
            wide = [self.real(b, self.scale_b, 0).to(self.a.dtype) for b in self.b]
            return [lambda i: self.mm(wide[i % len(wide)])]
        return [lambda i: self.mm(self.b[i % len(self.b)])]

    def mm(self, b):
        if self.out.dtype != self.a.dtype:
            torch.addmm(self.out, self.a, b, out_dtype=self.out.dtype, out=self.out)
        elif self.beta:
            self.out.addmm_(self.a, b)
        elif self.bias is not None:
            torch.addmm(self.bias, self.a, b, out=self.out)
        else:
            torch.mm(self.a, b, out=self.out)
        if self.bias_grad is not None:
            torch.sum(self.a, 1, out=self.bias_grad)

    def scaled_mm(self, i):
        a, b = k_major(self.a), k_major(self.b[i % len(self.b)].t()).t()
        torch._scaled_mm(
            a, b, self.scale_a, self.scale_b, self.bias, out_dtype=self.out.dtype, out=self.out
        )

    def mx_expand(self, i):
        def expand(values, scale):
            wide = torch.empty(values.shape, device="cuda", dtype=torch.bfloat16)
            block = math.gcd(scale.numel(), 128)
            mx_expand_kernel[(scale.numel() // block,)](values, scale, wide, block)
            return wide

        b = self.b[i % len(self.b)]
        torch.mm(expand(self.a, self.scale_a), expand(b.t(), self.scale_b.t()).t(), out=self.out)

    def mx_dot(self, i, bm, bn, bk, warps):
        mx_dot_kernel[(triton.cdiv(self.m, bm), self.n // bn)](
            self.a,
            self.scale_a,
            self.b[i % len(self.b)],
            self.scale_b,
            self.out,
            self.m,
            self.n,
            self.k,
            bm,
            bn,
            bk,
            num_warps=warps,
            num_stages=3,
        )

    def floor_us(self, bytes_per_s):
        width = 2 if self.scale == "mx" else self.a.itemsize
        arithmetic = 2 * self.m * self.n * self.k / CEILING_FLOPS[width]
        # A and the result may stay in L2 between launches; B is read from memory.
        spilled = max(0, self.a.nbytes + self.out.nbytes - (32 << 20))
        return max(arithmetic, (self.b[0].nbytes + spilled) / bytes_per_s) * 1e6
