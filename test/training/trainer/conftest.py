import pytest

from training.trainer.run import train

from training_rig import lora_recipe, write_base, write_data


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data") / "the data")


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    return write_base(tmp_path_factory.mktemp("base") / "the base")


@pytest.fixture(scope="session")
def tuned(base, data, tmp_path_factory):
    """The last checkpoint of a short Anchor-Align run."""
    recipe = lora_recipe(base, data, steps=4, save_every=1, log_every=1, trackers=["tensorboard"])
    return train(recipe, tmp_path_factory.mktemp("tuned") / "the run")
