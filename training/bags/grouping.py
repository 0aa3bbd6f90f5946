"""Decides which files make one bag."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import yaml

from anchor_align_ros.errors import InputError
from training.bags.reader import SUFFIXES, Bag, BagReader
from training.files import natural_order

_NUMBERED = re.compile(r"_([0-9]+)(\.[a-z3.]+)$")
_DATE = re.compile(r"\d{4}(-\d\d){5}")  # ROS 1 gives each file of a split bag its own
_MAX_PAUSE_NS = 10**9  # between a split bag's files


def group_bags(paths: Iterable[Path]) -> list[Bag]:
    """Paths that are no bag files are ignored."""
    files = {path for path in paths if path.name.lower().endswith(SUFFIXES)}
    # Playing a compressed bag leaves its unpacked files beside it.
    files -= {file.with_name(f"{file.name}.zstd") for file in files}
    ordered = sorted(files, key=lambda file: (natural_order(file.parent), natural_order(file.name)))
    return [
        bag for folder, group in groupby(ordered, lambda file: file.parent) for bag in _bags_in(folder, list(group))
    ]


def _bags_in(folder: Path, files: list[Path]) -> list[Bag]:
    """Only the list of files and the count are taken from metadata.yaml, whose other fields are often wrong."""
    names, count = _read_metadata(folder / "metadata.yaml")
    bags, listed = [], [file for file in files if file.name.removesuffix(".zstd") in names]
    if listed:
        missing = [name for name in names if not {folder / name, folder / f"{name}.zstd"} & set(listed)]
        bags.append(Bag(folder, tuple(listed), tuple(missing), count))
    runs: list[list[Path]] = []
    span_ns = lru_cache(maxsize=2)(_span_ns)
    for file in (file for file in files if file not in listed):
        # To learn a packed file's times it must be unpacked, so there a recorder's naming is trusted.
        is_trusted = file.suffix == ".zstd" and _is_named_after_folder(file)
        if runs and _is_next(last := runs[-1][-1], file) and (is_trusted or _follow(span_ns(last), span_ns(file))):
            runs[-1].append(file)
        else:
            runs.append([file])
    has_own_folder = len(runs) == 1 and not bags and _is_named_after_folder(runs[0][0])
    return bags + [Bag(folder if has_own_folder else run[0], tuple(run)) for run in runs]


def _is_named_after_folder(file: Path) -> bool:
    return _NUMBERED.sub("", file.name).split(".")[0] == file.parent.resolve().name


def _read_metadata(path: Path) -> tuple[list[str], int | None]:
    with suppress(OSError, yaml.YAMLError, KeyError, TypeError, ValueError):
        fields = yaml.safe_load(path.read_bytes())["rosbag2_bagfile_information"]
        names = [Path(name).name.removesuffix(".zstd") for name in fields["relative_file_paths"]]
        return list(dict.fromkeys(names)), int(fields["message_count"])
    return [], None


def _is_next(before: Path, after: Path) -> bool:
    first, second = (_NUMBERED.search(_DATE.sub("", file.name)) for file in (before, after))
    if not (first and second):
        return False
    return first.string[: first.start()] == second.string[: second.start()] and int(first[1]) + 1 == int(second[1])


def _follow(before: tuple[int, int] | None, after: tuple[int, int] | None) -> bool:
    """demo_1 and demo_2 may be two demonstrations or the halves of one, and only their times tell."""
    return bool(before and after and before[0] < after[0] and abs(after[0] - before[1]) < _MAX_PAUSE_NS)


def _span_ns(file: Path) -> tuple[int, int] | None:
    with suppress(InputError), BagReader(Bag(file, (file,))) as reader:
        return reader.span_ns()
    return None
