"""The entries that let the OpenVLA family's loader find one of our datasets."""

from anchor_align_ros.robot.profile import Profile
from training.episodes import image_key


def registry_entries(name: str, profile: Profile) -> str:
    """Python, for three files in prismatic/vla/datasets/rlds/oxe/."""
    action, size = profile.action, len(profile.action.channels)
    is_bimanual = len(profile.gripper_indices) == 2
    state_encoding = "POS_EULER" if profile.state.rotation != "none" else "JOINT_BIMANUAL" if is_bimanual else "JOINT"
    action_encoding = "JOINT_POS_BIMANUAL" if is_bimanual else "JOINT_POS" if action.space == "joints" else "EEF_POS"
    images: dict[str, str | None] = dict.fromkeys(("primary", "secondary", "wrist"))
    images |= {camera: image_key(camera) for camera in profile.camera_names}
    is_scaled = [index not in profile.gripper_indices for index in range(size)]
    # No encoding fits two arms' poses or absolute poses, so the masks that it would imply are given outright.
    masks = {
        "absolute_action_mask": [action.space != "end_effector_delta" or not scaled for scaled in is_scaled],
        "action_normalization_mask": is_scaled,
    }
    # The loader takes two wrist views only from a mixture with this word in its name.
    mixture = f"{name}_aloha" if "left_wrist" in images and "aloha" not in name else name
    return f"""\
# configs.py: the encodings are the nearest that it has, and only choose masks, which aux_kwargs replaces
OXE_DATASET_CONFIGS[{name!r}] = {{
    'image_obs_keys': {images},
    'depth_obs_keys': {dict.fromkeys(images)},
    'state_obs_keys': ['state'],
    'state_encoding': StateEncoding.{state_encoding},
    'action_encoding': ActionEncoding.{action_encoding},
    'aux_kwargs': {masks},
}}
# transforms.py: grippers already run from 0 closed to 1 open
OXE_STANDARDIZATION_TRANSFORMS[{name!r}] = lambda trajectory: trajectory
# mixtures.py{": two wrist views need aloha in the name" * (mixture != name)}
OXE_NAMED_MIXTURES[{mixture!r}] = [({name!r}, 1.0)]
# In prismatic/vla/constants.py, choose ACTION_DIM = {size} and PROPRIO_DIM = {len(profile.state.channels)}."""
