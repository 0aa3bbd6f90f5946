"""A dataset's place on the disk, which is either whole or absent."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Self

from anchor_align_ros.durable import lock_or_refuse, sync
from anchor_align_ros.errors import InputError
from training.files import writing
from training.rlds import layout


class Output:
    """Work goes on in a hidden folder beside the dataset, which a rerun takes up."""

    def __init__(self, out: Path, name: str, overwrite: bool):
        self.folder, self.work = out / name / layout.VERSION, out / f".{name}.unfinished"
        self.staging, self._replaced = self.work / "staging", self.work / "replaced"
        self._overwrite = overwrite

    def __enter__(self) -> Self:
        self._check_free()
        with writing(self.work.parent):
            self.work.mkdir(parents=True, exist_ok=True)
            self._lock = (self.work / "lock").open("w")
        lock_or_refuse(
            self._lock, f"Another conversion is writing {self.folder}. Wait for it, or choose another --name."
        )
        self._put_back()
        self._check_free()
        self._sweep()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._put_back()
            self._sweep()
            if not any(self.work.glob("*.json")):  # nothing to resume from
                shutil.rmtree(self.work)
        self._lock.close()

    def publish(self) -> None:
        """Moves the staged dataset into its place."""
        self._check_free()
        self.folder.parent.mkdir(exist_ok=True)
        if self.folder.exists():
            self.folder.rename(self._replaced)
        self.staging.rename(self.folder)
        sync(self.folder.parent)
        shutil.rmtree(self.work)

    def _check_free(self) -> None:
        if not self.folder.exists() or (self.folder.is_dir() and not any(self.folder.iterdir())):
            return
        if not (self.folder / layout.INFO_FILE).exists():
            raise InputError(
                f"{self.folder} exists and is not a dataset, so it is never replaced. Choose another --name."
            )
        if not self._overwrite:
            raise InputError(f"{self.folder} exists. Choose another --name, or add --overwrite to replace it.")

    def _put_back(self) -> None:
        """A run that ended between its two renames left the old dataset here."""
        if self._replaced.exists() and not self.folder.exists():
            self._replaced.rename(self.folder)

    def _sweep(self) -> None:
        for folder in (self.staging, self._replaced, *self.work.glob("unpacked_*")):
            shutil.rmtree(folder, ignore_errors=True)
        for file in self.work.glob("*.tmp"):
            file.unlink()
