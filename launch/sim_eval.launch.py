"""Evaluates a checkpoint in simulation, then exits. `--show-args` lists the arguments."""

from pathlib import Path
from runpy import run_path

from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    return run_path(str(Path(__file__).with_name("graph_launch.py")))["launch_description"]("sim_eval")
