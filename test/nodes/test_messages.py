import numpy as np
import pytest
from rclpy.serialization import deserialize_message, serialize_message

from anchor_align_ros.errors import InputError
from anchor_align_ros.nodes.messages import chunk_actions, chunk_message, joint_state_message

from ros_probe import PROFILE


def sent(message):
    return deserialize_message(serialize_message(message), type(message))


def test_integers_and_float32_survive_the_wire():
    assert list(sent(joint_state_message({"a": 3, "b": np.float32(0.5)}, 1)).position) == [3, 0.5]


def test_a_chunk_is_read_by_channel_name():
    actions = np.arange(14, dtype=np.float32).reshape(2, 7)
    message = sent(chunk_message(actions, 1, PROFILE))
    np.testing.assert_array_equal(chunk_actions(message, PROFILE.action.channels[::-1]), actions[:, ::-1])


@pytest.mark.parametrize(("shape", "channels"), [((0, 7), 7), ((8, 6), 7), ((8, 7), 6)])
def test_a_chunk_of_the_wrong_shape_is_refused(shape, channels):
    with pytest.raises(InputError, match="action chunk"):
        chunk_actions(chunk_message(np.zeros(shape), 1, PROFILE), PROFILE.action.channels[:channels])
