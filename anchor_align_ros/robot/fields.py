"""The kinds of value that profiles are made of."""

from collections import Counter
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints


def distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"{repeated[0]!r} stands twice")
    return names


def _valid_topic(topic: str) -> str:
    parts = topic.removeprefix("/").split("/")
    if not all(part.isascii() and part.isidentifier() for part in parts):
        raise ValueError("a topic is words of letters, digits and underscores, joined by single slashes")
    return topic


def not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):  # or `max_speed_m_s: on` would mean 1 m/s
        raise ValueError("it must be a number")
    return value


Name = Annotated[str, StringConstraints(min_length=1)]
Topic = Annotated[str, AfterValidator(_valid_topic)]
Channels = Annotated[tuple[Name, ...], Field(min_length=1), AfterValidator(distinct)]
Number = Annotated[float, BeforeValidator(not_a_switch)]
Positive = Annotated[Number, Field(gt=0)]
Vector = tuple[Number, Number, Number]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Stored(BaseModel):
    """For JSON that only programs write. Its bytes are in base 64."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64")
