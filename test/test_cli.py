import sys

import pytest


@pytest.mark.parametrize(
    "verb", [[], ["eval"], ["run"], ["record"], ["convert"], ["bench", "inference"], ["bench", "faults"]]
)
def test_help_imports_neither_torch_nor_ros_nor_a_simulator(anchor_align, verb):
    command = anchor_align(*verb, "--help", PYTHONPROFILEIMPORTTIME="1")
    assert "Usage" in command.succeed()
    imported = {line.rpartition("|")[2].strip() for line in command.err.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "rclpy", "mujoco", "libero"}


def test_a_missing_extra_names_its_install_command(start):
    command = start(
        sys.executable, "-c", "import sys; sys.modules['torch'] = None; from anchor_align_ros import Policy"
    )
    assert command.finish() != 0
    assert "pip install '.[policy]'" in command.err
