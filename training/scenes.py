"""The training scenes: how much each counts, and how their packed arrays are stored."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from drf.imagery.grid import GridRule

DATA = Path(os.environ.get("DRF_DATA", Path(__file__).parents[2] / "shared" / "data"))
WORK = Path(__file__).parents[1] / "build" / "training"
#: The columns of every scene, as shares of its width, that are kept for validation.
VALIDATION = (0.46, 0.54)
#: Two building numbers that are no building: ground whose label is in doubt, and ground without a picture.
DOUBTFUL = 65534
NO_DATA = 65535
GREY = 128

Image.MAX_IMAGE_PIXELS = None


@dataclass(frozen=True)
class Scene:
    folder: str
    #: Of the training crops.
    share: float
    #: In its labels, against the teacher's: 0 for a scene without labels, and 1 for one without buildings.
    trust: float
    #: How far a label may lie from its roof.
    offset_m: float = 0.0
    #: Whether touching buildings are separate polygons.
    party_walls: bool = False

    @property
    def name(self) -> str:
        return Path(self.folder).name

    @property
    def is_taught(self) -> bool:
        """Whether the teacher has labelled it, or corrected its labels."""
        return self.path("corrected", "npz").exists()

    @cached_property
    def extent_m(self) -> np.ndarray:
        """Its width and height on the ground."""
        return np.load(self.path("pixels", "npy"))[:2]

    @cached_property
    def native_m(self) -> float:
        """The side of a pixel of its original picture."""
        return float(np.load(self.path("pixels", "npy"))[2])

    def path(self, part: str, suffix: str) -> Path:
        (WORK / part).mkdir(parents=True, exist_ok=True)
        return WORK / part / f"{self.name}.{suffix}"

    def picture(self, part: str) -> np.ndarray:
        """Return its `pixels`, or the teacher's `cover`."""
        return np.array(Image.open(self.path(part, "avif")))

    def save_picture(self, part: str, values: np.ndarray, quality: int) -> None:
        Image.fromarray(values).save(self.path(part, "avif"), quality=quality, speed=8)

    def numbers(self, part: str) -> np.ndarray:
        """Return a building's number per pixel: of its own `labels`, or of the `corrected` ones."""
        runs = np.load(self.path(part, "npz"))
        return np.repeat(runs["values"], runs["lengths"]).reshape(runs["shape"])

    def save_numbers(self, part: str, numbers: np.ndarray) -> None:
        """Save them as runs, which take half the room of a PNG."""
        flat = numbers.ravel()
        ends = np.append(np.flatnonzero(flat[1:] != flat[:-1]), len(flat) - 1)
        lengths = np.diff(ends, prepend=-1).astype(np.int32)
        np.savez_compressed(self.path(part, "npz"), values=flat[ends], lengths=lengths, shape=numbers.shape)


# The shares favour sharp imagery whose labels follow the roofs. They and the trusts were set by eye, not tuned.
SCENES = (
    Scene("train/inria", 0.24, 0.8, offset_m=1.5),
    Scene("train/pardubice", 0.12, 0.5, offset_m=2.5, party_walls=True),
    Scene("train/boston", 0.1, 0.6, offset_m=2.0),
    Scene("train/molndal", 0.055, 0.55, offset_m=2.5, party_walls=True),
    Scene("train/hot", 0.05, 0.85, offset_m=0.7, party_walls=True),
    Scene("train/accra", 0.045, 0.8, offset_m=0.7),
    Scene("train/spacenet2", 0.04, 0.85, offset_m=0.7),
    Scene("train/cologne", 0.04, 0.8, offset_m=1.0),
    Scene("train/banepa", 0.025, 0.85, party_walls=True),
    Scene("train/chateaugiron", 0.03, 0.4, offset_m=2.5),
    Scene("train/tartu", 0.035, 0.35, offset_m=3.5),
    Scene("train/rio", 0.01, 0.35, offset_m=2.0),
    Scene("train/usgs-negatives", 0.055, 1.0),
    Scene("train/forest-luxembourg", 0.025, 1.0),
    Scene("train/harbour", 0.04, 1.0),
    Scene("train/forest-us", 0.01, 1.0),
    Scene("unlabelled/california", 0.085, 0.0),
    Scene("unlabelled/usgs", 0.08, 0.0),
    Scene("unlabelled/geneva", 0.02, 0.0),
)

DEFAULT_GRID = GridRule(0.3, 0.5, on_ground=True)
#: Finer than the imagery, since a token covers 16 pixels.
ENCODER_GRID = GridRule(0.2, 0.5, zoom=4 / 3, on_ground=True)
