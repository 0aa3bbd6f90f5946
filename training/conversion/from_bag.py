"""Cuts a bag into episodes."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np
from rosbags.serde import SerdeError

from anchor_align_ros.errors import InputError
from anchor_align_ros.instructions import clean_instruction
from anchor_align_ros.names import COMMAND_PREFIX
from anchor_align_ros.observation.images import decode_image
from anchor_align_ros.observation.streams import NS_PER_S
from anchor_align_ros.recording.channels import command_channels
from anchor_align_ros.recording.topics import bag_topic
from anchor_align_ros.robot.profile import Profile
from training.bags.reader import BagReader, Record
from training.conversion.clocks import on_rising_clocks
from training.conversion.labels import busy_steps
from training.conversion.markers import Window, windows_between
from training.conversion.motions import Motion, motion_of
from training.conversion.options import EpisodeOptions
from training.conversion.sensors import BagSensors, held_at
from training.conversion.timing import Gap, Timeline
from training.conversion.tracks import BagTracks, read_tracks
from training.conversion.yields import MIN_STEPS, Yield
from training.episodes import Episode, Frames

_MAX_LISTED = 3


class BagEpisodes:
    """Iterate over it once. It says in `result` what it left out, and why."""

    def __init__(
        self,
        reader: BagReader,
        source: str,
        profile: Profile,
        options: EpisodeOptions,
        instructions: Mapping[int | None, str],
        result: Yield,
    ):
        self._reader, self._source, self._profile, self._options = reader, source, profile, options
        self._instructions, self._result = instructions, result
        self._index = 0  # of the demonstration

    def __iter__(self) -> Iterator[Episode]:
        profile, result = self._profile, self._result
        try:
            tracks = read_tracks(self._reader, profile, self._options)
        finally:
            result.warnings += [f"{damage} Only what is intact was read." for damage in self._reader.damage]
        self._sensors = BagSensors(profile, tracks.channels, self._options.no_grasp)
        self._commands = self._choose_commands(tracks)
        result.warnings += tracks.notes + self._sensors.warnings(tracks)
        self._said = tracks.instructions[:0]
        for run in on_rising_clocks(tracks, self._sensors.dense, profile.limits):
            result.warnings += run.notes
            yield from self._episodes_of_run(run)

    def _choose_commands(self, tracks: BagTracks) -> list[str]:
        recorded = [name for name in tracks.channels if name.startswith(COMMAND_PREFIX)]
        if self._options.actions == "measured":
            return []
        self._result.has_commands = bool(command_channels(self._profile, recorded))
        if self._options.actions == "commanded" and not self._result.has_commands:
            topic = bag_topic(self._profile.recording.command_topic)
            raise InputError(f"It has no commands for every arm on {topic} or a pose topic (docs/recording.md).")
        return recorded

    def _episodes_of_run(self, run: BagTracks) -> Iterator[Episode]:
        timeline = Timeline(self._profile, run.cameras, self._sensors.dense_tracks(run))
        self._said = run.instructions if len(run.instructions) else self._said[-1:]  # one outlives a clock's reset
        whole = [Window(timeline.first_ns, timeline.last_ns)]
        for window in (
            windows_between(run.markers, timeline.first_ns, timeline.last_ns) if self._options.marker_topic else whole
        ):
            label = f"Episode {self._index}: " if self._options.marker_topic or self._index else ""
            try:
                if window.is_discarded:
                    self._result.warnings.append(f"{label}Its marker discards it.")
                else:
                    yield from self._episodes_of_demo(run, timeline, window, label)
            except InputError as error:
                self._result.failures.append(f"{label}{error}")
            self._index += 1

    def _episodes_of_demo(self, run: BagTracks, timeline: Timeline, window: Window, label: str) -> list[Episode]:
        gaps = timeline.gaps(window)
        stamps_ns, values = timeline.steps(window, gaps)
        stamps_ns, values = self._sensors.completed(run, stamps_ns, values)
        if len(stamps_ns) <= MIN_STEPS:
            raise InputError(
                f"All its streams run together for only {len(stamps_ns)} steps. {self._listed(gaps, timeline)}".strip()
            )
        motion = motion_of(
            self._profile, values, {name: held_at(run.channels[name], stamps_ns) for name in self._commands}
        )
        gaps += _fault_gaps(motion, stamps_ns, gaps)
        harmful = [gap for gap in gaps if not gap.is_harmless and gap.end_ns > stamps_ns[0]]
        if harmful and self._options.on_gap == "reject":
            raise InputError(f"Rejected. {self._listed(harmful, timeline)}")

        instructions = self._instructions_at(stamps_ns)
        is_cut = instructions[:-1] != instructions[1:]
        for gap in harmful:
            is_cut |= (stamps_ns[:-1] < gap.end_ns) & (stamps_ns[1:] > gap.start_ns)
        is_lost_end = any(gap.end_ns > stamps_ns[-1] for gap in harmful) or bool(
            self._reader.damage and window.end_ns == timeline.last_ns
        )
        pieces = [
            self._steps_within(motion, first, end)
            for first, end in pairwise([0, *np.flatnonzero(is_cut) + 1, len(stamps_ns)])
        ]
        kept = [steps for steps in pieces if len(steps) > MIN_STEPS]
        if not kept:
            raise InputError(
                f"The arm never moves for {MIN_STEPS} unbroken steps. {self._listed(harmful, timeline)}".strip()
            )
        self._note(label, gaps, timeline, pieces, kept)
        self._result.note_travel(np.ptp(motion.openings, axis=0).tolist())
        demo = hashlib.sha256(motion.states.astype(np.float32).tobytes()).hexdigest()
        last_busy = [steps for steps in pieces if len(steps)][-1]
        episodes = []
        for steps in kept:
            episode = Episode(
                clean_instruction(instructions[steps[0]]),
                motion.states[steps[:-1]],
                motion.actions(steps),
                {camera: Frames(values[camera][steps[:-1]], self._fetch, self._decode) for camera in run.cameras},
                self._source,
                self._index,
                stamps_ns[steps[:-1]],
                demo=demo,
            )
            episodes.append(replace(episode, is_complete=steps is last_busy and not is_lost_end))
        return episodes

    def _steps_within(self, motion: Motion, first: int, end: int) -> np.ndarray:
        """Those that are stored, and one more that the last action leads to."""
        if end - first < 2 or self._options.keep_idle:
            return np.arange(first, end if end - first > 1 else first)
        busy = first + busy_steps(motion.activity[first:end], self._profile.rate_hz)
        self._result.idle_steps += int(end - first - 1 - len(busy))
        return np.append(busy, busy[-1:] + 1)

    def _instructions_at(self, stamps_ns: np.ndarray) -> np.ndarray:
        said = self._said[np.array([isinstance(text, str) and bool(text.strip()) for text in self._said.values], bool)]
        if given := self._instructions.get(self._index) or self._instructions.get(None) or self._options.instruction:
            if replaced := {" ".join(text.split()) for text in said.values} - {given}:
                self._result.warnings.append(f"Its own instruction, {min(replaced)[:80]!r}, was replaced.")
            return np.full(len(stamps_ns), given, object)
        if not said:
            raise InputError(
                f"It has no instruction on {bag_topic(self._options.instruction_topic)}. "
                "Give --instruction, or a table with --instructions."
            )
        return said.values[(np.searchsorted(said.stamps_ns, stamps_ns, "right") - 1).clip(0)]

    def _note(
        self, label: str, gaps: list[Gap], timeline: Timeline, pieces: list[np.ndarray], kept: list[np.ndarray]
    ) -> None:
        news = [self._listed(gaps, timeline)] if gaps else []
        if len(kept) > 1:
            news.append(f"It is split into {len(kept)} episodes{'' if gaps else ', where its instruction changes'}.")
        if lost := sum(len(steps) - 1 for steps in pieces if 0 < len(steps) <= MIN_STEPS):
            news.append(f"Left out {lost} steps in pieces of fewer than {MIN_STEPS}.")
        self._result.warnings += [label + " ".join(news)] if news else []

    def _listed(self, gaps: list[Gap], timeline: Timeline) -> str:
        lines = [
            f"{gap.cause} from {(gap.start_ns - timeline.first_ns) / NS_PER_S:.2f} s"
            f"{', while the arm stands still' if gap.is_harmless else ''}."
            for gap in sorted(gaps, key=lambda gap: (gap.is_harmless, gap.start_ns))
        ]
        return " ".join(lines[:_MAX_LISTED] + [f"And {len(lines) - _MAX_LISTED} more."] * (len(lines) > _MAX_LISTED))

    def _fetch(self, record: Record) -> tuple[Record, bytes]:
        return record, self._reader.read(record)

    def _decode(self, fetched: tuple[Record, bytes]) -> np.ndarray:
        record, data = fetched
        try:
            return decode_image(self._reader.types.decode(record.topic, data))
        except (InputError, SerdeError) as error:
            raise InputError(f"A frame on {record.topic.name} cannot be used. {error}") from None


def _fault_gaps(motion: Motion, stamps_ns: np.ndarray, known: list[Gap]) -> list[Gap]:
    """One for each run of steps with one cause, unless a stream's gap explains it."""
    gaps: list[Gap] = []
    for step, cause in sorted(motion.faults.items()):
        start_ns, end_ns = stamps_ns[step : step + 2].tolist()
        if gaps and (gaps[-1].end_ns, gaps[-1].cause) == (start_ns, cause):
            gaps[-1] = replace(gaps[-1], end_ns=end_ns)
        elif not any(gap.start_ns < end_ns and gap.end_ns > start_ns and not gap.is_harmless for gap in known):
            gaps.append(Gap(start_ns, end_ns, cause))
    return gaps
