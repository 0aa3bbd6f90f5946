"""Plays a policy's chunks, from one enable to the next stop."""

import math
from bisect import bisect_right
from collections import deque
from operator import itemgetter

import numpy as np

from anchor_align_ros.control.admission import Admission
from anchor_align_ros.control.driver import Clock, Driver
from anchor_align_ros.control.grippers import Grippers
from anchor_align_ros.control.motion import Motion
from anchor_align_ros.control.playback import Playback
from anchor_align_ros.control.watchdog import PolicyWatchdog
from anchor_align_ros.errors import ArmFault
from anchor_align_ros.observation.streams import NS_PER_S
from anchor_align_ros.robot.action_space import ActionSpace, ArmState


class PolicyRun:
    def __init__(
        self,
        arms: ActionSpace,
        driver: Driver,
        motion: Motion,
        watchdog: PolicyWatchdog,
        clock: Clock,
        measured: ArmState,
    ):
        self._limits, self._motion, self._watchdog, self._clock = arms.profile.limits, motion, watchdog, clock
        self._driver = driver
        self._admission = Admission(arms, motion.space)
        self.playback = Playback(motion.space, arms.profile, motion.limiter.command, measured.grippers)
        self.grippers = Grippers(arms.profile.playback, len(measured.grippers))
        self.chunks_played = self.chunks_dropped = self.ticks_waited = 0
        self._not_before_ns = clock.stamp_ns()
        self._instruction_since_ns = watchdog.heartbeat and watchdog.heartbeat.instruction_since_ns
        self._newest_ns = -math.inf
        ticks = int(self._limits.max_chunk_age_s * arms.profile.playback.command_rate_hz) + 2
        self._measured = deque([(self._not_before_ns, measured)], maxlen=ticks)
        watchdog.restart()

    def take_chunk(self, stamp_ns: int, targets: np.ndarray) -> None:
        now_s, age_s = self._clock.steady_s(), (self._clock.stamp_ns() - stamp_ns) / NS_PER_S
        if age_s < -self._limits.max_skew_s:
            raise ArmFault(f"A chunk is stamped {-age_s:.2f} s in the future. Synchronise the clocks.")
        self._follow_instruction()
        if stamp_ns > self._newest_ns:
            self._watchdog.count_chunk()
        is_current = stamp_ns > self._newest_ns and stamp_ns >= self._not_before_ns
        self._newest_ns = max(self._newest_ns, stamp_ns)
        if is_current and self._play(stamp_ns, targets, now_s, age_s):
            self.chunks_played += 1
        else:
            self.chunks_dropped += 1

    def _play(self, stamp_ns: int, targets: np.ndarray, now_s: float, age_s: float) -> bool:
        if age_s > self._limits.max_chunk_age_s:
            raise ArmFault(
                f"A chunk came {age_s:.2f} s after its observation, past limits.max_chunk_age_s. "
                "Run the model on a faster machine, or raise that limit."
            )
        observed = self._measured[max(bisect_right(self._measured, stamp_ns, key=itemgetter(0)) - 1, 0)][1]
        commands, grippers = self._admission.commands(targets, observed)
        commands = np.concatenate([self._motion.space.command_of(observed)[None], commands])
        heartbeat = self._watchdog.heartbeat
        # Each chunk starts from the sagged arm, so without this the arm would sink a little with each.
        commands[: 1 if heartbeat and heartbeat.targets_are_commands else None] += self._driver.sag_rad
        # A gripper holds its level for a whole step, so the first step's also stands at the observation.
        return self.playback.add(commands, np.concatenate([grippers[:1], grippers]), now_s - age_s, now_s)

    def _follow_instruction(self) -> None:
        heartbeat = self._watchdog.heartbeat
        if heartbeat is not None and heartbeat.instruction_since_ns != self._instruction_since_ns:
            self._instruction_since_ns = heartbeat.instruction_since_ns
            self._not_before_ns = max(self._not_before_ns, min(heartbeat.instruction_since_ns, self._clock.stamp_ns()))
            self.playback.drop_plan()

    def tick(self, measured: ArmState) -> None:
        now_s = self._clock.steady_s()
        self._watchdog.check()
        self._follow_instruction()
        self._measured.append((self._clock.stamp_ns(), measured))
        target, grippers = self.playback.reference
        if self.chunks_played:
            self.grippers.follow(grippers, measured.grippers, now_s)
            self.ticks_waited += self.playback.is_waiting
        is_following = self._motion.step(target, self.grippers.commands, measured, now_s)
        self.playback.advance(now_s, paused=not is_following)
