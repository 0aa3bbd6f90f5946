"""Makes scripted demos of libero_object's task 0, stored as the public LIBERO RLDS sets are.

It checks our conventions against the benchmark's, so it drives LIBERO itself and lets TFDS write the dataset:

    MUJOCO_GL=osmesa PYTHONPATH=. .venv-libero/bin/python scripts/libero_demos.py play OUT
    .venv-tfds/bin/python scripts/libero_demos.py store OUT
"""

import sys
from pathlib import Path

import numpy as np

NAME = "libero_object_no_noops"
INITIAL_STATES = range(38, 50)  # an evaluation of up to 38 episodes meets none of them
MAX_STEPS, RUN_ON_STEPS = 280, 8
FASTEST_DESCENT = 0.35  # the fingers clear the can by 8 mm, so a policy needs a few chunks to line them up


def play(folder):
    from libero.libero.benchmark import get_benchmark_dict
    from libero.libero.envs import OffScreenRenderEnv
    from robosuite.utils.transform_utils import quat2axisangle

    from sim_bridge.simulators.libero_script import scripted_chunk

    suite = get_benchmark_dict()["libero_object"]()
    task_file = suite.get_task_bddl_file_path(0)
    environment = OffScreenRenderEnv(bddl_file_name=task_file, camera_heights=256, camera_widths=256, hard_reset=False)
    for index in INITIAL_STATES:
        if (path := folder / f"demo_{index}.npz").exists():
            continue
        random, steps, steps_left = np.random.default_rng(index), [], MAX_STEPS
        environment.reset()
        environment.set_init_state(suite.get_task_init_states(0)[index])
        for _ in range(10):
            seen, *_ = environment.step([0, 0, 0, 0, 0, 0, -1])
        while steps_left:
            state = np.r_[seen["robot0_eef_pos"], quat2axisangle(seen["robot0_eef_quat"]), seen["robot0_gripper_qpos"]]
            scene = [seen[f"{name}_pos"] for name in environment.obj_of_interest]
            wanted = scripted_chunk(np.concatenate([state, *scene]))[0]
            if len(steps) % 4 == 0:
                stray = random.normal(0, 0.4, 3) * (random.random() < 0.25)
            motion = 2 * wanted[:3] / max(1, 2 * np.abs(wanted[:3]).max())  # it plans anew at every step
            motion[2] = max(motion[2], -FASTEST_DESCENT)
            action = np.r_[motion, 0, 0, 0, -1 if wanted[6] else 1]  # stored without the stray, which nobody can learn
            images = [seen[f"{camera}_image"][::-1, ::-1] for camera in ("agentview", "robot0_eye_in_hand")]
            steps.append((*images, state, seen["robot0_joint_pos"], action))
            seen, _, solved, _ = environment.step(np.r_[(motion + stray).clip(-1, 1), action[3:]])
            steps_left = min(steps_left - 1, RUN_ON_STEPS if solved else MAX_STEPS)
        print(f"Initial state {index}: {'solved' if solved else 'not solved'} in {len(steps)} steps", flush=True)
        if solved:
            columns = zip(
                ("image", "wrist_image", "state", "joint_state", "action"), zip(*steps, strict=True), strict=True
            )
            np.savez(path, instruction=suite.get_task(0).language, **{key: np.stack(rows) for key, rows in columns})


def store(folder):
    import tensorflow as tf
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    image = tfds.features.Image(shape=(256, 256, 3), encoding_format="jpeg")
    seven, eight = (tfds.features.Tensor(shape=(size,), dtype=np.float32) for size in (7, 8))
    observation = {"image": image, "wrist_image": image, "state": eight, "joint_state": seven}
    step = {"observation": observation, "action": seven, "language_instruction": tfds.features.Text()}
    step |= dict.fromkeys(("reward", "discount"), np.float32)
    step |= dict.fromkeys(("is_first", "is_last", "is_terminal"), np.bool_)
    features = tfds.features.FeaturesDict(
        {"steps": tfds.features.Dataset(step), "episode_metadata": {"file_path": tfds.features.Text()}}
    )

    def steps_of(demo):
        last = len(demo["action"]) - 1
        for index, action in enumerate(demo["action"].astype(np.float32)):
            seen = {key: demo[key][index].astype(feature.np_dtype) for key, feature in observation.items()}
            ends = {"is_first": index == 0, "is_last": index == last, "is_terminal": index == last}
            rest = {"reward": float(index == last), "discount": 1.0, "language_instruction": str(demo["instruction"])}
            yield {"observation": seen, "action": action} | ends | rest

    paths, dataset = sorted(folder.glob("demo_*.npz")), folder / NAME / "1.0.0"
    dataset.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(dataset / f"{NAME}-train.tfrecord-00000-of-00001")) as writer:
        for path in paths:
            episode = {"steps": list(steps_of(dict(np.load(path)))), "episode_metadata": {"file_path": path.name}}
            writer.write(features.serialize_example(episode))
    splits = [tfds.core.SplitInfo("train", [len(paths)], 0)]
    tfds.folder_dataset.write_metadata(
        data_dir=str(dataset), features=features, filename_template=None, check_data=False, split_infos=splits
    )


if __name__ == "__main__":
    stage, out = sys.argv[1], Path(sys.argv[2])
    out.mkdir(parents=True, exist_ok=True)
    {"play": play, "store": store}[stage](out)
