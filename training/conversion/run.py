"""A whole conversion: plans the jobs, runs those that are left, and gathers their parts into one dataset."""

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2

from anchor_align_ros.errors import InputError
from anchor_align_ros.recording.bag_writer import jazzy_types
from anchor_align_ros.robot.profile import Profile
from anchor_align_ros.robot.profile_files import load_profile
from anchor_align_ros.workers import WorkerDied, core_count, run_in_processes
from training.bags.reader import Bag
from training.conversion.from_dataset import check_fits
from training.conversion.instructions import InstructionTable
from training.conversion.jobs import DatasetSlice, Job, run_job
from training.conversion.motions import check_suits_bags
from training.conversion.options import ConvertOptions, EpisodeOptions
from training.conversion.output import Output
from training.conversion.sources import Sources, find_sources
from training.conversion.summary import Summary
from training.conversion.yields import StoredEpisode, Yield
from training.episodes import HELD_OUT_SPLITS, EpisodeSource
from training.files import writing
from training.readers.opening import open_dataset
from training.rlds.layout import Supplement
from training.rlds.records import Place, find_records
from training.rlds.writer import write_dataset

_EPISODES_PER_JOB = 16


class Conversion:
    def __init__(self, paths: Sequence[Path], options: ConvertOptions, episode_options: EpisodeOptions):
        self.summary = Summary()
        self._options, self._episode_options = options, episode_options
        if episode_options.instruction and os.path.isfile(episode_options.instruction):
            raise InputError("--instruction names a file. A table goes to --instructions.")
        self._table = InstructionTable(options.instructions) if options.instructions else None
        self._given = load_profile(options.profile) if options.profile else None
        self._sources: Sources = find_sources(paths)
        self._failures = {self._sources.name_of(path): cause for path, cause in self._sources.problems.items()}
        self._datasets: dict[Path, EpisodeSource] = {}
        for path in self._sources.datasets:
            try:
                self._datasets[path] = open_dataset(path)
            except InputError as error:
                self._failures[self._sources.name_of(path)] = str(error)
        self._profile = self._choose_profile()
        self._name = options.name or _name_after(self._profile)
        self._output = Output(options.out.expanduser().absolute(), self._name, options.overwrite)

    def run(self, show_progress: Callable[[int, int], None] = lambda done, total: None) -> None:
        if self._output.folder.resolve() in map(Path.resolve, self._datasets):
            raise InputError(f"{self._output.folder} is among the sources. Choose another --name.")
        with self._output:
            jobs = self._plan()
            results = self._run_jobs(jobs, show_progress)
            jobs, results, action_source = self._with_one_action_source(jobs, results, show_progress)
            self._write(self._gather(jobs, results), action_source)

    def _gather(self, jobs: list[Job], results: list[Yield]) -> list[tuple[StoredEpisode, Place]]:
        episodes: list[tuple[StoredEpisode, Place]] = []
        for name, cause in self._failures.items():
            self.summary.add(name, Yield(failures=[cause]))
        for job, result in zip(jobs, results, strict=True):
            self.summary.add(job.name, result)
            if result.episodes:
                episodes += zip(result.episodes, find_records(job.records_path), strict=True)
        if not episodes:
            raise InputError("No episode could be converted, so nothing was written.")
        self.summary.note_copies()
        if not self._episode_options.no_grasp:
            self.summary.check_grippers(self._profile)
        return episodes

    def _write(self, episodes: list[tuple[StoredEpisode, Place]], action_source: str) -> None:
        options, output, val_share = self._episode_options, self._output, self._options.val_share
        action = self._profile.action.model_copy(update={"source": action_source})
        profile = self._profile.model_copy(update={"action": action, "image_size_px": options.image_size})
        settings = options.model_dump(mode="json", exclude={"msg_dir"}) | {"val_share": val_share}
        account, splits = {"settings": settings, **self.summary.findings()}, _split(episodes, val_share)
        with writing(output.folder):
            output.staging.mkdir()
            write_dataset(
                output.staging, self._name, splits, Supplement(format_version=1, profile=profile, conversion=account)
            )
            output.publish()
        self.summary.splits = {split: len(places) for split, places in splits.items()}
        self.summary.folder, self.summary.profile = output.folder, profile

    def _choose_profile(self) -> Profile:
        options = self._episode_options
        own = [dataset.profile for dataset in self._datasets.values() if dataset.profile]
        if (profile := self._given or next(iter(own), None)) is None:
            if not self._sources.bags and not self._datasets:
                raise InputError(" ".join(self._failures.values()))
            raise InputError("Give --profile, to say what the numbers mean. `anchor-align inspect BAG` drafts one.")
        if self._sources.bags:
            check_suits_bags(profile, options.no_grasp)
        if not self._sources.datasets and (options.degrees or options.gripper_range or options.cameras):
            raise InputError("--degrees, --gripper-range and --cameras are for datasets. For bags, edit the profile.")
        if unknown := set(options.cameras or ()) - set(profile.camera_names):
            raise InputError(
                f"--cameras names {', '.join(unknown)}. The profile's are {', '.join(profile.camera_names)}."
            )
        return profile

    def _plan(self) -> list[Job]:
        def jobs_of(parts: Sequence[Bag | DatasetSlice], *paths: Path) -> list[Job]:
            instructions = self._table.instructions_for(*paths) if self._table else {}
            settings = self._profile, self._episode_options, instructions, self._output.work
            return [Job(self._sources.name_of(paths[0]), part, *settings) for part in parts]

        jobs = [job for bag in self._sources.bags for job in jobs_of([bag], bag.path, *bag.files)]
        for path, dataset in self._datasets.items():
            try:
                check_fits(dataset, self._profile, self._episode_options)
            except InputError as error:
                self._failures[self._sources.name_of(path)] = str(error)
                continue
            changed_ns = max(each.lstat().st_mtime_ns for each in (path, *path.rglob("*")))
            indices, size = range(len(dataset)), _EPISODES_PER_JOB
            slices = [indices[first : first + size] for first in range(0, len(dataset) or 1, size)]
            jobs += jobs_of([DatasetSlice(path, each, changed_ns) for each in slices], path)
        self.summary.warnings += self._table.warnings() if self._table else []
        return jobs

    def _run_jobs(self, jobs: list[Job], show_progress: Callable[[int, int], None]) -> list[Yield]:
        results = {job.records_path: kept for job in jobs if (kept := job.finished())}
        left = sorted((job for job in jobs if job.records_path not in results), key=Job.source_bytes, reverse=True)
        self.summary.resumed += len(results)
        workers = self._options.workers or core_count()
        cv2.setNumThreads(1)  # before forking: a worker would wait for ever for threads that it did not inherit
        jazzy_types()  # once, and not in every worker
        show_progress(len(results), len(jobs))
        # The last round may have fewer jobs than workers, and threads then fill the idle cores.
        last = len(left) % workers
        threads = [1] * (len(left) - last) + [workers // (last or 1)] * last
        for (job, _), result in run_in_processes(_run_with_threads, zip(left, threads, strict=True), workers):
            results[job.records_path] = Yield(failures=[str(result)]) if isinstance(result, WorkerDied) else result
            show_progress(len(results), len(jobs))
        return [results[job.records_path] for job in jobs]

    def _with_one_action_source(
        self, jobs: list[Job], results: list[Yield], show_progress: Callable[[int, int], None]
    ) -> tuple[list[Job], list[Yield], str]:
        """A policy accumulates its deltas in one way only, so bags give up their commands if others have none."""
        sources = {
            job.name: self._action_source(job, result)
            for job, result in zip(jobs, results, strict=True)
            if result.episodes
        }
        if len(set(sources.values())) < 2:
            return jobs, results, next(iter(sources.values()), "measured")
        measured = [name for name, source in sources.items() if source == "measured"]
        datasets = [job.name for job in jobs if isinstance(job.source, DatasetSlice)]
        if commanded := [name for name in datasets if sources.get(name) == "commanded"]:
            raise InputError(
                f"The actions of {measured[0]} are measured, and those of {commanded[0]} commanded. Convert them apart."
            )
        self.summary.warnings.append(
            f"{len(measured)} of {len(sources)} sources have no commands, such as {measured[0]}, so all actions are "
            "measured motion. --actions commanded leaves those bags out."
        )
        again = [index for index, result in enumerate(results) if result.has_commands]
        jobs = [job.with_measured_actions() if index in again else job for index, job in enumerate(jobs)]
        redone = dict(zip(again, self._run_jobs([jobs[index] for index in again], show_progress), strict=True))
        return jobs, [redone.get(index, result) for index, result in enumerate(results)], "measured"

    def _action_source(self, job: Job, result: Yield) -> str:
        if isinstance(job.source, Bag):
            return "commanded" if result.has_commands else "measured"
        if own := self._datasets[job.source.path].profile:
            return own.action.source
        return "measured" if job.options.actions == "measured" else "commanded"


def _name_after(profile: Profile) -> str:
    return re.sub(r"[^a-z0-9]+", "_", profile.name.lower()).lstrip("0123456789_").rstrip("_") or "demos"


def _run_with_threads(job_and_threads: tuple[Job, int]) -> Yield:
    return run_job(*job_and_threads)


def _split(episodes: list[tuple[StoredEpisode, Place]], val_share: float) -> dict[str, list[Place]]:
    """By whole demonstrations, chosen by their content. A source's own validation episodes stand in for ours."""
    demos = sorted({episode.demo for episode, _ in episodes}, key=lambda demo: hashlib.sha256(demo.encode()).digest())
    held_out = set(demos[: min(int(val_share * len(demos) + 0.5), len(demos) - 1)])
    is_own = [episode.split in HELD_OUT_SPLITS for episode, _ in episodes]
    has_own = val_share and 0 < sum(is_own) < len(is_own)
    splits: dict[str, list[Place]] = {"train": [], "val": []}
    for (episode, place), is_val in zip(episodes, is_own, strict=True):
        splits["val" if (is_val if has_own else episode.demo in held_out) else "train"].append(place)
    return {name: places for name, places in splits.items() if places}
