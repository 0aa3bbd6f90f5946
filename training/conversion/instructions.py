"""A table of instructions, as a spreadsheet or an editor saves it."""

import csv
import io
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from anchor_align_ros.errors import InputError
from anchor_align_ros.instructions import clean_instruction
from training.bags.reader import SUFFIXES

_COLUMNS = ("bag", "instruction", "episode")


@dataclass(frozen=True)
class _Row:
    line: int
    bag: tuple[str, ...]
    episode: int | None
    instruction: str


def _comparable(path: str) -> tuple[str, ...]:
    """Whatever the system that wrote it, and with or without a bag's suffix."""
    path = unicodedata.normalize("NFC", path).casefold().replace("\\", "/")
    suffix = next((suffix for suffix in SUFFIXES if path.endswith(suffix)), "")
    return PurePosixPath(path.removesuffix(suffix)).parts


class InstructionTable:
    def __init__(self, path: Path):
        self._path = path
        self._rows: dict[tuple[tuple[str, ...], int | None], _Row] = {}
        self._used: set[int] = set()
        self._named: Counter[_Row] = Counter()  # how many bags each row names outright
        try:
            self._read(path.expanduser().read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(
                f"The table {path} cannot be read: {error.strerror}. Plain text goes to --instruction."
            ) from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
        except csv.Error as error:
            raise InputError(f"{path} is not a CSV table: {error}.") from None

    def instructions_for(self, *paths: Path) -> dict[int | None, str]:
        """By episode, with None for the rest. A row may name a folder of bags, and the closest row counts."""
        ranked = []
        for parts in {_comparable(str(path.absolute())) for path in paths}:
            for row in self._rows.values():
                ends = [end for end in range(len(parts) + 1) if parts[:end][-len(row.bag) :] == row.bag]
                ranked += [((end, len(row.bag)), row) for end in ends]
        self._used |= {row.line for _, row in ranked}
        self._named.update({row for (end, _), row in ranked if end >= len(_comparable(str(paths[0].absolute())))})
        return {row.episode: row.instruction for _, row in sorted(ranked, key=lambda pair: pair[0])}

    def warnings(self) -> list[str]:
        doubts = {row: "none of the bags" for row in self._rows.values() if row.line not in self._used}
        doubts |= {row: f"the name of {count} bags" for row, count in self._named.items() if count > 1}
        return [
            f"Line {row.line} of {self._path.name} names {'/'.join(row.bag)}, which is {doubt}."
            for row, doubt in doubts.items()
        ]

    def _read(self, text: str) -> None:
        header_line = next((line for line in text.lower().splitlines() if "bag" in line and "instruction" in line), "")
        delimiter = max(",;\t", key=header_line.count)
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        rows = ([cell.strip() for cell in row] for row in reader if "".join(row).strip())
        headers = ([cell.lower() for cell in row] for row in rows)  # a title may come first
        if not (header := next((row for row in headers if row.count("bag") == row.count("instruction") == 1), None)):
            raise InputError(f"{self._path} has no header. A row must name the columns bag and instruction, once each.")
        while not header[-1]:
            header.pop()
        for row in rows:
            if any(row[len(header) :]):
                raise self._error(
                    reader.line_num, f"has more cells than columns. Put quotes around text with {delimiter!r}"
                )
            cells = dict(zip(header, row, strict=False))
            self._add(reader.line_num, *(cells.get(name, "") for name in _COLUMNS))

    def _add(self, line: int, bag: str, instruction: str, episode: str) -> None:
        if not _comparable(bag):
            raise self._error(line, "names no bag")
        episode = episode.removesuffix(".0")  # pandas writes a column with blanks as floats
        if episode and not episode.isdecimal():
            raise self._error(line, f"has the episode {episode!r}. Count them from 0")
        try:
            row = _Row(line, _comparable(bag), int(episode) if episode else None, clean_instruction(instruction))
        except InputError as error:
            raise InputError(f"Line {line} of {self._path}: {error}") from None
        if (first := self._rows.setdefault((row.bag, row.episode), row)).instruction != row.instruction:
            raise self._error(line, f"gives {bag} another instruction than line {first.line}")

    def _error(self, line: int, cause: str) -> InputError:
        return InputError(f"Line {line} of {self._path} {cause}.")
