"""Tuning, look-ups and the served path."""

import gc

import ml_dtypes
import numpy as np
import pytest

import gemmd


@pytest.fixture
def client():
    return gemmd.Client(device="cpu")


def filled(client, shape, value):
    array = client.zeros(shape)
    array[:] = value
    return array


def test_a_tuned_problem_is_cached_for_every_client(client, daemon):
    assert client.query(16, 40, 56).match == "default"
    first = client.tune(16, 40, 56)
    assert (first.match, first.cached, first.problem["a_dtype"]) == ("exact", False, "bf16")
    assert first.time_us > 0
    assert client.tune(16, 40, 56).cached

    other = gemmd.Client(daemon.address, "cpu")
    found = other.query(16, 40, 56, dtype=ml_dtypes.bfloat16)
    assert (found.match, found.kernel, found.config) == ("exact", first.kernel, first.config)
    assert other.query(17, 40, 56).match == "nearest"


def test_matmul_uses_the_row_that_was_tuned_for_its_problem(client, daemon):
    client.tune(24, 256, 256)
    rows = len(daemon.gemmctl("cache", "list"))
    a, weight = np.ones((2, 12, 256), ml_dtypes.bfloat16), np.ones((256, 256), ml_dtypes.bfloat16)
    assert (gemmd.matmul(a, weight.T, alpha=0.5) == 128).all()
    assert len(daemon.gemmctl("cache", "list")) == rows


def test_the_device_is_described(client):
    device = client.device()
    assert device["name"] == "cpu"
    assert device["compute_units"] >= 1


@pytest.mark.parametrize(
    ("message", "fields"),
    [
        ("m is -1", {"m": -1}),
        ("XY", {"layout": "XY"}),
        ("colour", {"colour": 1}),
        ("f64", {"dtype": float}),
    ],
)
def test_a_bad_problem_is_named(client, message, fields):
    with pytest.raises(gemmd.Error, match=message):
        client.tune(**{"m": 4, "n": 4, "k": 4, **fields})


def test_an_address_with_no_daemon_is_named(private_daemon):
    with pytest.raises(gemmd.UnavailableError, match=str(private_daemon.socket)):
        gemmd.Client(private_daemon.address, "cpu").query(4, 4, 4)


def test_a_served_list_runs_in_order(client):
    x, weight = filled(client, (3, 8), 1), filled(client, (8, 8), 0.5)
    y, z, bias = client.zeros((3, 8)), client.zeros((3, 8)), filled(client, 8, 3)
    gemms = [{"a": x, "b": weight, "out": y}, {"a": y, "b": weight, "out": z, "bias": bias}]
    assert len(client.run(gemms, on_miss="never")) == 2
    assert (z == 4 * 4 + 3).all()


def test_a_view_keeps_its_shared_memory(client):
    a, out = filled(client, (9, 9), 2)[1:, 1:], client.zeros((9, 9))[1:, 1:]
    gc.collect()
    assert client.matmul(a, a, out=out).match == "exact"
    assert (out == 32).all()


def test_a_list_with_private_memory_runs_not_at_all(client):
    a, out = filled(client, (4, 4), 1), client.zeros((4, 4))
    gemms = [{"a": a, "b": a, "out": out}, {"a": np.ones((4, 4), "f4"), "b": a, "out": out}]
    with pytest.raises(gemmd.Error, match=r"(?i)shared|buffer"):
        client.run(gemms, on_miss="never")
    assert (out == 0).all()


@pytest.mark.gpu
def test_a_served_gemm_waits_for_the_callers_stream():
    import torch

    client = gemmd.Client(device="cuda:0")
    a, b, out = torch.ones(3, 64, 64, dtype=torch.float16, device="cuda")
    shared = client.share(a)
    client.matmul(a, b, out=out, on_miss="never")
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        a.fill_(2)
        client.matmul(a, b, out=out, on_miss="never")
        assert (out == 128).all()
    del shared
