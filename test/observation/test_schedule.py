from types import SimpleNamespace

import pytest

from anchor_align_ros.errors import InputError
from anchor_align_ros.observation.schedule import ObservationSchedule
from anchor_align_ros.observation.streams import NoObservation
from anchor_align_ros.robot.profile_files import load_profile

PROFILE = load_profile("libero")  # at most 500 ms old, and 100 ms apart
CHANNELS = PROFILE.state.channels
MS = 1_000_000


def message(ms, **fields):
    stamp = SimpleNamespace(sec=ms // 1000, nanosec=ms % 1000 * MS)
    return SimpleNamespace(header=SimpleNamespace(stamp=stamp), ms=ms, **fields)


def send(schedule, ms, streams=("primary", "wrist", "state")):
    for name in streams:
        if name == "state":
            schedule.streams.add_joint_state(message(ms, name=CHANNELS, position=[ms] * 8))
        else:
            schedule.streams.add_image(name, message(ms))


def take(schedule, now_ms):
    """The stamps in ms of the observation, its two images and its state."""
    if (snapshot := schedule.next(now_ms * MS)) is None:
        return None
    schedule.mark_used(snapshot)
    return snapshot.stamp_ns // MS, *(image.ms for image in snapshot.image_messages.values()), snapshot.state[0]


@pytest.fixture
def schedule():
    return ObservationSchedule(PROFILE)


def test_a_slow_policy_gets_the_newest_frames_once(schedule):
    for ms in range(1000, 1331, 33):
        send(schedule, ms)
    assert take(schedule, 1340) == (1330, 1330, 1330, 1330)
    assert take(schedule, 1350) is None


def test_no_stream_is_read_after_the_observations_time(schedule):
    for ms in (1000, 1033, 1066):
        send(schedule, ms, ["primary"])
        send(schedule, ms - 20, ["wrist"])
    for ms in range(1000, 1100, 10):
        send(schedule, ms, ["state"])
    assert take(schedule, 1100) == (1046, 1033, 1046, 1040)


def test_joints_are_matched_by_name_across_messages(schedule):
    send(schedule, 1000, ["primary", "wrist"])
    schedule.streams.add_joint_state(message(1000, name=["other", *CHANNELS[:5][::-1]], position=[9, 4, 3, 2, 1, 0]))
    with pytest.raises(NoObservation, match="eef_rz, finger_left, finger_right"):
        schedule.next(1000 * MS)
    schedule.streams.add_joint_state(message(990, name=CHANNELS[5:], position=[5, 6, 7]))
    schedule.streams.add_joint_state(message(1010, name=CHANNELS[5:], position=[]))
    schedule.streams.add_joint_state(message(1010, name=CHANNELS[5:], position=[0, 0, 0]))
    assert schedule.next(1010 * MS).state.tolist() == list(range(8))


def test_a_joint_state_of_the_wrong_size_is_refused(schedule):
    with pytest.raises(InputError, match="8 names but 7 positions"):
        schedule.streams.add_joint_state(message(1000, name=CHANNELS, position=[0] * 7))


def test_a_frozen_camera_is_named_and_its_last_frame_never_reused(schedule):
    send(schedule, 1000)
    assert take(schedule, 1000)
    for ms in range(1050, 1501, 50):
        send(schedule, ms, ["primary", "state"])
        assert take(schedule, ms) is None
    with pytest.raises(NoObservation, match="wrist is older"):
        take(schedule, 1501)
    send(schedule, 1600)
    assert take(schedule, 1600) == (1600, 1600, 1600, 1600)


def test_a_gap_in_one_stream_is_not_bridged(schedule):
    send(schedule, 1000)
    send(schedule, 1101, ["primary", "state"])
    send(schedule, 1200, ["wrist"])
    with pytest.raises(NoObservation, match="wrist has no sample close"):
        take(schedule, 1200)


def test_stamps_from_the_future_are_refused(schedule):
    send(schedule, 9000)
    with pytest.raises(NoObservation, match="future"):
        take(schedule, 1000)


def test_a_late_message_is_not_answered_but_a_clock_that_went_back_is(schedule):
    send(schedule, 5000)
    assert take(schedule, 5000)
    send(schedule, 4990)
    assert take(schedule, 5010) is None
    send(schedule, 1000)
    assert take(schedule, 1000) == (1000, 1000, 1000, 1000)


def test_lockstep_waits_for_the_whole_set_however_long_it_takes():
    schedule = ObservationSchedule(PROFILE, lockstep=True)
    send(schedule, 50)
    assert take(schedule, 99_000) == (50, 50, 50, 50)
    send(schedule, 60, ["state", "wrist"])
    assert take(schedule, 99_000) is None
    send(schedule, 60, ["primary"])
    assert take(schedule, 0) == (60, 60, 60, 60)
    assert take(schedule, 0) is None
