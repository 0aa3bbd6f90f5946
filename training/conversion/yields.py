"""What one source gave, and what there is to say about it."""

from pydantic import BaseModel

MIN_STEPS = 8  # one chunk; a shorter episode gives a trainer no sample
MAX_STEPS = 10_000


class StoredEpisode(BaseModel):
    steps: int
    demo: str  # episodes that share it stay in one split
    split: str | None


class Yield(BaseModel):
    episodes: list[StoredEpisode] = []
    warnings: list[str] = []
    failures: list[str] = []  # each cost a whole demonstration, or the whole source
    idle_steps: int = 0
    has_commands: bool = False
    gripper_travel: list[float] = []  # each gripper's, as a share of its stroke

    def note_travel(self, travel: list[float]) -> None:
        self.gripper_travel = [max(pair) for pair in zip(travel, self.gripper_travel or travel, strict=True)]

    def add(self, other: "Yield") -> None:
        self.episodes += other.episodes
        self.warnings += other.warnings
        self.failures += other.failures
        self.idle_steps += other.idle_steps
        if other.gripper_travel:
            self.note_travel(other.gripper_travel)
