"""`anchor-align record --sim`: the scripted expert's demonstrations on a twin, in simulated time."""

from contextlib import closing
from functools import partial

import numpy as np

from anchor_align_ros.errors import AnchorAlignError
from anchor_align_ros.inference.robot_policy import RobotPolicy
from anchor_align_ros.names import COMMAND_PREFIX
from anchor_align_ros.nodes.robot_options import DemoOptions
from anchor_align_ros.recording.bag_writer import BagWriter, jazzy_types
from anchor_align_ros.recording.takes import Takes
from anchor_align_ros.robot.profile import RobotProfile
from anchor_align_ros.workers import WorkerDied, core_count, run_in_processes
from sim_bridge.benchmark import environment_seed
from sim_bridge.tabletop import TIME_LIMIT_S
from sim_bridge.twins.cell import Cell
from sim_bridge.twins.expert import TabletopExpert
from sim_bridge.twins.world import CAMERA_RATE_HZ, Cameras, add_sensor_noise

_DEMO_TASK = 1  # evaluations draw their scenes as task 0, so they never meet a demonstration's
_STRAYING_SHARE = 0.25  # under a half, so the median action, which an L1 loss learns, stays the expert's
_RUN_ON_S = 0.5  # the last steps start no chunk, so they should come after the task is done


def demo_seed(seed: int, episode: int) -> int:
    return environment_seed(seed, _DEMO_TASK, episode)


def record_demos(profile: RobotProfile, takes: Takes, options: DemoOptions) -> None:
    """Bags that are there already stay, so a rerun resumes."""
    names = {episode: f"sim_{options.seed}_{episode:04}" for episode in range(options.episodes)}
    left = {episode: name for episode, name in names.items() if not (takes.folder / name).exists()}
    if len(left) < len(names):
        print(f"{len(names) - len(left)} of these episodes are in {takes.folder} already.", flush=True)
    jazzy_types()  # once, and not in every worker
    kept = len(names) - len(left)
    for (_, name), failure in run_in_processes(partial(_record, profile, takes, options), left.items(), core_count()):
        if isinstance(failure, WorkerDied):
            raise AnchorAlignError(f"{name}: {failure}")
        kept += failure is None
        print(f"[{kept}/{len(names)}] {name}: {'kept' if failure is None else f'discarded. {failure}'}", flush=True)
    if not kept:
        raise AnchorAlignError("The expert solved no scene with this profile.")
    print(f"{kept} of {len(names)} demonstrations are in {takes.folder}")


def _record(profile: RobotProfile, takes: Takes, options: DemoOptions, job: tuple[int, str]) -> str | None:
    """Gives the reason if it failed."""
    seed = demo_seed(options.seed, job[0])
    cell = Cell(profile, seed, image_size_px=(options.image_size, options.image_size))
    cell.connect()
    cell.enable()
    bag = takes.begin(job[1], cell.twin.world.layout.instruction, cell.clock.stamp_ns(), compress=True)
    try:
        with closing(Cameras(cell.twin.world)) as cameras:
            if (failure := _demonstrate(cell, cameras, bag, options.noise, np.random.default_rng(seed))) is None:
                takes.keep(bag)
        return failure
    finally:
        takes.delete(bag)


def _demonstrate(
    cell: Cell, cameras: Cameras, bag: BagWriter, noise_m_s: float, random: np.random.Generator
) -> str | None:
    profile, world = cell.profile, cell.twin.world
    script = TabletopExpert(profile)
    expert = RobotPolicy(script, profile, "measured")
    channels = profile.sensor_channels + expert.extra_channels
    frame_period_s = 1 / max(CAMERA_RATE_HZ, profile.rate_hz)
    started_s, solved_s = cell.clock.steady_s(), np.inf
    frame_due_s = plan_due_s = 0.0
    while (now_s := cell.clock.steady_s() - started_s + 1e-9) < min(TIME_LIMIT_S, solved_s + _RUN_ON_S):
        if cell.controller.fault:
            return cell.controller.fault
        readings, stamp_ns = cell.readings(), cell.clock.stamp_ns()
        bag.write_joints(profile.state.topic, stamp_ns, {name: readings[name] for name in profile.sensor_channels})
        commands = {name: value for name, value in readings.items() if name.startswith(COMMAND_PREFIX)}
        bag.write_joints(profile.recording.command_topic, stamp_ns, commands)
        if now_s >= frame_due_s:
            frame_due_s += frame_period_s
            cameras.expose()
            add_sensor_noise(images := cameras.render(), random)
            for camera in profile.cameras:
                bag.write_image(camera.topic, stamp_ns, images[camera.name], camera.name)
        if now_s >= plan_due_s:
            plan_due_s += max(profile.playback.replan_s, 1 / profile.rate_hz)
            script.stray_m_s = random.normal(0, noise_m_s, 3) * (random.random() < _STRAYING_SHARE)
            cell.send_chunk(
                expert.predict({}, np.array([readings[name] for name in channels]), world.layout.instruction)
            )
            solved_s = min(solved_s, now_s) if world.is_solved(world.layout.colour) else np.inf
        cell.tick()
    return None if world.is_solved(world.layout.colour) else f"The expert did not solve it in {TIME_LIMIT_S} s."
