"""One worker's share of a conversion: a bag, or some of a dataset's episodes. Its part is kept for a rerun."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from anchor_align_ros.errors import AnchorAlignError, InputError
from anchor_align_ros.observation.pixels import encode_jpeg, resize_square
from anchor_align_ros.robot.profile import Profile
from training.bags.reader import Bag, BagReader
from training.conversion.from_bag import BagEpisodes
from training.conversion.from_dataset import dataset_episodes
from training.conversion.options import EpisodeOptions
from training.conversion.yields import MAX_STEPS, StoredEpisode, Yield
from training.episodes import Episode, Frames
from training.files import durable_file, write_json, writing
from training.readers.opening import open_dataset
from training.rlds.layout import encode_episode
from training.rlds.records import write_record

MAX_EPISODE_BYTES = 600 * 10**6
_CODE_STATE = max(path.stat().st_mtime_ns for path in Path(__file__).parent.glob("*.py"))  # an update changes it


@dataclass(frozen=True)
class DatasetSlice:
    path: Path
    indices: range
    changed_ns: int  # when any of its files last changed


@dataclass(frozen=True)
class Job:
    name: str  # the source's, in messages and in the dataset
    source: Bag | DatasetSlice
    profile: Profile
    options: EpisodeOptions
    instructions: Mapping[int | None, str]
    folder: Path

    @cached_property
    def records_path(self) -> Path:
        """Named after all that its content depends on, so a rerun never takes a stale one."""
        key = ascii((self, self._file_states(), _CODE_STATE))
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.part"

    def source_bytes(self) -> int:
        return sum(size for size, _ in self._file_states())

    def _file_states(self) -> list[tuple[int, int]]:
        files = [f"{file}{end}" for file in getattr(self.source, "files", ()) for end in ("", "-wal")]
        files += sorted(map(str, self.options.msg_dir.rglob("*.msg"))) if self.options.msg_dir else []
        return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, filter(os.path.exists, files))]

    def finished(self) -> Yield | None:
        path = self.records_path.with_suffix(".json")
        return Yield.model_validate_json(path.read_bytes()) if path.exists() and self.records_path.exists() else None

    def with_measured_actions(self) -> "Job":
        return replace(self, options=self.options.model_copy(update={"actions": "measured"}))


def run_job(job: Job, threads: int = 1) -> Yield:
    result = Yield()
    with writing(job.folder), durable_file(job.records_path) as file:
        for episode, pieces in _encoded(job, threads, result):
            write_record(file, pieces)
            result.episodes.append(StoredEpisode(steps=len(episode), demo=episode.demo or "", split=episode.split))
    result.warnings = list(dict.fromkeys(result.warnings))
    if not result.episodes and not result.failures:
        result.failures.append("It has no episode.")
    if not result.failures:  # or else the user may mend the cause, and run again
        with writing(job.folder):
            write_json(job.records_path.with_suffix(".json"), result.model_dump())
    return result


def _encoded(job: Job, threads: int, result: Yield) -> Iterator[tuple[Episode, list[bytes]]]:
    """Whatever goes wrong in here is the source's fault, but for an error of ours that says otherwise."""
    with ExitStack() as stack:
        try:
            for episode in _episodes(job, stack, result):
                try:
                    pieces = encode_episode(episode, _jpegs(episode, job.options.image_size, threads))
                except InputError as error:
                    result.failures.append(f"Episode {episode.index_in_source}: {error}")
                else:
                    yield episode, pieces
                    del pieces
        except Exception as error:
            if isinstance(error, AnchorAlignError) and not isinstance(error, InputError):
                raise
            result.failures.append(str(error) if isinstance(error, InputError) else f"It cannot be read: {error!r}.")


def _episodes(job: Job, stack: ExitStack, result: Yield) -> Iterable[Episode]:
    settings = job.profile, job.options, job.instructions, result
    if isinstance(job.source, Bag):
        return BagEpisodes(
            stack.enter_context(BagReader(job.source, job.options.msg_dir, job.folder)), job.name, *settings
        )
    return dataset_episodes(open_dataset(job.source.path), job.source.indices, *settings)


def _jpegs(episode: Episode, size_px: int, threads: int) -> dict[str, list[bytes]]:
    """Step by step, because that is the order in which a bag holds them."""
    if len(episode) > MAX_STEPS:
        raise InputError(f"It has {len(episode)} steps, and the limit is {MAX_STEPS}. Split it with --marker-topic.")

    def stored(frames: Frames, fetched: Any) -> bytes:
        return encode_jpeg(resize_square(frames.decode(fetched), size_px))

    cameras, jpegs, total_bytes = list(episode.images.values()), [], 0
    tasks = (
        partial(stored, frames, frames.fetch(frames.places[step])) for step in range(len(episode)) for frames in cameras
    )
    for jpeg in _in_threads(tasks, threads):
        jpegs.append(jpeg)
        if (total_bytes := total_bytes + len(jpeg)) > MAX_EPISODE_BYTES:
            raise InputError(
                f"Its images take over {MAX_EPISODE_BYTES // 10**6} MB, which is the limit. "
                "Split it with --marker-topic, or lower --image-size."
            )
    return {camera: jpegs[index :: len(cameras)] for index, camera in enumerate(episode.images)}


def _in_threads(tasks: Iterator[Callable[[], bytes]], threads: int) -> Iterator[bytes]:
    """In order, and only a few ahead, because each task holds a whole frame."""
    if threads == 1:
        yield from (task() for task in tasks)
        return
    with ThreadPoolExecutor(threads) as pool:
        ahead = deque(map(pool.submit, islice(tasks, 2 * threads)))
        while ahead:
            ahead.extend(map(pool.submit, islice(tasks, 1)))
            yield ahead.popleft().result()
