"""Where the arms may be, as margins in metres. A negative margin is a broken limit."""

import numpy as np

from anchor_align_ros.robot.limits import ArmLimits

_LINK_RADIUS_M = 0.04
_SAMPLES_PER_LINK = 6


class Workspace:
    """Arms are given as skeletons, (..., arms, points, 3): a line of points that ends at the tool."""

    def __init__(self, limits: ArmLimits, arm_names: list[str]):
        self.low_m, self.high_m = np.array(limits.workspace_min_m), np.array(limits.workspace_max_m)
        self._min_distance_m = limits.min_arm_distance_m
        sides = [f"pass limits.workspace_{end}_m in {axis}" for end in ("min", "max") for axis in "xyz"]
        self.breaches = []  # what each margin guards against, in their order
        for name in arm_names:
            arm = f"the {name} arm's" if len(arm_names) > 1 else "the"
            self.breaches += [f"{arm} tool would {side}" for side in sides]
            self.breaches.append(f"{arm} wrist or elbow would touch the table")
        if len(arm_names) > 1:
            self.breaches.append("the arms would come closer than limits.min_arm_distance_m")

    def margins(self, skeletons: np.ndarray, first_free_point: int = 0) -> np.ndarray:
        tools = skeletons[..., -1, :]
        lowest_m = skeletons[..., first_free_point:-1, 2].min(axis=-1, keepdims=True, initial=np.inf)
        by_arm = [tools - self.low_m, self.high_m - tools, lowest_m - _LINK_RADIUS_M - self.low_m[2]]
        margins = np.concatenate(by_arm, axis=-1).reshape(*tools.shape[:-2], -1)
        if skeletons.shape[-3] == 1:
            return margins
        return np.concatenate([margins, _distance_m(skeletons)[..., None] - self._min_distance_m], axis=-1)


def _distance_m(skeletons: np.ndarray) -> np.ndarray:
    """Between two arms' centre lines: from points along each arm to the other's links."""
    starts, links = skeletons, np.diff(skeletons, axis=-2, append=skeletons[..., -1:, :])
    shares = np.linspace(0, 1, _SAMPLES_PER_LINK)[:, None]
    points = (starts[..., None, :] + shares * links[..., None, :]).reshape(*skeletons.shape[:-2], -1, 3)
    offsets = points[..., ::-1, :, None, :] - starts[..., None, :, :]
    links = links[..., None, :, :]
    along = ((offsets * links).sum(-1) / ((links * links).sum(-1) + 1e-12)).clip(0, 1)
    gaps = offsets - along[..., None] * links
    return np.sqrt((gaps * gaps).sum(-1).min(axis=(-1, -2, -3)))
