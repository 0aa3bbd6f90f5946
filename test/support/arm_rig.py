"""A twin in simulated time, with what tests keep doing to it."""

import numpy as np
import yaml

from anchor_align_ros.control.controller import Mode
from anchor_align_ros.robot import poses
from anchor_align_ros.robot.action_space import ArmState
from anchor_align_ros.robot.profile_files import load_robot_profile
from sim_bridge.twins.cell import Cell

# For graphs in wall time, whose tests must not depend on how busy the machine is.
PATIENT_LIMITS = dict.fromkeys(("max_age_s", "max_chunk_age_s", "chunk_timeout_s", "driver_timeout_s"), 10) | {
    "max_skew_s": 2
}


def write_profile(folder, base="xarm7", **changes):
    path = folder / "my robot.yaml"
    path.write_text(yaml.safe_dump({"extends": base, **changes}))
    return path


def changed(name, **sections):
    """A shipped profile with some fields of its sections replaced, unchecked."""
    profile = load_robot_profile(name)
    return profile.model_copy(
        update={section: getattr(profile, section).model_copy(update=fields) for section, fields in sections.items()}
    )


class Rig(Cell):
    """It keeps each command that was sent, as the arms' state."""

    def __init__(self, profile="xarm7", is_enabled=True, **options):
        super().__init__(load_robot_profile(profile) if isinstance(profile, str) else profile, **options)
        self.commands, self.requests = [], []
        self.xarm, self.audit = self.twin.vendors.get("xarm"), self.twin.audit
        for vendor in self.twin.vendors.values():
            self._record_requests(vendor)
        self.connect()
        if is_enabled:
            self.enable()

    def _record_requests(self, vendor):
        handle = vendor.handle

        def recording(service, request):
            if service not in ("reports", "get_gripper_position", "hello"):
                self.requests.append((service, request))
            return handle(service, request)

        vendor.handle = recording

    def tick(self):
        super().tick()
        if self.sent is not None:
            self.commands.append(self.controller.motion.space.state_of(self.sent.limited, self.sent.grippers))

    @property
    def mode(self):
        return self.controller.mode

    @property
    def fault(self):
        return self.controller.fault

    @property
    def path_m(self):
        """Of the first arm's commands."""
        return np.array([command.tool_poses[0, :3] for command in self.commands])

    def asked(self, *services):
        return [request for service, request in self.requests if service in services]

    def line(self, velocity_m_s=(0, 0.1, 0), gripper=1, duration_s=0.8):
        """A chunk that moves the first arm straight on from where it is measured."""
        arms, now = self.controller.arms, self.controller.measured
        times_s = np.arange(1, round(duration_s * self.profile.rate_hz) + 1) / self.profile.rate_hz
        motions = np.zeros((len(times_s), len(now.grippers), 6))
        motions[:, 0, :3] = times_s[:, None] * velocity_m_s
        path = poses.moved(now.tool_poses, motions)
        return arms.targets_of(
            ArmState(arms.kinematics.solve(path, now.joints), path, np.full(path.shape[:2], gripper))
        )

    def follow_line(self, duration_s, latency_s=0.1, **line):
        """As a policy node would: one query at a time, each from the newest observation."""
        interval_s = max(latency_s, self.profile.playback.replan_s)
        for _ in range(round(duration_s / interval_s)):
            if self.controller.measured is not None:
                self.send_chunk(self.line(**line), latency_s)
            self.run(interval_s)

    def settle(self):
        self.run_while(*(set(Mode) - {Mode.DISABLED, Mode.RUNNING, Mode.FAULT, Mode.CLOSED}))

    def assert_stopped(self, cause):
        """The fault is latched, each arm was told to stop, and nothing follows."""
        assert self.mode == Mode.FAULT
        assert cause in self.fault
        assert all(stops_s and stops_s[-1] >= self.controller.halted_s for stops_s in self.audit.stops_s)
        count = self.audit.commands
        self.follow_line(0.4)
        assert (self.mode, self.audit.commands, self.audit.violations) == (Mode.FAULT, count, {})
