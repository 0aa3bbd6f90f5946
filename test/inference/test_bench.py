import json

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from anchor_align_ros.inference import bench
from anchor_align_ros.inference.cli import format_figures
from anchor_align_ros.inference.inputs import question
from anchor_align_ros.inference.random_checkpoint import random_checkpoint
from anchor_align_ros.model.config import LanguageConfig, ModelConfig, TowerConfig
from anchor_align_ros.model.vla import AnchorAlignModel

SMALL = ModelConfig(
    towers=(TowerConfig(width=16, depth=1, heads=2, mlp_width=32),),
    language=LanguageConfig(width=32, depth=2, heads=4, mlp_width=32, vocabulary=512),
)


@pytest.mark.parametrize("precision", ["auto", "int8"])
def test_figures_follow_from_each_other(precision):
    figures = json.loads(json.dumps(bench.measure_inference("cpu", precision, 2, SMALL)))
    assert figures["floor"]["ms"] == pytest.approx(1258e3 / figures["floor"]["gflop_per_s"])
    for path in (figures["default"], figures["eager"]):
        assert 0 < path["p50_ms"] <= path["p99_ms"]
        assert path["times_floor"] == pytest.approx(path["p50_ms"] / figures["floor"]["ms"])
    assert [line.split()[0] for line in format_figures(figures).splitlines()[2:]] == ["default", "eager", "floor"]


def test_the_benchmarks_prompt_has_the_length_that_the_floor_assumes():
    tokenizer = random_checkpoint(SMALL, bench.INSTRUCTION).tokenizer
    assert len(tokenizer.encode_question(question(bench.INSTRUCTION))) == 56


def test_a_full_size_query_does_no_more_work_than_the_floor_assumes():
    model = AnchorAlignModel.without_weights(bench.FULL_SIZE).to("meta").eval()
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        frames, ids = torch.empty(1, 2, 224, 224, 3, dtype=torch.uint8), torch.empty(1, 56, dtype=torch.long)
        model(frames, ids, torch.empty(1, dtype=torch.long), torch.empty(1, 8))
    masked_attention_gflop = 24 * 2 * 631**2 * 896 / 1e9  # counted, though the causal kernel skips it
    assert counter.get_total_flops() / 1e9 - masked_attention_gflop == pytest.approx(bench.QUERY_GFLOP, rel=0.003)
