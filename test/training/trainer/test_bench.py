import pytest

from anchor_align_ros.model.config import LanguageConfig, ModelConfig, TowerConfig
from training.benches import train as bench
from training.trainer.recipe import load_recipe

SMALL = ModelConfig(towers=(TowerConfig(16, 1, 2, 32),), language=LanguageConfig(32, 2, 4, 2, 48, 512), image_px=28)


def test_the_three_settings_make_the_same_steps(device):
    figures = {}
    for name, changes in bench.SETTINGS.items():
        recipe = load_recipe("libero_spatial", changes | {"device": device, "trackers": [], "precision": "float32"})
        figures[name] = {"batch_size": 2} | bench.measure_setting(recipe, name == "plain", 2, 2, SMALL)
    for name in ("low_memory", "fast"):
        assert figures[name]["losses"] == pytest.approx(figures["plain"]["losses"], rel=1e-4)
