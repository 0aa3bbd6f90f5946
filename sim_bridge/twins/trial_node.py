"""Runs and judges trials on a twin, in the operator's place."""

from rclpy.node import Node

from anchor_align_ros.nodes.arm_client import ArmClient, Trials
from anchor_align_ros.nodes.parameters import declare_parameters, read_parameters
from anchor_align_ros.nodes.process import ros_node
from anchor_align_ros.robot.profile_files import load_robot_profile
from sim_bridge.tabletop import TIME_LIMIT_S
from sim_bridge.twins.graph import TrialParameters
from sim_bridge.twins.task import named_colour
from sim_bridge.twins.twin_client import TwinClient


def _run_trials(client: ArmClient, parameters: TrialParameters) -> None:
    profile, twin = load_robot_profile(parameters.profile), TwinClient(client)
    trials = Trials(client, profile, parameters)
    twin.wait_until_up()
    for episode in range(parameters.trials):
        instruction = twin.begin_trial(episode, parameters.instruction)
        success = twin.play_trial(named_colour(instruction), TIME_LIMIT_S)
        trials.judge(success)
        outcome = f"{'solved' if success else 'not solved'} after {float(client.arm['trial.duration_s']):.1f} s"
        cause = "" if success else client.arm["fault"] or f"A trial may last {TIME_LIMIT_S} s."
        print(f"[{episode + 1}/{parameters.trials}] {instruction}: {outcome}. {cause}".strip(), flush=True)
    print(f"{trials.successes} of {trials.count} trials solved. They are in {trials.log.path}", flush=True)


def main() -> None:
    with ros_node(lambda: Node("trials")) as node:
        declare_parameters(node, TrialParameters, read_only=True)
        _run_trials(ArmClient(node), read_parameters(node, TrialParameters))


if __name__ == "__main__":
    main()
