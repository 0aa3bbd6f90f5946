"""The ROS 2 stack for Anchor-Align policies."""

from typing import TYPE_CHECKING, Any

from anchor_align_ros.errors import AnchorAlignError, needs_extra

if TYPE_CHECKING:
    from anchor_align_ros.inference.policy import Policy
    from anchor_align_ros.inference.serving.client import RemotePolicy

__all__ = ["AnchorAlignError", "Policy", "RemotePolicy"]


def __getattr__(name: str) -> Any:
    # Deferred, so that everything else in the package imports without torch.
    if name == "RemotePolicy":
        from anchor_align_ros.inference.serving.client import RemotePolicy

        return RemotePolicy
    if name != "Policy":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("policy"):
        from anchor_align_ros.inference.policy import Policy
    return Policy
