"""record() writes what ran, in the CSV that gemmctl reads."""

import csv

import pytest

torch = pytest.importorskip("torch")

from torch import nn

import gemmd.torch
from gemmd.torch import accelerate, record


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shapes.csv"


def rows_in(path, *columns):
    with path.open() as file:
        return [" ".join(row[column] for column in columns) for row in csv.DictReader(file)]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("prepare", [lambda m: m, lambda m: accelerate(m, on_miss="never")])
def test_layers_are_counted_whether_accelerated_or_not(path, mode, prepare):
    model = prepare(nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 5, bias=False)))
    with mode(), record(path):
        for _ in range(3):
            model(torch.ones(2, 3, 8))
    assert rows_in(path, "m", "n", "k", "layout", "a_dtype", "epilogue", "count") == [
        "6 8 8 TN f32 bias 6",
        "6 5 8 TN f32 none 3",
    ]


def test_a_model_with_no_memory_shows_its_backward_pass(path):
    layer = nn.Linear(4096, 14336, bias=False, device="meta", dtype=torch.bfloat16)
    x = torch.empty(100, 4096, device="meta", dtype=torch.bfloat16, requires_grad=True)
    with record(path, ladder=True):
        y = layer(x)
        y.backward(torch.empty_like(y))
    assert sorted(rows_in(path, "layout", "m", "n", "k")) == [
        "NN 128 4096 14336",
        "NT 14336 4096 128",
        "TN 128 14336 4096",
    ]


def test_other_products_are_noted_and_kept_after_a_failure(path):
    def work():
        torch.ones(7, 2, 3) @ torch.ones(7, 3, 4)
        torch.ones(2, 5).addmm_(torch.ones(2, 3), torch.ones(3, 5))
        gemmd.matmul(torch.ones(2, 3), torch.ones(3, 6), on_miss="never")
        torch.ones(2, 2).double() @ torch.ones(2, 2).double()
        raise KeyError

    with pytest.raises(KeyError), record(path):
        work()
    assert rows_in(path, "batch", "n", "accumulate") == ["7 4 false", "1 5 true", "1 6 false"]


def test_tuning_the_file_leaves_an_accelerated_model_nothing_to_tune(path, daemon):
    layer, x = nn.Linear(12, 44), torch.ones(5, 12, requires_grad=True)
    with record(path, ladder=True):
        accelerate(layer, on_miss="never")(x).sum().backward()
    assert [row["match"] for row in daemon.gemmctl("tune", path, "--device", "cpu")] == [
        "exact"
    ] * 3
    rows = len(daemon.gemmctl("cache", "list"))
    gemmd.refresh()
    accelerate(layer)(x).sum().backward()
    assert len(daemon.gemmctl("cache", "list")) == rows
