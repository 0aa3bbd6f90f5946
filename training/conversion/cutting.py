"""Cuts one demonstration at its gaps and its changes of instruction, and takes out its pauses."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from training.conversion.labels import busy_steps
from training.conversion.motions import Motion
from training.conversion.timing import Gap


@dataclass(frozen=True)
class Piece:
    steps: np.ndarray  # those that are stored, and one more that the last action leads to
    idle_steps: int
    is_complete: bool

    def __len__(self) -> int:
        return max(len(self.steps) - 1, 0)


def fault_gaps(motion: Motion, stamps_ns: np.ndarray, known: list[Gap]) -> list[Gap]:
    """One for each run of steps with one cause, unless a stream's gap explains it."""
    gaps: list[Gap] = []
    for step, cause in sorted(motion.faults.items()):
        start_ns, end_ns = stamps_ns[step : step + 2].tolist()
        if gaps and (gaps[-1].end_ns, gaps[-1].cause) == (start_ns, cause):
            gaps[-1] = replace(gaps[-1], end_ns=end_ns)
        elif not any(gap.start_ns < end_ns and gap.end_ns > start_ns and not gap.is_harmless for gap in known):
            gaps.append(Gap(start_ns, end_ns, cause))
    return gaps


def spanning(stamps_ns: np.ndarray, gaps: list[Gap]) -> np.ndarray:
    """Whether the way from each step to the next meets one."""
    meets = np.zeros(len(stamps_ns) - 1, bool)
    for gap in gaps:
        meets |= (stamps_ns[:-1] < gap.end_ns) & (stamps_ns[1:] > gap.start_ns)
    return meets


def cut(
    motion: Motion, is_broken: np.ndarray, instructions: np.ndarray, rate_hz: float, keep_idle: bool
) -> list[Piece]:
    """`is_broken` says of each step whether what follows it is lost."""
    is_cut = is_broken[:-1] | (instructions[:-1] != instructions[1:])
    pieces = []
    for first, end in pairwise([0, *np.flatnonzero(is_cut) + 1, len(instructions)]):
        if end - first > 1:
            busy = np.arange(end - first - 1) if keep_idle else busy_steps(motion.activity[first:end], rate_hz)
            steps = first + np.append(busy, busy[-1:] + 1)
            pieces.append(Piece(steps, int(end - first - 1 - len(busy)), is_complete=not is_broken[end - 1]))
    return pieces
