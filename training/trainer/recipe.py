"""A run's settings, and the files that hold them. docs/training.md explains each. It needs no torch."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from anchor_align_ros.config_files import find_config, merged, parse_yaml, read_with_bases
from anchor_align_ros.errors import InputError, unknown, validating
from anchor_align_ros.inference.options import FloatPrecision
from anchor_align_ros.robot.fields import Name, Number, Positive, Section, not_a_switch

BASE, SCRATCH = "base", "scratch"
FAST = {"micro_batch_size": 16, "gradient_checkpointing": False, "compile": True}
# What a resumed run may change. The data may move, because its fingerprint is compared.
FREE_ON_RESUME = {"name", "data", "steps", "device", "workers", "trackers", "validation_samples", *FAST}
FREE_ON_RESUME |= {"log_every", "validate_every", "save_every"}

Whole = Annotated[int, BeforeValidator(not_a_switch), Field(ge=0, lt=10**8)]
Count = Annotated[Whole, Field(gt=0)]
Weight = Annotated[Number, Field(ge=0)]
_OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str | int | float) else value)


class _Settings(Section):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, fields: Any) -> Any:
        for key in fields if isinstance(fields, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(str(unknown("key", str(key), cls.model_fields)).rstrip("."))
        return fields


class SmallModel(_Settings):
    """The sizes of a model that starts from scratch."""

    image_px: Count = Field(default=96, ge=16, le=1024)
    patch_px: Count = 16
    width: Count = Field(default=96, le=4096)
    heads: Count = 3
    tower_depth: Whole = Field(default=1, le=64)
    depth: Count = Field(default=3, le=64)
    action_queries: Count = Field(default=8, ge=2, le=256)

    @model_validator(mode="after")
    def _divides_evenly(self) -> Self:
        if self.image_px % self.patch_px or self.width % (2 * self.heads):
            raise ValueError("image_px must be a multiple of patch_px, and width one of twice the heads")
        return self


class FlowHeadSizes(_Settings):
    width: Count = Field(default=768, le=8192)
    depth: Count = Field(default=16, le=64)
    heads: Count = 12
    steps: Count = Field(default=4, le=100)

    @model_validator(mode="after")
    def _divides_evenly(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


class Recipe(_Settings):
    format_version: Literal[1]
    name: Name

    data: Annotated[tuple[Name, ...], _OneOrMore] = ()
    data_weights: Annotated[tuple[Annotated[Positive, Field(le=1000)], ...], _OneOrMore] = ()
    opening_weight: Positive = Field(default=1, le=1000)
    chunk_steps: Count = Field(default=8, le=1024)
    augment: bool = True
    outlier_share: Weight = Field(default=0.01, le=0.1)

    start: Name = BASE
    base: Name | None = None  # None is the Prismatic VLM, or whichever the start was trained from
    model: SmallModel | None = None
    image_px: Count | None = Field(default=None, le=1024)  # None is the start's own
    flow: FlowHeadSizes | None = None  # None is the start's own head, or else the L1 head
    method: Literal["anchor_align", "anchor", "align", "cloning", "frozen"] = "anchor_align"
    anchor_weight: Weight = 0.1
    align_weight: Weight = 0.02
    recall_weight: Weight = 0
    goal_weight: Weight = 0
    anchor_to: Literal["base", "start"] = "base"
    tune: Literal["lora", "all"] = "lora"
    lora_rank: Count = Field(default=64, le=1024)
    lora_alpha: Positive = 128
    head_noise: bool = True

    steps: Count
    batch_size: Count = Field(default=32, le=65536)
    learning_rate: Positive = 2e-4
    head_learning_rate: Positive | None = None
    projector_learning_rate: Positive | None = None
    schedule: Literal["constant", "cosine"] = "constant"
    warmup_steps: Whole = 0
    weight_decay: Weight = 0.01
    max_gradient_norm: Positive | None = None
    seed: Whole = 7

    device: Name = "auto"
    precision: FloatPrecision = "auto"
    micro_batch_size: Count = 8
    gradient_checkpointing: bool = True
    compile: bool = False
    workers: Whole | None = Field(default=None, le=256)

    log_every: Count = 20
    validate_every: Count = 500
    validation_samples: Count = 256
    save_every: Count = 1000
    trackers: Annotated[tuple[Name, ...], _OneOrMore] = ("tensorboard",)

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.data_weights and len(self.data_weights) != len(self.data):
            raise ValueError(f"data_weights has {len(self.data_weights)} values for {len(self.data)} datasets")
        if (self.start == SCRATCH) != (self.model is not None):
            raise ValueError(
                "start: scratch needs a model section (--set model={}), and every other start brings its own model"
            )
        if self.start == SCRATCH and (self.anchors or self.tune != "all" or self.method == "frozen"):
            raise ValueError("a model from scratch knows nothing yet, so it needs tune: all, and align or cloning")
        return self

    @property
    def anchors(self) -> bool:
        return self.method in ("anchor_align", "anchor") and self.anchor_weight > 0

    @property
    def aligns(self) -> bool:
        return self.method in ("anchor_align", "align") and self.align_weight > 0

    @property
    def loss_weights(self) -> dict[str, float]:
        """Of those that the run has."""
        weights = {"action": 1, "anchor": self.anchor_weight * self.anchors, "align": self.align_weight * self.aligns}
        weights |= {"recall": self.recall_weight, "goal": self.goal_weight}
        return {name: weight for name, weight in weights.items() if weight}

    @property
    def has_adapters(self) -> bool:
        return self.tune == "lora" and self.method != "frozen"


def load_recipe(name_or_path: str, changes: Mapping[str, Any] | None = None, assignments: Sequence[str] = ()) -> Recipe:
    """`assignments` are typed as key=value or model.key=value, and apply last."""
    path = find_config("recipe", "recipes", name_or_path)
    if not isinstance(fields := read_with_bases("recipe", path), dict):
        raise InputError(f"{path} is not a recipe. Write one key: value on each line, as in docs/training.md.")
    fields = {"name": path.stem} | fields | dict(changes or {})
    if (changes or {}).get("start", SCRATCH) != SCRATCH:
        fields.pop("model", None)  # that start brings its own
    for assignment in assignments:
        keys, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set has {assignment!r}. Write key=value, as in learning_rate=1e-4.")
        change = parse_yaml(text, f"--set {assignment!r}")
        for key in reversed(keys.split(".")):
            change = {key.strip(): change}
        fields = merged(fields, change)
    with validating(f"{path} with the options" if changes or assignments else str(path)):
        return Recipe.model_validate(fields)
