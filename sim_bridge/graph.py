"""The evaluation graph, behind both sim_eval.launch.py and `anchor-align eval`."""

from anchor_align_ros.errors import needs_extra
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.nodes.graph import NodeSpec, SimulatedGraph
from anchor_align_ros.nodes.policy_parameters import POLICY_NODE, PolicyParameters
from sim_bridge.options import EvalOptions, Plan

BRIDGE_NODE = "bridge"


def evaluation_graph(policy: PolicyOptions, evaluation: EvalOptions) -> SimulatedGraph:
    """Refuses bad options before any process starts."""
    with needs_extra("sim"):
        from sim_bridge.results import check_unused

    plan = Plan.of(evaluation)
    check_unused(evaluation.out)
    parameters = PolicyParameters(
        **policy.model_dump(), profile=plan.benchmark.profile_name, benchmark=evaluation.benchmark, lockstep=True
    )
    return SimulatedGraph(
        namespace="/sim",
        nodes=(
            NodeSpec(
                POLICY_NODE, "anchor_align_ros.nodes.policy_node", parameters.model_dump() | {"use_sim_time": True}
            ),
            NodeSpec(BRIDGE_NODE, "sim_bridge.bridge_node", evaluation.model_dump(), ends_graph=True),
        ),
    )
