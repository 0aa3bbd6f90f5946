import pytest
import torch

from anchor_align_ros.model.config import LanguageConfig, ModelConfig, TowerConfig
from training.benches import train as bench
from training.trainer.recipe import load_recipe

SMALL = ModelConfig(towers=(TowerConfig(16, 1, 2, 32),), language=LanguageConfig(32, 2, 4, 2, 48, 512), image_px=28)


def test_the_three_settings_make_the_same_steps(device):
    figures = {}
    for name, changes in bench.SETTINGS.items():
        recipe = load_recipe("libero_spatial", changes | {"device": device, "trackers": [], "precision": "float32"})
        # A CPU takes minutes to compile kernels, so it only traces.
        with torch.compiler.set_stance(force_backend="eager" if device == "cpu" else None):
            figures[name] = {"batch_size": 2} | bench.measure_setting(recipe, name == "plain", 2, 2, SMALL)
    for name in ("low_memory", "fast"):
        assert figures[name]["losses"] == pytest.approx(figures["plain"]["losses"], rel=1e-4)

    figures["fast"] = {"batch_size": 2, "failure": "out of memory"}
    machine = {"processor": device, "threads": 1, "precision": "float32", "torch": "2", "steps": 2}
    low_memory, fast, plain = (line.split() for line in bench.format_figures(machine | figures).splitlines()[2:])
    assert float(low_memory[3]) == pytest.approx(float(low_memory[2]) / float(plain[2]), rel=0.02, abs=0.01)
    assert (fast[2:], plain[3]) == (["out", "of", "memory"], "1.00")
