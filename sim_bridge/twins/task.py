"""The tabletop task, and the facts about each twin that its kinematics do not give. It needs no MuJoCo."""

from dataclasses import dataclass

import numpy as np

BLOCK_COLOURS = ("red", "green", "blue")
BLOCK_SIDE_M = 0.04
PLATE_RADIUS_M, PLATE_HEIGHT_M = 0.065, 0.006
# The true positions and turns that the scripted expert reads.
SCENE_CHANNELS = tuple(f"{thing}_{part}" for thing in (*BLOCK_COLOURS, "plate") for part in ("x", "y", "z", "yaw"))
_SPACING_M = 0.105  # an open hand fits between any two things
_PLATE_SPACING_M = 0.125

Region = tuple[tuple[float, float], tuple[float, float]]  # the low and the high corner, in the table's frame


@dataclass(frozen=True)
class Build:
    """The YAM's gains and masses are the vendor's. The rest is our estimate, and no arm was measured."""

    link_masses_kg: tuple[float, ...]  # from the base to the flange
    link_radius_m: float
    rgba: tuple[float, ...]
    stiffnesses: tuple[float, ...]
    dampings: tuple[float, ...]
    max_torque_n_m: float
    armature_kg_m2: float
    gravity_compensation: float
    stroke_m: float
    wrist_camera_x_m: float
    primary_view_m: tuple[tuple[float, float, float], tuple[float, float, float]]  # from where, and at what
    things_region_m: Region
    plate_region_m: Region


BUILDS = {
    "xarm7": Build(
        link_masses_kg=(0.9, 2.4, 1.9, 1.6, 1.7, 1.3, 1.3, 0.5),
        link_radius_m=0.04,
        rgba=(0.92, 0.92, 0.92, 1),
        stiffnesses=(8000, 8000, 5000, 5000, 2000, 2000, 2000),
        dampings=(250, 250, 150, 150, 60, 60, 60),
        max_torque_n_m=80,
        armature_kg_m2=0.3,
        gravity_compensation=1,
        stroke_m=0.085,
        wrist_camera_x_m=0.07,
        primary_view_m=((0.85, 0, 0.5), (0.42, 0, 0.06)),
        things_region_m=((0.3, -0.2), (0.54, 0.2)),
        plate_region_m=((0.35, -0.15), (0.5, 0.15)),
    ),
    "yam": Build(
        link_masses_kg=(0.87, 0.1, 1.47, 0.98, 0.46, 0.4, 0.43),
        link_radius_m=0.027,
        rgba=(0.3, 0.32, 0.36, 1),
        stiffnesses=(80, 80, 80, 10, 10, 10),
        dampings=(5, 5, 5, 1.5, 1.5, 1.5),
        max_torque_n_m=25,
        armature_kg_m2=0.03,
        gravity_compensation=0.85,  # so it holds 10 to 27 mrad off target, as real ones are reported to
        stroke_m=0.095,
        wrist_camera_x_m=-0.06,
        primary_view_m=((0.95, 0, 0.68), (0.25, 0, 0.03)),
        things_region_m=((0.2, -0.34), (0.35, 0.34)),
        plate_region_m=((0.24, -0.02), (0.28, 0.02)),
    ),
}


@dataclass(frozen=True)
class Layout:
    places: dict[str, np.ndarray]  # x, y and yaw, of the plate, the mug and each block
    colour: str

    @property
    def instruction(self) -> str:
        return f"put the {self.colour} block on the plate"

    @classmethod
    def draw(cls, build: Build, seed: int) -> "Layout":
        random, names = np.random.default_rng(seed), (*BLOCK_COLOURS, "mug")
        while True:
            plate, things = random.uniform(*build.plate_region_m), random.uniform(*build.things_region_m, (4, 2))
            gaps_m = np.linalg.norm(things[:, None] - things, axis=-1)[np.triu_indices(len(names), 1)]
            if gaps_m.min() > _SPACING_M and np.linalg.norm(things - plate, axis=-1).min() > _PLATE_SPACING_M:
                break
        yaws = random.uniform(-0.6, 0.6, len(names))
        places = dict(zip(names, np.column_stack([things, yaws]), strict=True)) | {"plate": np.append(plate, 0)}
        return cls(places, BLOCK_COLOURS[random.integers(len(BLOCK_COLOURS))])


def is_on_plate(block_m: np.ndarray, plate_m: np.ndarray) -> bool:
    is_over = np.linalg.norm(block_m[:2] - plate_m[:2]) < PLATE_RADIUS_M - BLOCK_SIDE_M / 2
    return bool(is_over and abs(block_m[2] - plate_m[2] - PLATE_HEIGHT_M - BLOCK_SIDE_M / 2) < 0.003)


def named_colour(instruction: str) -> str | None:
    words = "".join(letter if letter.isalpha() else " " for letter in instruction.lower()).split()
    return next((word for word in words if word in BLOCK_COLOURS), None)
