"""What a conversion made of all its sources, and the checks that need them all."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from anchor_align_ros.errors import InputError
from anchor_align_ros.robot.profile import Profile
from training.conversion.labels import GRIPPER_MOVED
from training.conversion.sensors import STALE_GRIPPER_ADVICE
from training.conversion.yields import Yield


@dataclass
class Summary:
    """It fills as the conversion goes, so that it can be shown even if that ends in an error."""

    sources: dict[str, Yield] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    resumed: int = 0
    splits: dict[str, int] = field(default_factory=dict)
    folder: Path | None = None
    profile: Profile | None = None

    def add(self, name: str, result: Yield) -> None:
        self.sources.setdefault(name, Yield()).add(result)

    def note_copies(self) -> None:
        owners: dict[str, str] = {}
        for name, result in self.sources.items():
            if result.episodes and (owner := owners.setdefault(result.episodes[0].demo, name)) != name:
                result.warnings.append(f"It repeats {owner}, so that demonstration counts twice.")

    def check_grippers(self, profile: Profile) -> None:
        if not (travels := {name: each.gripper_travel for name, each in self.sources.items() if each.gripper_travel}):
            return
        still = [name for name, travel in travels.items() if max(travel) <= GRIPPER_MOVED]
        if len(still) == len(travels):
            raise InputError(f"The gripper never moves in any episode. {STALE_GRIPPER_ADVICE}")
        for name in still:
            self.sources[name].warnings.append("Its gripper never moves. Its reading may be stale.")
        for index, column in zip(profile.gripper_indices, zip(*travels.values(), strict=True), strict=True):
            if max(column) <= GRIPPER_MOVED:
                self.warnings.append(f"{profile.action.channels[index]} never moves in any episode.")

    def findings(self) -> dict[str, Any]:
        """As the dataset stores them."""
        kept = {"idle_steps", "warnings", "failures"}
        sources = {
            name: {"episodes": len(each.episodes), **each.model_dump(include=kept)}
            for name, each in self.sources.items()
        }
        return {"warnings": self.warnings, "sources": sources}
