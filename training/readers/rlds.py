"""RLDS from any writer."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from anchor_align_ros.errors import InputError, validating
from anchor_align_ros.observation.pixels import decode_stored
from anchor_align_ros.robot.profile import Profile
from anchor_align_ros.robot.profile_files import load_profile
from training.episodes import Episode, EpisodeSource, Frames, camera_name, image_key
from training.files import natural_order, parsing, read_at
from training.readers.libero import with_our_gripper
from training.rlds import layout
from training.rlds.example import Example
from training.rlds.features import STEPS, flat_features
from training.rlds.records import Place, find_records, read_record

_STATE_KEYS = (layout.STATE, layout.OBSERVATION + "proprio")
_INSTRUCTION_KEYS = (layout.INSTRUCTION, layout.OBSERVATION + "natural_language_instruction")
_KIND = "an RLDS dataset's"


def _read_image(place: Place) -> bytes:
    return read_at(*place)


class RldsDataset(EpisodeSource):
    """Episodes come split by split, in the order of their shards. Each is checked against its checksum."""

    def __init__(self, folder: Path):
        self.folder = folder
        with parsing(path := folder / layout.FEATURES_FILE, _KIND):
            self.features = dict(flat_features(json.loads(path.read_bytes())))
        self._index: list[tuple[str, Path, int]] = []  # each episode's split, shard and place in it
        self._lengths: dict[Path, int] = {}
        self._places: dict[Path, list[Place]] = {}
        with parsing(path := folder / layout.INFO_FILE, _KIND):
            self._read_info(json.loads(path.read_bytes()))
        self.supplement = self._read_supplement()
        self._is_public_libero = self.supplement is None and self._looks_like_libero()
        self.profile: Profile | None = self.supplement.profile if self.supplement else None
        if self._is_public_libero:
            self.profile = load_profile("libero")

    @staticmethod
    def is_at(path: Path) -> bool:
        return (path / layout.INFO_FILE).is_file()

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, index: int) -> Episode:
        place = self._place(index)
        with parsing(place.path, _KIND):
            return self._episode(Example(read_record(place)), place, range(len(self))[index])

    def values(self, index: int) -> dict[str, np.ndarray]:
        """Every feature as it is stored, by slash-joined key, with images decoded."""
        place = self._place(index)
        with parsing(place.path, _KIND):
            example = Example(read_record(place))
            rows = {key: feature.read(example, key) for key, feature in self.features.items()}
        return {key: value if key.startswith(f"{STEPS}/") else value[0] for key, value in rows.items()}

    def _read_info(self, info: dict) -> None:
        self.name = info["name"]
        if info.get("fileFormat", "tfrecord") != "tfrecord":
            raise InputError(f"{self.folder} is stored as {info['fileFormat']}. Have TFDS write it as tfrecord.")
        for split in info["splits"]:
            template, lengths = split.get("filepathTemplate", layout.SHARD_TEMPLATE), split["shardLengths"]
            for number, length in enumerate(map(int, lengths)):
                shard = self.folder / layout.shard_name(template, self.name, split["name"], number, len(lengths))
                if not shard.is_file() or shard.stat().st_size < length:
                    raise InputError(f"{shard} is missing or empty. Copy or download the whole dataset again.")
                self._lengths[shard] = length
                self._index += [(split["name"], shard, position) for position in range(length)]

    def _read_supplement(self) -> layout.Supplement | None:
        if not (path := self.folder / layout.SUPPLEMENT_FILE).is_file():
            return None
        with parsing(path, _KIND), validating(str(path)):
            fields = json.loads(path.read_bytes())
            if fields["format_version"] != 1:
                raise InputError(f"{path} has format version {fields['format_version']}. Update anchor_align_ros.")
            return layout.Supplement.model_validate(fields)

    def _looks_like_libero(self) -> bool:
        shapes = [self.features[key].shape for key in (layout.STATE, layout.ACTION) if key in self.features]
        return "libero" in self.name and shapes == [(8,), (7,)]

    def _place(self, index: int) -> Place:
        _, shard, position = self._index[index]
        if shard not in self._places:
            if len(places := find_records(shard)) != self._lengths[shard]:
                raise InputError(
                    f"{shard} holds {len(places)} episodes, and {layout.INFO_FILE} says {self._lengths[shard]}. "
                    "Copy or download the whole dataset again."
                )
            self._places[shard] = places
        return self._places[shard][position]

    def _episode(self, example: Example, place: Place, index: int) -> Episode:
        def first_of(keys: Iterable[str]) -> np.ndarray | None:
            return next((self.features[key].read(example, key) for key in keys if key in self.features), None)

        if (actions := first_of([layout.ACTION])) is None:
            raise InputError(
                f"{self.folder} has no single vector at {layout.ACTION}. Its keys: {', '.join(self.features)}."
            )
        images = {}
        for key in sorted(self.features, key=natural_order):
            if key.startswith(layout.OBSERVATION) and self.features[key].kind == "image":
                places = [Place(place.path, place.offset + start, end - start) for start, end in example.spans(key)]
                images[self._camera(key.removeprefix(layout.OBSERVATION))] = Frames(places, _read_image, decode_stored)
        states, texts, ends = first_of(_STATE_KEYS), first_of(_INSTRUCTION_KEYS), first_of([layout.IS_TERMINAL])
        source, number = first_of([layout.SOURCE]), first_of([layout.INDEX_IN_SOURCE])
        episode = Episode(
            instruction=next(filter(None, () if texts is None else texts), b"").decode(errors="replace"),
            states=np.empty((len(actions), 0), np.float32) if states is None else states,
            actions=with_our_gripper(actions) if self._is_public_libero else actions,
            images=images,
            source=self.name if source is None else source[0].decode(errors="replace"),
            index_in_source=index if number is None else int(number[0]),
            stamps_ns=first_of([layout.STAMP]),
            is_complete=self.supplement is None or ends is None or bool(ends[-1]),
            split=self._index[index][0],
        )
        if {len(episode.states), *map(len, images.values())} != {len(episode)}:
            raise ValueError("an episode's features differ in length")
        return episode

    def _camera(self, key: str) -> str:
        ours = {image_key(camera): camera for camera in self.profile.camera_names} if self.profile else {}
        return ours.get(key) or camera_name(key)
