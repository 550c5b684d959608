"""The training scenes: how much each counts, and their pixels and labels cached as arrays."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from rasterio.enums import Resampling
from rasterio.features import rasterize

DATA = Path(os.environ.get("DRF_DATA", Path(__file__).parents[2] / "shared" / "data"))
WORK = Path(__file__).parents[1] / "build" / "training"
#: The columns of every scene, as shares of its width, that are kept for validation.
VALIDATION = (0.46, 0.54)
NO_DATA = 65535


@dataclass(frozen=True)
class Scene:
    folder: str
    share: float  # of the training crops
    trust: float  # in its labels, against the teacher's
    party_walls: bool  # whether touching buildings are separate polygons
    finest: float = 0.3  # in metres: finer imagery is averaged down to this in the cache

    @property
    def name(self) -> str:
        return Path(self.folder).name

    def cached(self, part: str) -> Path:
        return WORK / f"{self.name}-{self.finest}-{part}.npy"


SCENES = (
    Scene("train/inria", 0.24, 0.7, False),
    Scene("train/boston", 0.17, 0.6, False),
    Scene("train/pardubice", 0.15, 0.5, True),
    Scene("train/hot", 0.05, 0.8, True),
    Scene("train/banepa", 0.03, 0.8, True),
    Scene("train/accra", 0.05, 0.7, False),
    Scene("train/rio", 0.02, 0.4, False),
    Scene("train/spacenet2", 0.035, 0.7, False),
    Scene("train/chateaugiron", 0.045, 0.4, False),
    Scene("train/dubai", 0.015, 0.3, False),
    Scene("train/tartu", 0.025, 0.2, False),
    Scene("train/forest-us", 0.01, 1.0, False),
    Scene("train/forest-luxembourg", 0.02, 1.0, False),
    Scene("train/harbour", 0.015, 1.0, False),
    Scene("unlabelled/california", 0.12, 0.0, False),
)


def cache(scene: Scene) -> None:
    """Save the pixels, the building numbers and the pixel size of the cache and of the scene.

    Fine imagery stays finer than the working grid, so that rotated crops are as sharp as real input.
    """
    with rasterio.open(DATA / scene.folder / "ortho.tif") as raster:
        mercator = raster.crs.to_epsg() == 3857
        native = raster.res[0] / (math.cosh(raster.bounds.top / 6378137) if mercator else 1)
        size = min(max(native, scene.finest), 0.5)
        shape = (round(raster.height * native / size), round(raster.width * native / size))
        kernel = Resampling.average if size > native else Resampling.bilinear
        pixels = raster.read((1, 2, 3), out_shape=(3, *shape), resampling=kernel)
        valid = raster.read_masks(1, out_shape=shape) > 0
        transform = raster.transform * raster.transform.scale(raster.width / shape[1], raster.height / shape[0])
    numbers = np.zeros(shape, np.uint16)
    if scene.trust:
        polygons = shapely.from_wkb(pyogrio.raw.read(DATA / scene.folder / "buildings.gpkg")[2])
        if not scene.party_walls:  # some scenes are labelled in parts of buildings, whose borders are no outlines
            polygons = shapely.get_parts(shapely.union_all(shapely.make_valid(polygons)))
        if len(polygons):
            shapes = zip(polygons, range(1, len(polygons) + 1), strict=True)
            rasterize(shapes, out=numbers, transform=transform)
    numbers[~valid] = NO_DATA
    WORK.mkdir(parents=True, exist_ok=True)
    np.save(scene.cached("pixels"), np.ascontiguousarray(pixels.transpose(1, 2, 0)))
    np.save(scene.cached("numbers"), numbers)
    np.save(scene.cached("native"), native)
    np.save(scene.cached("size"), size)


if __name__ == "__main__":
    for each in SCENES:
        cache(each)
