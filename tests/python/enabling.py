"""The products that the tests of `gemmd.torch.enable` make, and how they look at them."""

import functools
from collections import Counter
from contextlib import contextmanager

import torch

import gemmd.torch
from accuracy import normal


@contextmanager
def passed_on():
    reasons, before = Counter(), Counter(gemmd.torch.calls().passed_on)
    yield reasons
    reasons += Counter(gemmd.torch.calls().passed_on) - before


def exactly(function, *tensors):
    return function(*(tensor.detach().double() for tensor in tensors))


# Each has its operands' shapes, and what sets its problem apart.
TAKEN = {
    "mm": (torch.mm, [(9, 24), (24, 17)], {"m": 9, "n": 17, "k": 24, "layout": "NN"}),
    "transposed": (lambda a, b: a.t() @ b.t(), [(24, 9), (17, 24)], {"layout": "TT"}),
    "strided": (lambda a, b: a[::2, ::2] @ b[:, 1:], [(18, 48), (24, 17)], {"m": 9, "n": 16}),
    "expanded": (lambda a, b: a.expand(9, 24) @ b, [(1, 1), (24, 17)], {"m": 9}),
    "negated": (lambda a, b: a._neg_view() @ b, [(9, 24), (24, 17)], {}),
    "linear": (torch.nn.functional.linear, [(2, 9, 24), (17, 24), (17,)], {"epilogue": "bias"}),
    "expanded bias": (
        lambda c, a, b: torch.addmm(c.expand(9, 17), a, b, alpha=0.5),
        [(17,), (9, 24), (24, 17)],
        {"epilogue": "bias", "accumulate": False},
    ),
    "column": (torch.addmm, [(17, 1), (17, 24), (24, 17)], {"accumulate": True}),
    "row with beta": (
        functools.partial(torch.addmm, beta=-2, alpha=3),
        [(17,), (9, 24), (24, 17)],
        {"epilogue": "none", "accumulate": True},
    ),
    "in place": (
        lambda c, a, b: c.clone().addmm_(a, b, beta=0.5),
        [(9, 17), (9, 24), (24, 17)],
        {"accumulate": True},
    ),
    "out": (
        lambda a, b: torch.mm(a, b, out=a.new_empty(9, 32)[:, :17]),
        [(9, 24), (24, 17)],
        {},
    ),
    "bmm": (lambda a, b: a @ b.mT, [(3, 9, 24), (3, 17, 24)], {"batch": 3, "layout": "TN"}),
    "baddbmm": (torch.baddbmm, [(3, 1, 17), (3, 9, 24), (3, 24, 17)], {"batch": 3}),
    "relu": (torch._addmm_activation, [(17,), (9, 24), (24, 17)], {"activation": "relu"}),
}


def misaligned(tensor):
    memory = bytearray(1) + tensor.numpy().tobytes()
    return torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view(tensor.shape)


def scaled_operands(device, scale_a, scale_b, k=256):
    a, b = (
        normal(32, k, dtype=torch.float8_e4m3fn, device=device),
        normal(256, k, dtype=torch.float8_e4m3fn, device=device).t(),
    )
    return a, b, normal(*scale_a, device=device).exp(), normal(*scale_b, device=device).exp()
