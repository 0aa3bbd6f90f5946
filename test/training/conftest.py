import itertools

import pytest

from demo_bags import Converted, demo, write_mcap


@pytest.fixture
def convert(tmp_path):
    """Converts messages, saved as one MCAP file."""
    folders = (tmp_path / f"run {index}" for index in itertools.count())
    return lambda messages, **options: Converted(write_mcap(next(folders) / "demo.mcap", messages), **options)


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """The episode of the demonstration as it is."""
    return Converted(write_mcap(tmp_path_factory.mktemp("clean") / "demo.mcap", demo())).episode
