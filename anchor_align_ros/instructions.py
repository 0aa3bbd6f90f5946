"""What counts as an instruction, for a policy and in a dataset."""

import re
from typing import Annotated

from pydantic import AfterValidator

from anchor_align_ros.errors import InputError

MAX_INSTRUCTION_CHARACTERS = 4096


def check_instruction_text(instruction: str) -> None:
    if not isinstance(instruction, str) or not instruction.strip():
        raise InputError("The instruction is empty or not text. Say what to do, as in 'pick up the mug'.")
    if len(instruction) > MAX_INSTRUCTION_CHARACTERS:
        raise instruction_too_long(len(instruction), "characters", MAX_INSTRUCTION_CHARACTERS)
    if any("\ud800" <= character <= "\udfff" for character in instruction):
        raise InputError("The instruction has bytes that are not Unicode text. Pass it as UTF-8.")


def instruction_too_long(count: int, unit: str, limit: int) -> InputError:
    return InputError(f"The instruction is too long: {count} {unit}, and the limit is {limit}. Shorten it.")


def clean_instruction(instruction: str) -> str:
    """As a dataset stores it: on one line, with single spaces and no control codes."""
    cleaned = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", instruction).split())
    check_instruction_text(cleaned)
    return cleaned


Instruction = Annotated[str, AfterValidator(clean_instruction)]
