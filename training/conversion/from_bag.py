"""Cuts a bag into episodes."""

import hashlib
from collections.abc import Iterator, Mapping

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
from training.conversion.cutting import Piece, cut, fault_gaps, spanning
from training.conversion.markers import Window, windows_between
from training.conversion.motions import motion_of
from training.conversion.options import EpisodeOptions
from training.conversion.sensors import BagSensors, held_at
from training.conversion.timing import Gap, Timeline
from training.conversion.tracks import BagTracks, read_tracks
from training.conversion.yields import MIN_STEPS, Yield
from training.episodes import Episode, Frames

_MAX_LISTED = 3
_LONG_STEP = 1.6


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
        self._sensors = BagSensors(profile, tracks, self._options.no_grasp)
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
        if not self._result.has_commands and any(not name.endswith("gripper") for name in recorded):
            self._result.warnings.append(
                "Its commands are unused: they lack an arm or a joint, or are poses for joint actions."
            )
        return recorded

    def _episodes_of_run(self, run: BagTracks) -> Iterator[Episode]:
        timeline = Timeline(self._profile, run.cameras, self._sensors.dense_tracks(run), self._sensors.held_tracks(run))
        self._said = run.instructions if len(run.instructions) else self._said[-1:]  # one outlives a clock's reset
        span_ns = timeline.first_ns, timeline.last_ns
        for window in windows_between(run.markers, *span_ns) if self._options.marker_topic else [Window(*span_ns)]:
            label = f"Episode {self._index}: " if self._options.marker_topic or self._index else ""
            news = ["Its marker discards it."] if window.is_discarded else []
            try:
                yield from [] if window.is_discarded else self._episodes_of_demo(run, timeline, window, news)
                self._result.warnings += [label + " ".join(news)] if news else []
            except InputError as error:
                self._result.failures.append(" ".join([f"{label}{error}", *news]))
            self._index += 1

    def _episodes_of_demo(self, run: BagTracks, timeline: Timeline, window: Window, news: list[str]) -> list[Episode]:
        gaps = timeline.gaps(window)
        stamps_ns, values = timeline.steps(window, gaps)
        if len(stamps_ns) <= MIN_STEPS:
            news += _listed(gaps, timeline.first_ns)
            raise InputError(f"All its streams run together for only {len(stamps_ns)} steps.")
        commands = {name: held_at(run.channels[name], stamps_ns) for name in self._commands}
        motion = motion_of(self._profile, values | self._sensors.stand_in_readings(run, stamps_ns), commands)
        gaps += fault_gaps(motion, stamps_ns, gaps)
        news += _listed(gaps, timeline.first_ns)
        is_long = np.diff(stamps_ns) > _LONG_STEP * NS_PER_S / self._profile.rate_hz
        if count := (is_long & ~spanning(stamps_ns, gaps)).sum():
            news.append(f"Frames or readings were dropped, so {count} of its {len(stamps_ns) - 1} steps are longer.")

        harmful = [gap for gap in gaps if not gap.is_harmless and gap.end_ns > stamps_ns[0]]
        if harmful and self._options.on_gap == "reject":
            raise InputError("Rejected.")
        is_cut_off = bool(self._reader.damage) and window.end_ns == timeline.last_ns
        is_end_lost = is_cut_off or any(gap.end_ns > stamps_ns[-1] for gap in harmful)
        instructions = self._instructions_at(stamps_ns)
        is_broken = np.append(spanning(stamps_ns, harmful), is_end_lost)
        pieces = self._long_enough(
            cut(motion, is_broken, instructions, self._profile.rate_hz, self._options.keep_idle), news
        )
        self._result.note_travel(np.ptp(motion.openings, axis=0).tolist())
        return [
            Episode(
                clean_instruction(instructions[piece.steps[0]]),
                motion.states[piece.steps[:-1]],
                motion.actions(piece.steps),
                {name: Frames(values[name][piece.steps[:-1]], self._fetch, self._decode) for name in run.cameras},
                self._source,
                self._index,
                stamps_ns[piece.steps[:-1]],
                piece.is_complete,
                demo=hashlib.sha256(motion.states.astype(np.float32).tobytes()).hexdigest(),
            )
            for piece in pieces
        ]

    def _long_enough(self, pieces: list[Piece], news: list[str]) -> list[Piece]:
        if not (kept := [piece for piece in pieces if len(piece) >= MIN_STEPS]):
            raise InputError(f"The arm never moves for {MIN_STEPS} unbroken steps.")
        if len(kept) > 1:
            news.append(f"It is split into {len(kept)} episodes{'' if news else ', where its instruction changes'}.")
        if lost := sum(map(len, pieces)) - sum(map(len, kept)):
            news.append(f"Left out {lost} steps in pieces of fewer than {MIN_STEPS}.")
        self._result.idle_steps += sum(piece.idle_steps for piece in pieces)
        return kept

    def _instructions_at(self, stamps_ns: np.ndarray) -> np.ndarray:
        said = self._said[np.array([isinstance(text, str) and bool(text.strip()) for text in self._said.values], bool)]
        if given := self._instructions.get(self._index) or self._instructions.get(None) or self._options.instruction:
            if replaced := {" ".join(text.split()) for text in said.values} - {given}:
                self._result.warnings.append(f"Its own instruction, {min(replaced)[:80]!r}, was replaced.")
            return np.full(len(stamps_ns), given, object)
        if not said and self._instructions:
            raise InputError(f"The table has no row for its episode {self._index}. Episodes count from 0.")
        if not said:
            raise InputError(
                f"It has no instruction on {bag_topic(self._options.instruction_topic)}. "
                "Give --instruction, or a table with --instructions."
            )
        return said.values[(np.searchsorted(said.stamps_ns, stamps_ns, "right") - 1).clip(0)]

    def _fetch(self, record: Record) -> tuple[Record, bytes]:
        return record, self._reader.read(record)

    def _decode(self, fetched: tuple[Record, bytes]) -> np.ndarray:
        record, data = fetched
        try:
            return decode_image(self._reader.types.decode(record.topic, data))
        except (InputError, SerdeError) as error:
            raise InputError(f"A frame on {record.topic.name} cannot be used. {error}") from None


def _listed(gaps: list[Gap], first_ns: int) -> list[str]:
    lines = [
        f"{gap.cause} from {(gap.start_ns - first_ns) / NS_PER_S:.2f} s"
        + (", while the arm stands still." if gap.is_harmless else ".")
        for gap in sorted(gaps, key=lambda gap: (gap.is_harmless, gap.start_ns))
    ]
    return lines[:_MAX_LISTED] + [f"And {len(lines) - _MAX_LISTED} more."] * (len(lines) > _MAX_LISTED)
