"""What RViz shows: the workspace, the arms and the predicted path."""

from itertools import combinations, product

import numpy as np
from geometry_msgs.msg import Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from anchor_align_ros.nodes.messages import point_message
from anchor_align_ros.robot.action_space import ActionSpace, ArmState

_WHITE, _AMBER, _GREEN, _RED = (0.9, 0.9, 0.9), (1.0, 0.7, 0.1), (0.1, 0.9, 0.3), (1.0, 0.2, 0.2)


def markers(arms: ActionSpace, measured: ArmState | None, predicted: ArmState | None, has_fault: bool) -> MarkerArray:
    limits, header = arms.profile.limits, Header(frame_id=arms.profile.action.frame)
    corners = np.array(list(product(*zip(limits.workspace_min_m, limits.workspace_max_m, strict=True))))
    edges = [end for edge in combinations(corners, 2) if np.count_nonzero(edge[0] != edge[1]) == 1 for end in edge]
    shown = [_line(header, "workspace", 0, np.array(edges), _RED if has_fault else _AMBER, 0.003, Marker.LINE_LIST)]
    if measured is not None and measured.joints is not None and arms.kinematics is not None:
        for index, points in enumerate(arms.kinematics.frames(measured.joints)[..., :3, 3]):
            shown.append(_line(header, "arms", index, points, _WHITE, 0.02))
    if predicted is not None and len(predicted.tool_poses) > 1:
        for index, points in enumerate(predicted.tool_poses[..., :3].swapaxes(0, 1)):
            shown.append(_line(header, "predicted_path", index, points, _GREEN, 0.006))
    return MarkerArray(markers=shown)


def _line(
    header: Header,
    name: str,
    index: int,
    points_m: np.ndarray,
    rgb: tuple[float, float, float],
    width_m: float,
    kind: int = Marker.LINE_STRIP,
) -> Marker:
    marker = Marker(header=header, ns=name, id=index, type=kind, points=list(map(point_message, points_m)))
    marker.scale, marker.color = Vector3(x=width_m), ColorRGBA(r=rgb[0], g=rgb[1], b=rgb[2], a=1.0)
    marker.lifetime.sec = 1  # so that nothing stale stays on screen
    return marker
