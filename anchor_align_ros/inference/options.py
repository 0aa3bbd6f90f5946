"""Which policy to run, and how. Commands and nodes read this without importing torch."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator

from anchor_align_ros.errors import AnchorAlignError

FloatPrecision = Literal["auto", "float32", "bfloat16"]
Precision = Literal[FloatPrecision, "int8"]
EXPERT = "expert"
TOKEN_VARIABLE = "ANCHOR_ALIGN_TOKEN"


class Options(BaseModel):
    """Settings that are declared once, and serve as command options, launch arguments and ROS parameters."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """Validates its own among `values`. None stands for the default."""
        return cls.model_validate({name: values[name] for name in cls.model_fields if values.get(name) is not None})

    @classmethod
    def describe(cls, name: str) -> str:
        return cls.model_fields[name].description or ""


class PolicyOptions(Options):
    checkpoint: str = Field(
        min_length=1,
        description=f"A folder, org/repo/subfolder on the Hugging Face Hub, a server's URL, 'demo', or '{EXPERT}'.",
    )
    device: str = Field(default="auto", description="auto (a GPU if there is one), cpu, cuda or cuda:N.")
    precision: Precision = Field(
        default="auto", description="auto (bfloat16 where the processor has it), float32, bfloat16, or on a CPU int8."
    )
    compile: bool = Field(default=False, description="On a GPU: compile the model, for speed. It starts more slowly.")
    statistics_key: str | None = Field(
        default=None, description="Which dataset's statistics to use, if the checkpoint has several."
    )

    @field_validator("checkpoint")
    @classmethod
    def _holds_no_secret(cls, checkpoint: str) -> str:
        return checked_url(checkpoint) if is_url(checkpoint) else checkpoint


def checked_url(url: str) -> str:
    if set(url) & set("@?#"):
        # Not a ValueError, whose report would repeat the URL.
        raise AnchorAlignError(f"A server's URL is logged, so give only its address. Tokens go in {TOKEN_VARIABLE}.")
    return url


def is_url(checkpoint: str) -> bool:
    return checkpoint.lower().startswith(("http://", "https://"))
