"""The evaluation graph, behind both sim_eval.launch.py and `anchor-align eval`."""

from anchor_align_ros.errors import needs_extra
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.nodes.graph import Graph, NodeSpec, policy_spec, python_module
from anchor_align_ros.nodes.policy_parameters import PolicyParameters
from sim_bridge.options import EvalOptions, Plan

BRIDGE_NODE = "bridge"


def evaluation_graph(policy: PolicyOptions, evaluation: EvalOptions) -> Graph:
    """Refuses bad options before any process starts."""
    with needs_extra("sim"):
        from sim_bridge.results import check_resumable

    plan = Plan.of(evaluation)
    check_resumable(plan)
    parameters = PolicyParameters(
        **policy.model_dump(),
        profile=plan.benchmark.profile_name,
        benchmark=plan.benchmark.statistics_name,
        lockstep=True,
    )
    bridge = NodeSpec(BRIDGE_NODE, python_module("sim_bridge.bridge_node"), evaluation.model_dump(), on_exit="finish")
    return Graph("/sim", (policy_spec(parameters, use_sim_time=True), bridge), is_simulated=True)
