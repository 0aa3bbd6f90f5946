"""`anchor-align demo`, through real nodes in wall time."""

import json

import av
import numpy as np


def test_the_demo_policy_solves_a_scene_and_leaves_a_video(anchor_align, tmp_path):
    out = anchor_align("demo", "--trials", 2, "--out", tmp_path / "a demo").succeed()
    trials = [json.loads(line) for line in (tmp_path / "a demo/episodes.jsonl").read_text().splitlines()]
    solved = sum(trial["success"] for trial in trials)
    assert solved > 0
    assert f"{solved} of 2 trials solved" in out
    with av.open(out.splitlines()[-1].removeprefix("The video is ")) as video:
        first, *rest = (frame.to_ndarray(format="rgb24").astype(int) for frame in video.decode(video=0))
    assert first.shape == (256, 512, 3)
    assert max(np.abs(frame - first).mean() for frame in rest) > 10
