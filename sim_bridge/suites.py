"""The paper's benchmarks and their protocols."""

from dataclasses import replace

from anchor_align_ros.errors import InputError
from anchor_align_ros.robot.profile_files import load_profile
from sim_bridge.benchmark import Benchmark
from sim_bridge.options import EvalOptions
from sim_bridge.reports.paper import PAPERS_COLUMNS
from sim_bridge.simulators.calvin_chains import CHAIN_COUNT

# Tasks, the step limit after the wait, and the tasks of LIBERO-Plus.
LIBERO_SUITES = {
    "libero_spatial": (10, 220, 2402),
    "libero_object": (10, 280, 2518),
    "libero_goal": (10, 300, 2591),
    "libero_10": (10, 520, 2519),
    "libero_90": (90, 400, 0),
}


def benchmark_names(text: str) -> list[str]:
    """From a list with commas, in which `libero_spatial_all` stands for that suite's row of the paper's table."""
    names: list[str] = []
    for name in map(str.strip, text.split(",")):
        suite = name.removesuffix("_all")
        names += [suite + column for column in PAPERS_COLUMNS] if name != suite and suite in LIBERO_SUITES else [name]
    return list(dict.fromkeys(names))


def _channels(options: EvalOptions, profile_name: str) -> tuple[str, ...]:
    if options.profile is not None or options.latency_ms is not None:
        raise InputError(
            f"{options.benchmark} has its own profile, and waits for the policy. Leave out profile and latency."
        )
    return load_profile(profile_name).state.channels


def libero(options: EvalOptions) -> Benchmark:
    """A suite, or a perturbation of one by PRO or Plus."""
    name, is_papers = options.benchmark, options.protocol == "paper"
    suite, _, perturbation = (name, "", "") if name in LIBERO_SUITES else name.rpartition("_")
    task_count, max_steps, plus_count = LIBERO_SUITES[suite]
    channels = _channels(options, "libero")
    reads_task_file = perturbation == "lan" or (perturbation == "task" and not is_papers)
    benchmark = Benchmark(
        adapter="sim_bridge.simulators.libero:Libero",
        arguments={"suite": name, "channels": channels, "reads_task_file": reads_task_file},
        profile_name="libero",
        task_count=task_count,
        default_episodes=50,
        episodes_per_task=50,
        max_steps=max_steps,
        statistics_name=suite,
        environment="libero",
        has_stored_scenes=True,
    )
    if perturbation != "plus":
        return benchmark
    return replace(
        benchmark,
        adapter="sim_bridge.simulators.libero_plus:LiberoPlus",
        arguments={"suite": suite, "channels": channels, "as_in_the_paper": is_papers},
        task_count=plus_count,
        default_episodes=1,
        episodes_per_task=1,
        seed_of=lambda seed, task, _: seed + task,
    )


def calvin(options: EvalOptions) -> Benchmark:
    is_papers = options.protocol == "paper"
    return Benchmark(
        adapter="sim_bridge.simulators.calvin:Calvin",
        arguments={"channels": _channels(options, "calvin"), "blends_chunks": is_papers},
        profile_name="calvin",
        task_count=CHAIN_COUNT,
        default_episodes=1,
        episodes_per_task=1,
        max_steps=800 if is_papers else 360,
        statistics_name="calvin_abc",
        environment="calvin",
        seed_of=lambda *_: 0,  # a chain's scene follows from its start condition alone
        chain_length=5,
    )
