import re
from pathlib import Path

import pytest

from anchor_align_ros.config_files import CONFIG_FOLDER
from anchor_align_ros.errors import InputError
from training.trainer.recipe import Recipe, SmallModel, load_recipe


@pytest.mark.parametrize(
    ("name", "steps", "anchor_weight"),
    [("spatial", 10_000, 0.1), ("object", 2_500, 0.15), ("goal", 25_000, 0.1), ("10", 45_000, 0.15)],
)
def test_the_libero_recipes_are_the_papers(name, steps, anchor_weight):
    recipe = load_recipe(f"libero_{name}")
    assert (recipe.steps, recipe.anchor_weight, recipe.align_weight) == (steps, anchor_weight, 0.02)
    assert (recipe.batch_size, recipe.learning_rate, recipe.lora_rank, recipe.lora_alpha) == (32, 2e-4, 64, 128)
    assert recipe.anchors
    assert recipe.aligns


def test_every_shipped_recipe_loads_and_every_setting_is_documented():
    names = [path.stem for path in (CONFIG_FOLDER / "recipes").glob("*.yaml")]
    assert [load_recipe(name).name for name in names] == names
    page = (Path(__file__).parents[3] / "docs/training.md").read_text()
    assert {*names, *Recipe.model_fields, *SmallModel.model_fields} <= set(re.findall(r"`(\w+)[`:]", page))


def test_a_users_file_extends_a_recipe_and_the_command_line_comes_last(tmp_path):
    path = tmp_path / "my run.yaml"
    path.write_bytes("\ufeffextends: demo\r\ndata: données\r\nsteps: 5\r\nseed: 1\r\nmodel: {depth: 7}\r\n".encode())
    recipe = load_recipe(str(path), {"steps": 6, "seed": 2}, ["seed=3", "model.patch_px = 8", "learning_rate=1e-5"])
    assert (recipe.name, recipe.data, recipe.steps, recipe.seed) == ("my run", ("données",), 6, 3)
    assert (recipe.model.depth, recipe.model.patch_px, recipe.learning_rate) == (7, 8, 1e-5)
    assert recipe.model.width == load_recipe("demo").model.width


@pytest.mark.parametrize(
    ("name", "assignment", "cause"),
    [
        ("libero_spacial", "seed=1", "Did you mean 'libero_spatial'"),
        ("xarm7", "learnig_rate=1", "Did you mean 'learning_rate'"),
        ("demo", "model.widht=8", "Did you mean 'width'"),
        ("demo", "model.patch_px=7", "multiple of patch_px"),
        ("demo", "method=anchor_align", "knows nothing yet"),
        ("xarm7", "start=scratch", "needs a model section"),
        ("xarm7", "steps=yes", "steps: it must be a number"),
        ("xarm7", "learning_rate=.nan", "finite"),
        ("xarm7", "data_weights=[1, 2]", "2 values for 0 datasets"),
        ("xarm7", "steps", "Write key=value"),
        ("xarm7", "data=[", "not valid YAML"),
    ],
)
def test_a_bad_setting_names_its_cause(name, assignment, cause):
    with pytest.raises(InputError, match=cause):
        load_recipe(name, assignments=[assignment])


def test_another_start_replaces_a_recipes_model():
    assert load_recipe("demo", {"start": "runs/first"}).model is None
