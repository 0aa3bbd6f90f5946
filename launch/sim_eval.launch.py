"""Evaluates a checkpoint in simulation, then exits. `--show-args` lists the arguments."""

from launch import LaunchDescription

from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.nodes.ros2_launch import launch_description
from sim_bridge.graph import evaluation_graph
from sim_bridge.options import EvalOptions


def generate_launch_description() -> LaunchDescription:
    return launch_description(evaluation_graph, PolicyOptions, EvalOptions)
