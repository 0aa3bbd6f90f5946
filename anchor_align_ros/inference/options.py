"""Choices that commands and nodes offer before torch is imported."""

from typing import Literal

Precision = Literal["auto", "float32", "bfloat16"]

CHECKPOINT_HELP = (
    "A folder, org/repo[/subfolder] on the Hugging Face Hub, or 'expert' for the scripted expert."
)
DEVICE_HELP = "auto (a GPU if there is one), cpu, cuda or cuda:N."
PRECISION_HELP = "auto (bfloat16 where the processor has it), float32 or bfloat16."
STATISTICS_KEY_HELP = "Which dataset's statistics to use, if the checkpoint has several."
