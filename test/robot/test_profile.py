import pytest

from anchor_align_ros.config_files import CONFIG_FOLDER
from anchor_align_ros.errors import CheckpointError, InputError
from anchor_align_ros.robot.profile_files import load_profile

TEXT = (CONFIG_FOLDER / "profiles" / "libero.yaml").read_text()


@pytest.fixture
def edited(tmp_path):
    def edited(old, new):
        assert old in TEXT
        (tmp_path / "mine.yaml").write_text(TEXT.replace(old, new, 1))
        return load_profile(tmp_path / "mine.yaml")

    return edited


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_profile_saved_on_windows_is_the_same(tmp_path, encoding):
    (tmp_path / "my robot.yaml").write_text("# Größe\n" + TEXT, encoding=encoding, newline="\r\n")
    assert load_profile(tmp_path / "my robot.yaml") == load_profile("libero")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("  rotation: rotation_vector\n  gripper", "  gripper", "action.rotation: Field required"),
        ("rate_hz: 20", "rate_hz: 0", "rate_hz: Input should be greater than 0"),
        ("rate_hz: 20", "rate_hz: 20\nrate_hz: 30", "'rate_hz' stands twice"),
        ("max_age_s: 0.5", "max_age_s: .inf", "limits.max_age_s: Input should be a finite number"),
        ("max_age_s", "max_age", "limits.max_age: Extra inputs"),
        ("eef_y", "eef_x", "'eef_x' stands twice"),
        ("name: wrist", "name: primary", "'primary' stands twice"),
        ("topic: joint_states", "topic: joint states", "state.topic: a topic is"),
        ("topic: action_chunk", "topic: joint_states", "'joint_states' stands twice"),
        ("format_version: 1", "format_version: 2", "format_version: Input should be 1"),
        ("cameras:", "cameras: [", "not valid YAML"),
    ],
)
def test_a_bad_profile_names_the_file_and_the_cause(edited, old, new, cause):
    with pytest.raises(InputError, match=rf"(?s)mine\.yaml.*{cause}"):
        edited(old, new)


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'libero'"):
        load_profile("libro")


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ("rate_hz: 20", "rate_hz: 10", "rate_hz"),
        ("name: wrist", "name: side", "cameras"),
        ("eef_x, eef_y", "eef_y, eef_x", "state.channels"),
        ("units: controller", "units: si", "action.units"),
        ("rotation_vector\n  gripper", "euler_xyz\n  gripper", "action.rotation"),
    ],
)
def test_another_meaning_is_refused_by_its_field(edited, old, new, field):
    with pytest.raises(CheckpointError, match=f"trained with {field} ="):
        edited(old, new).check_same_meaning(load_profile("libero"))


@pytest.mark.parametrize(
    ("old", "new"), [("cameras/wrist", "/d405"), ("joint_states", "/arm/joints"), ("age_s: 0.5", "age_s: 2")]
)
def test_topics_and_limits_may_differ(edited, old, new):
    assert edited(old, new) != load_profile("libero")
    edited(old, new).check_same_meaning(load_profile("libero"))
