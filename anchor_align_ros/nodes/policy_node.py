"""The policy node: cameras and joint states in, action chunks out."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

from anchor_align_ros.control.watchdog import HEARTBEAT_PERIOD_S
from anchor_align_ros.errors import AnchorAlignError, InputError
from anchor_align_ros.inference.chunk_policy import ChunkPolicy, open_policy
from anchor_align_ros.inference.monitor import DirectionMonitor, describe_reading
from anchor_align_ros.names import COMMAND_PREFIX, DIRECTION_TOPIC, INSTRUCTION_TOPIC, POLICY_NODE
from anchor_align_ros.nodes.diagnostics import DETAIL_PREFIX, DIAGNOSTICS_TOPIC, Health
from anchor_align_ros.nodes.heartbeat import NO_INSTRUCTION, HeartbeatPublisher
from anchor_align_ros.nodes.messages import LOCKSTEP_QOS, chunk_message, status_message
from anchor_align_ros.nodes.parameters import check_changes, declare_parameters, read_parameters
from anchor_align_ros.nodes.policy_parameters import PolicyParameters
from anchor_align_ros.nodes.process import ros_node
from anchor_align_ros.nodes.sensors import Sensors
from anchor_align_ros.observation.schedule import ObservationSchedule
from anchor_align_ros.observation.streams import NoObservation, Snapshot, Streams
from anchor_align_ros.robot.profile import Profile, RobotProfile
from anchor_align_ros.robot.profile_files import load_profile

_WATCH_PERIOD_S = 0.1
_DIAGNOSTICS_PERIOD_S = 1.0


@dataclass(frozen=True)
class _Session:
    """All that configuring creates, and cleaning up drops."""

    parameters: PolicyParameters
    profile: Profile
    policy: ChunkPolicy
    schedule: ObservationSchedule
    sensors: Sensors
    chunks: Publisher
    monitor: DirectionMonitor


@dataclass(frozen=True)
class _Query:
    session: _Session
    snapshot: Snapshot
    instruction: str
    epoch: int


class PolicyNode(LifecycleNode):
    """Callbacks run in a background thread and only store things. The model runs in `serve`."""

    def __init__(self, **node_options: Any):
        super().__init__(POLICY_NODE, **node_options)
        self._changed = threading.Condition()  # guards everything below
        self._session: _Session | None = None
        self._active = False
        self._instruction: str | None = None
        self._epoch = 0  # rises with each change that voids a chunk still being computed
        self._silent_since_s = 0.0
        self._hold: str | None = None  # why no observation is used
        self._fault: str | None = None  # why the last attempt failed
        self._logged: str | None = None
        self._fatal: BaseException | None = None
        self._health = Health(self.get_fully_qualified_name(), time.monotonic())

        declare_parameters(self, PolicyParameters)
        self.add_on_set_parameters_callback(self._check_parameters)
        self.add_post_set_parameters_callback(self._apply_parameters)
        self.create_subscription(String, INSTRUCTION_TOPIC, self._on_instruction, 10)
        self._diagnostics = self.create_publisher(DiagnosticArray, DIAGNOSTICS_TOPIC, 10)
        self._directions = self.create_publisher(DiagnosticStatus, DIRECTION_TOPIC, 10)
        self._heartbeat = HeartbeatPublisher(self)
        wall_clock = Clock(clock_type=ClockType.STEADY_TIME)  # simulated time may stand still
        self.create_timer(_WATCH_PERIOD_S, self._watch_sensors, clock=wall_clock)
        self.create_timer(_DIAGNOSTICS_PERIOD_S, self._publish_diagnostics, clock=wall_clock)
        self.create_timer(HEARTBEAT_PERIOD_S, self._publish_heartbeat, clock=wall_clock)

    # Lifecycle

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        try:
            self._configure()
        except Exception as error:  # rclpy would swallow it
            if self.get_parameter("autostart").value or not isinstance(error, AnchorAlignError):
                self.stop(error)
            self._fault = str(error)
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _configure(self) -> None:
        parameters = read_parameters(self, PolicyParameters)
        profile = load_profile(parameters.profile)
        monitor = DirectionMonitor(profile)
        policy = open_policy(parameters, profile, parameters.benchmark, parameters.sim or parameters.lockstep, monitor)
        if parameters.instruction is not None:
            policy.check_instruction(parameters.instruction)
        schedule = ObservationSchedule(profile, policy.extra_channels, parameters.lockstep)
        sensors = Sensors(
            self,
            profile,
            on_image=partial(self._store_image, schedule.streams),
            on_joint_state=partial(self._store, schedule.streams.add_joint_state),
            on_pose=partial(self._store, schedule.streams.add_pose),
            with_commands=any(name.startswith(COMMAND_PREFIX) for name in policy.extra_channels),
        )
        qos = LOCKSTEP_QOS if parameters.lockstep else 1
        chunks = self.create_publisher(JointTrajectory, profile.action.topic, qos)
        with self._changed:
            self._session = _Session(parameters, profile, policy, schedule, sensors, chunks, monitor)
            self._instruction, self._fault = parameters.instruction, None

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._set_active(True)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._set_active(False)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        with self._changed:
            self._set_active(False)
            if self._session is not None:
                self._session.sensors.close()
                self.destroy_publisher(self._session.chunks)
            self._session = None
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self.on_cleanup(state)

    def _set_active(self, active: bool) -> TransitionCallbackReturn:
        with self._changed:
            self._active, self._hold, self._fault = active, None, None
            self._silent_since_s = time.monotonic()
            self._epoch += 1
            self._changed.notify()
        return TransitionCallbackReturn.SUCCESS

    # Parameters

    def _check_parameters(self, changes: list[Parameter]) -> SetParametersResult:
        try:
            check_changes(PolicyParameters, changes)
            if self._session is not None:
                self._check_live_changes(self._session, changes)
        except AnchorAlignError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _check_live_changes(self, session: _Session, changes: list[Parameter]) -> None:
        for change in changes:
            if change.name == "instruction":
                session.policy.check_instruction(change.value or "")
            elif change.name in PolicyParameters.model_fields:
                raise InputError(f"{change.name} is fixed while the node is configured. Clean it up first.")

    def _apply_parameters(self, changes: list[Parameter]) -> None:
        with self._changed:
            if (instruction := self.get_parameter("instruction").value) != self._instruction:
                self._instruction = instruction
                self._epoch += 1
                self._changed.notify()
                self._heartbeat.instruction_since_ns = self.get_clock().now().nanoseconds
                self._publish_heartbeat()

    def _on_instruction(self, message: String) -> None:
        [result] = self.set_parameters([Parameter("instruction", value=message.data)])
        if not result.successful:
            self.get_logger().error(f"The instruction stays as it was. {result.reason}")

    # Sensors and diagnostics

    def _store(self, add: Callable[..., None], *arguments: Any) -> None:
        with self._changed:
            try:
                add(*arguments)
            except InputError as error:
                self._record_fault(error)
            self._changed.notify()

    def _store_image(self, streams: Streams, camera: str, message: Any) -> None:
        self._heartbeat.count_image(message)
        self._store(streams.add_image, camera, message)

    def _publish_heartbeat(self) -> None:
        with self._changed:
            session = self._session
            if (
                session
                and self._active
                and isinstance(session.profile, RobotProfile)
                and not session.parameters.lockstep
            ):
                self._heartbeat.publish(
                    session.schedule, self._instruction, self._fault, session.policy.details["action_source"]
                )

    def _watch_sensors(self) -> None:
        if (session := self._session) is None:
            return
        session.sensors.follow_publishers()
        streams = session.schedule.streams
        # A simulator may take long to start, but sends everything at once when it does.
        if not self._active or (session.parameters.lockstep and not any(streams.counts.values())):
            self._silent_since_s = time.monotonic()
        if streams.silent() and time.monotonic() - self._silent_since_s > session.parameters.startup_timeout_s:
            raise session.sensors.explain_silence(streams.silent())

    def _publish_diagnostics(self) -> None:
        with self._changed:
            session, fault, hold = self._session, self._fault or self._health.unreported_fault, self._hold
            state = self._state_machine.current_state[1]
            facts = {"state": state, "instruction": self._instruction or ""}
            if session is not None:
                facts |= {DETAIL_PREFIX + key: value for key, value in session.policy.details.items()}
            problem = " ".join(filter(None, [hold and f"Holding: {hold}.", fault]))
            level = DiagnosticStatus.ERROR if fault else DiagnosticStatus.WARN if hold else DiagnosticStatus.OK
            streams = session.schedule.streams if session else None
            now_ns = self.get_clock().now().nanoseconds
            report = self._health.report(level, problem or state, facts, streams, now_ns, time.monotonic())
        self._diagnostics.publish(report)
        # Waiting is normal at the start and in lockstep, and either ends in an error if it lasts.
        if session and (session.parameters.lockstep or (session.schedule.streams.silent() and not fault)):
            return
        if problem and problem != self._logged:
            self.get_logger().warning(problem)
        self._logged = problem

    def _record_fault(self, error: AnchorAlignError) -> None:
        """A robot's node holds and says why. A simulator would wait for ever, so there the node exits."""
        self._fault = str(error)
        self._health.count_fault(self._fault)
        if self._session is not None and self._session.parameters.lockstep:
            self.stop(error)

    # The main thread

    def serve(self) -> None:
        """Answers observations until interrupted, or until an error that the node cannot wait out."""
        if self.get_parameter("autostart").value and self.trigger_configure() == TransitionCallbackReturn.SUCCESS:
            self.trigger_activate()
        if self._fatal is not None:
            raise self._fatal
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        stop = threading.Event()
        callbacks = threading.Thread(target=self._spin, args=(executor, stop), daemon=True)
        callbacks.start()
        try:
            while True:
                self._answer(self._wait_for_query())
        finally:
            stop.set()
            executor.wake()
            callbacks.join(timeout=1)  # it may be deep in loading a checkpoint for a lifecycle manager

    def stop(self, reason: BaseException) -> None:
        """Makes `serve` raise `reason`. Any thread may call it."""
        self._fatal = self._fatal or reason

    def _spin(self, executor: SingleThreadedExecutor, stop: threading.Event) -> None:
        try:
            while not stop.is_set():
                executor.spin_once()
        except Exception as error:
            self.stop(error)

    def _wait_for_query(self) -> _Query:
        with self._changed:
            while self._fatal is None:
                if self._active and (query := self._next_query()):
                    return query
                self._changed.wait(_WATCH_PERIOD_S)
        raise self._fatal

    def _next_query(self) -> _Query | None:
        assert self._session is not None
        try:
            snapshot = self._session.schedule.next(self.get_clock().now().nanoseconds)
        except NoObservation as reason:
            self._hold = str(reason)
            return None
        if self._instruction is None:
            self._hold = NO_INSTRUCTION
            return None
        self._hold = None
        return _Query(self._session, snapshot, self._instruction, self._epoch) if snapshot else None

    def _answer(self, query: _Query) -> None:
        session, snapshot, started_s = query.session, query.snapshot, time.monotonic()
        try:
            observation = snapshot.decode()
            actions = session.policy.predict(observation.images, observation.state, query.instruction)
        except AnchorAlignError as error:
            with self._changed:
                session.schedule.mark_used(snapshot)
                self._record_fault(error)
            return
        with self._changed:
            if query.epoch == self._epoch and self._fatal is None:
                session.chunks.publish(chunk_message(actions, snapshot.stamp_ns, session.profile))
                session.schedule.mark_used(snapshot)
                self._health.count_chunk(time.monotonic() - started_s)
                self._heartbeat.count_chunk(snapshot, getattr(session.policy, "model_s", 0.0))
                self._fault = None
        if facts := session.monitor.read():
            text, facts = describe_reading(facts), facts | {"stamp_ns": str(snapshot.stamp_ns)}
            self._directions.publish(status_message(DiagnosticStatus.OK, self.get_name(), text, facts))


def main() -> None:
    with ros_node(PolicyNode) as node, suppress(KeyboardInterrupt):  # being told to stop is this node's normal end
        node.serve()


if __name__ == "__main__":
    main()
