"""`anchor-align demo`, through real nodes in wall time."""

import json

import av
import numpy as np


def test_the_demo_plays_a_trial_and_leaves_a_video(anchor_align, tmp_path):
    """Wall time makes a trial's outcome vary, so test_demonstrations.py scores the policy in simulated time."""
    command = anchor_align("demo", "--trials", 1, "--out", tmp_path / "a demo")
    out = command.succeed()
    assert "Traceback" not in command.err
    trial = json.loads((tmp_path / "a demo/episodes.jsonl").read_text())
    assert (trial["checkpoint"], f"{trial['success']:d} of 1 trials solved" in out) == ("demo", True)
    with av.open(out.splitlines()[-1].removeprefix("The video is ")) as video:
        first, *rest = (frame.to_ndarray(format="rgb24").astype(int) for frame in video.decode(video=0))
    assert first.shape == (256, 512, 3)
    assert max(np.abs(frame - first).mean() for frame in rest) > 10
