"""How to run a robot. Commands, launch files and nodes read this without importing rclpy."""

from ipaddress import IPv4Address
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from anchor_align_ros.inference.options import Options
from anchor_align_ros.instructions import Instruction

Address = Annotated[str, AfterValidator(lambda text: str(IPv4Address(text)))]


class ArmParameters(Options):
    profile: str = Field(min_length=1, description="xarm7, xarm7_joints, xarm7_servo, yam_bimanual, or a path.")
    sim: bool = Field(default=False, description="Drive the arm's twin, in a ROS domain of its own.")
    dry_run: bool = Field(default=False, description="Run everything, but send nothing to the arm.")
    out: str | None = Field(
        default=None, min_length=1, description="The folder for trials and logs. Default: a new one in runs/."
    )


class HardwareOptions(Options):
    robot_ip: Address | None = Field(
        default=None, description="An xArm's address. Without it, the vendor's driver must already run."
    )
    serials: str | None = Field(
        default=None, description="RealSense cameras to start, such as primary=0123,wrist=0456. Default: the profile's."
    )


class RobotOptions(HardwareOptions, ArmParameters):
    instruction: str | None = Field(default=None, description="What the robot should do first.")
    rviz: bool = Field(default=False, description="Show the predicted path and the workspace in RViz.")
    seed: int = Field(default=7, ge=0, description="On the twin: seeds the scenes.")
    trials: int | None = Field(
        default=None, gt=0, description="On the twin: run this many trials unattended, then exit."
    )
    video: bool = Field(default=False, description="With trials: save what the cameras see as trials.mp4.")

    @model_validator(mode="after")
    def _twin_or_hardware(self) -> Self:
        if self.sim and (self.robot_ip or self.serials):
            raise ValueError("sim uses no hardware, so leave out robot_ip and serials")
        if self.trials and not self.sim:
            raise ValueError("trials enables the arm by itself, so it needs sim")
        if self.video and not self.trials:
            raise ValueError("video shows unattended trials, so it needs trials")
        return self


class RecorderParameters(Options):
    profile: str = Field(min_length=1, description="xarm7, xarm7_joints, yam_bimanual, or a path.")
    out: str = Field(min_length=1, description="The folder for the bags, one for each episode.")
    instruction: Instruction | None = Field(default=None, description="What the first episodes show.")
    no_grasp: bool = Field(default=False, description="Record even without a gripper reading.")


class DemoOptions(Options):
    episodes: int = Field(default=10, gt=0, le=99_000, description="With --sim: how many demonstrations to record.")
    seed: int = Field(default=7, ge=0, description="With --sim: seeds the scenes, which are none of an evaluation's.")
    image_size: int = Field(default=256, ge=16, le=1920, description="With --sim: the cameras' side in pixels.")
    noise: float = Field(
        default=0,
        ge=0,
        le=0.2,
        description="With --sim: the hand strays now and then, at about this many m/s.",
    )


class ConsoleParameters(Options):
    profile: str = Field(min_length=1, description="The arm node's profile.")
    out: str = Field(min_length=1, description="The folder for episodes.jsonl.")
    checkpoint: str | None = Field(default=None, description="Recorded with each trial.")
    seed: int | None = Field(default=None, ge=0, description="A twin's seed, recorded with each trial.")
