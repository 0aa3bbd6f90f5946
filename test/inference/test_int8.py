import numpy as np
import pytest
import torch
from torch import nn

from anchor_align_ros import AnchorAlignError, Policy
from anchor_align_ros.inference.int8_linear import Int8Linear

from small_checkpoint import INSTRUCTION, STATE, images


def relative_errors(linear, rows):
    with torch.no_grad():
        exact = linear(rows.float())
        return (Int8Linear(linear)(rows) - exact).norm(dim=-1) / exact.norm(dim=-1)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("width", "bias"), [(256, True), (4304, False), (89, True)])
def test_a_product_is_within_rounding_of_the_exact_one(width, bias, dtype):
    assert relative_errors(nn.Linear(width, 96, bias), torch.randn(2, 7, width).to(dtype)).max() < 0.03


def test_large_tokens_and_channels_do_not_drown_the_rest():
    linear, rows = nn.Linear(1024, 256), torch.randn(32, 1024)
    rows[0] *= 1000
    rows[:, 5], linear.weight.data[:, 5] = 50 * rows.std(dim=1), 0
    assert relative_errors(linear, rows).max() < 0.06  # without the turning it is 0.11, and with one scale 1


def test_the_fullest_products_do_not_overflow():
    linear = nn.Linear(1024, 64, bias=False)
    rows = torch.zeros(16, 1024)
    rows[:, ::32] = 1  # which the turning spreads evenly
    linear.weight.data[:] = rows[0]
    assert relative_errors(linear, rows).max() < 1e-5


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_row_of_zeros_gives_the_bias_and_a_bad_row_stays_bad(bad):
    linear, rows = nn.Linear(64, 8), torch.zeros(2, 64)
    rows[1, 3] = bad
    zeros, spoilt = Int8Linear(linear)(rows)
    torch.testing.assert_close(zeros, linear.bias.data)
    assert not spoilt.isfinite().any()


def test_a_policy_takes_int8_only_when_asked_and_stays_near_float32(checkpoint):
    exact, rounded = (Policy.load(checkpoint, "cpu", precision) for precision in ("float32", "int8"))
    assert (Policy.load(checkpoint).details["precision"], rounded.details["precision"]) in [
        ("float32", "int8"),
        ("bfloat16", "int8"),
    ]
    queries = [(images(seed), STATE, text) for seed, text in ((0, INSTRUCTION), (2, INSTRUCTION), (0, "open it"))]
    chunks = rounded.predict_batch(queries)
    assert 1e-4 < np.abs(chunks - exact.predict_batch(queries)).max() < 0.05
    assert len({chunk.tobytes() for chunk in chunks}) == len(queries)
    np.testing.assert_array_equal(rounded.predict(*queries[0]), chunks[0])


def test_int8_is_for_a_cpu(checkpoint, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert Policy.load(checkpoint, precision="int8").details["device"] == "cpu"
    with pytest.raises(AnchorAlignError, match="only on x86 CPUs"):
        Policy.load(checkpoint, "cuda", "int8")
