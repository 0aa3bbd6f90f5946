"""A profile's `limits` and `playback` sections. docs/safety.md says what each one guards against."""

from typing import Literal, Self

from pydantic import Field, model_validator

from anchor_align_ros.robot.fields import Number, Positive, Section, Vector


class Limits(Section):
    max_age_s: Positive
    max_skew_s: Number = Field(ge=0)


class ArmLimits(Limits):
    """None has a default, and none can be turned off. The upper bounds catch millimetres, degrees and milliseconds."""

    max_age_s: Positive = Field(le=30)
    max_skew_s: Number = Field(ge=0, le=5)
    workspace_min_m: Vector
    workspace_max_m: Vector
    max_overshoot_m: Positive = Field(le=0.2)
    min_arm_distance_m: Positive = Field(le=1)
    max_speed_m_s: Positive = Field(le=2)
    max_acceleration_m_s2: Positive = Field(le=20)
    max_rotation_rad_s: Positive = Field(le=6)
    max_rotation_rad_s2: Positive = Field(le=40)
    max_joint_speed_rad_s: Positive = Field(le=6)
    max_joint_acceleration_rad_s2: Positive = Field(le=40)
    max_step_m: Positive = Field(le=0.5)
    max_step_rad: Positive = Field(le=3)
    max_lead_m: Positive = Field(le=0.3)
    max_lead_rad: Positive = Field(le=1.5)
    max_chunk_age_s: Positive = Field(le=60)
    chunk_timeout_s: Positive = Field(le=60)
    driver_timeout_s: Positive = Field(le=10)
    blocked_timeout_s: Positive = Field(le=10)
    homing_timeout_s: Positive = Field(le=300)

    @model_validator(mode="after")
    def _workspace_is_a_box(self) -> Self:
        sides_m = [high - low for low, high in zip(self.workspace_min_m, self.workspace_max_m, strict=True)]
        if not all(0.02 <= side_m <= 10 for side_m in sides_m):
            raise ValueError("workspace_max_m must lie 0.02 to 10 metres above workspace_min_m on each axis")
        return self


class Playback(Section):
    command_rate_hz: Number = Field(default=100, ge=20, le=250)
    replan_s: Number = Field(default=0.2, ge=0)
    blend_s: Positive = 0.2
    homing_speed_share: Number = Field(default=0.4, gt=0, le=1)
    gripper: Literal["binary", "continuous"] = "binary"
    gripper_hysteresis: Number = Field(default=0.2, ge=0, lt=1)
