"""What the user's paths hold."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from anchor_align_ros.errors import InputError
from training.bags.grouping import group_bags
from training.bags.reader import SUFFIXES, Bag
from training.files import printable
from training.readers.opening import is_dataset, walk


@dataclass(frozen=True)
class Sources:
    bags: list[Bag]
    datasets: list[Path]
    problems: dict[Path, str]  # what should have been a source, and is not
    root: Path

    def name_of(self, path: Path) -> str:
        """Unique among them, and silent about the folders above."""
        return printable(os.path.relpath(path, self.root))


def find_sources(paths: Sequence[Path]) -> Sources:
    """Datasets in a tree of bags are left alone: they are what earlier conversions made."""
    paths = [Path(os.path.abspath(path.expanduser())) for path in paths]
    paths = [path.parent if path.name == "metadata.yaml" and path.exists() else path for path in paths]
    seen: set[str] = set()
    files: list[Path] = []
    datasets: list[Path] = []
    problems = {}
    for path in paths:
        is_new, found = os.path.realpath(path) not in seen, list(walk(path, seen))
        has_bags = any(each.name.lower().endswith(SUFFIXES) for each in found)
        own_datasets = [] if has_bags else [each for each in found if is_dataset(each)]
        if is_new and not (has_bags or own_datasets or any(each.is_relative_to(path) for each in (*files, *datasets))):
            problems[path] = f"It holds no dataset, and no bag ({', '.join(SUFFIXES)})."
        files, datasets = files + found, datasets + own_datasets
    bags = group_bags(files)
    used = {file.parent for bag in bags for file in bag.files}
    for path in files:
        if path.name == "metadata.yaml" and path.parent not in used and b"rosbag2" in path.read_bytes()[:4096]:
            problems[path.parent] = "It has a bag's metadata.yaml, but none of its files."
        elif path.is_dir() and not is_dataset(path):
            problems[path] = "It cannot be read. Check its permissions."
    if not bags and not datasets:
        raise InputError(" ".join(f"{printable(path)}: {problem}" for path, problem in problems.items()))
    return Sources(bags, datasets, problems, Path(os.path.commonpath([path.parent for path in paths])))
