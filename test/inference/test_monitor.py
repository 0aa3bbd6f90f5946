import numpy as np

from anchor_align_ros.inference.monitor import RECENT_CHUNKS, DirectionMonitor
from anchor_align_ros.inference.queries import Answer
from anchor_align_ros.robot.profile_files import load_profile


def test_agreement_counts_only_recent_chunks_that_move():
    monitor = DirectionMonitor(load_profile("xarm7"))

    def read(dz_m, probabilities=(0, 0, 0, 0, 0.75, 0.25)):
        monitor.unread = Answer(np.tile([0, 0, dz_m, 0, 0, 0, 1], (8, 1)), probabilities and np.array(probabilities))
        return monitor.read()

    assert read(0) == {"says": "up", "confidence": "0.75", "commands": "none", "agreement": "", "chunks_counted": "0"}
    assert monitor.read() is None
    assert [read(dz_m)["agreement"] for dz_m in (-0.01, 0.01, 0)] == ["0.00", "0.50", "0.50"]
    assert [read(0.01)["agreement"] for _ in range(RECENT_CHUNKS - 1)][-2:] == ["0.96", "1.00"]
    assert read(0.01, None) is None
