"""The policy node's parameters. Graphs read them without importing rclpy."""

from pydantic import Field

from anchor_align_ros.inference.options import PolicyOptions


class PolicyParameters(PolicyOptions):
    profile: str = Field(min_length=1, description="A shipped profile's name, or the path of a profile.")
    instruction: str | None = Field(
        default=None, description="What the robot should do. The only one that may change once configured."
    )
    benchmark: str | None = Field(
        default=None, description="Chooses among several statistics when statistics_key is unset."
    )
    lockstep: bool = Field(
        default=False, description="For a simulator that waits: answer each stamp once, and exit on an error."
    )
    sim: bool = Field(default=False, description="It drives a twin, so int8 needs no measured accuracy.")
    autostart: bool = Field(default=True, description="Configure and activate without a lifecycle manager.")
    startup_timeout_s: float = Field(
        default=10.0, gt=0, description="Exit if a camera or state channel has sent nothing after this long."
    )
