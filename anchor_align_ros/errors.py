"""Errors that users can act on, and how a process reports them."""

import difflib
import reprlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pydantic

from anchor_align_ros.signals import was_interrupted

# The exit status of a process that has already told the user why it stopped.
EXPLAINED_EXIT = 2
INTERRUPTED_EXIT = 130


class AnchorAlignError(Exception):
    """Its message names the cause and the fix, so commands print it without a traceback."""


class CheckpointError(AnchorAlignError):
    """A checkpoint cannot be found, read or used."""


class InputError(AnchorAlignError, ValueError):
    """An image, state, instruction, profile or setting is not acceptable."""


class GraphError(AnchorAlignError):
    """A node or topic of a running graph is missing, silent or dead."""


class ServerError(AnchorAlignError):
    """A policy's server cannot be reached, or cannot answer."""


class ArmFault(AnchorAlignError):
    """An arm must not move, or move on."""


class Obstruction(ArmFault):
    """An arm is not where it was sent, so something or someone may be in its way."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    known = sorted(choices)
    close = difflib.get_close_matches(name, known, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(known)}.")


@contextmanager
def validating(source: str) -> Iterator[None]:
    """Turns pydantic's findings into one error that names the source, each key and its cause."""
    try:
        yield
    except pydantic.ValidationError as error:
        findings = []
        for finding in error.errors():
            key = ".".join(map(str, finding["loc"]))
            cause = finding["msg"].removeprefix("Value error, ")
            if isinstance(finding["input"], str | int | float):
                cause += f" (got {reprlib.repr(finding['input'])})"
            findings.append(f"{key}: {cause}" if key else cause)
        raise InputError(f"{source}: {'; '.join(findings)}.") from None


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turns a missing optional package into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        fix = f"run `make env` or `pip install '.[{extra}]'` in the anchor_align_ros folder"
        if extra == "ros-wheels":
            fix = f"source ROS 2 Jazzy, or on a machine without ROS {fix}"
        raise AnchorAlignError(f"The module {error.name!r} is missing: {fix}.") from error


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Wraps a process's main function."""
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        # Compiled code, such as numba's, turns an interrupt into some other exception.
        if isinstance(error, KeyboardInterrupt) or was_interrupted():
            sys.exit(INTERRUPTED_EXIT)
        if not isinstance(error, AnchorAlignError | OSError):
            raise
        print(f"error: {error}", file=sys.stderr, flush=True)
        sys.exit(EXPLAINED_EXIT)
