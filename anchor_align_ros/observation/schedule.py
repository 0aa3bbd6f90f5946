"""Decides which observation a live policy gets next, or why it gets none."""

from anchor_align_ros.observation.streams import NS_PER_S, NoObservation, Snapshot, Streams
from anchor_align_ros.robot.profile import Profile, RobotProfile


class ObservationSchedule:
    """Offers the newest complete observation, until it is marked as used.

    In lockstep the world waits for the policy, so an observation never grows old, and its messages must
    share one stamp. For a robot, observations are `playback.replan_s` apart, whether or not the arm moves.
    """

    def __init__(self, profile: Profile, extra_channels: tuple[str, ...] = (), lockstep: bool = False):
        self._lockstep = lockstep
        self._max_age_ns = round(profile.limits.max_age_s * NS_PER_S)
        max_skew_ns = 0 if lockstep else round(profile.limits.max_skew_s * NS_PER_S)
        self._used_stamp_ns: int | None = None
        is_live_robot = isinstance(profile, RobotProfile) and not lockstep
        self._interval_ns = round(profile.playback.replan_s * NS_PER_S) if isinstance(profile, RobotProfile) else 0
        self.streams = Streams(
            profile.camera_names,
            profile.sensor_channels + extra_channels,
            max_skew_ns,
            history_ns=self._max_age_ns + max_skew_ns,
            skips_repeats=is_live_robot,
        )

    def next(self, now_ns: int) -> Snapshot | None:
        """None while all is well but nothing is new. Raises NoObservation when something is wrong."""
        if self._lockstep:
            return self._next_in_lockstep()
        snapshot, used_ns = self.newest(now_ns), self._used_stamp_ns
        # A used stamp in the future means that the clock went back, and no longer bars older ones.
        if used_ns is None or used_ns > now_ns + self._max_age_ns:
            return snapshot
        return snapshot if snapshot.stamp_ns - used_ns >= max(self._interval_ns, 1) else None

    def newest(self, now_ns: int) -> Snapshot:
        """The newest observation that is fit to act on, used or not."""
        self._check_ages(now_ns)
        return self.streams.newest()

    def mark_used(self, snapshot: Snapshot) -> None:
        self._used_stamp_ns = snapshot.stamp_ns

    def _next_in_lockstep(self) -> Snapshot | None:
        if len(set(self.streams.newest_stamps_ns().values())) > 1:
            return None  # the rest of the set is on its way
        snapshot = self.streams.newest()
        return None if snapshot.stamp_ns == self._used_stamp_ns else snapshot

    def _check_ages(self, now_ns: int) -> None:
        limit = f"limits.max_age_s = {self._max_age_ns / NS_PER_S:g} s"
        for name, stamp_ns in self.streams.newest_stamps_ns().items():
            if now_ns - stamp_ns > self._max_age_ns:
                raise NoObservation(f"{name} is older than {limit}. Check its publisher and its clock")
            if stamp_ns - now_ns > self._max_age_ns:
                raise NoObservation(f"{name} is stamped in the future by over {limit}. Synchronise the clocks")
