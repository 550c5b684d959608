"""Both building presets on the test scenes: accuracy, the usual faults, and how much the result depends on the file."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from rasterio.enums import Resampling
from rasterio.features import geometry_mask
from rasterio.shutil import copy
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window
from scipy import ndimage

from drf import api
from drf.geometry.assessment import covered_shares
from drf.geometry.ground import areas_m2, ground_jacobians
from drf.geometry.polygons import repair_polygons
from drf.io.vectors import read_shapes

from .common import DATA, KNOWN, NEW, WORK, both, heading, row
from .scoring import score

SHED_M2 = (10, 30)
LARGE_ROOF_M2 = 1000
POOL_M2 = (18, 150)
#: A pool is taken for a roof if polygons cover this share of it.
POOL_TAKEN_SHARE = 0.3
#: A crop leaves out this many rows and columns at the top left. They are prime, so that no grid fits by chance.
CROPPED = (37, 53)
#: Buildings nearer to the crop's edge are not compared.
EDGE_M = 40
_NUMBERS = count()


class Results:
    """One model's layers, each detected once."""

    def __init__(self, **options: Any) -> None:
        self._options = options
        self._layers: dict[Path, Path] = {}

    def layer(self, raster: Path) -> Path:
        if raster not in self._layers:
            self._layers[raster] = WORK / f"result{next(_NUMBERS)}.gpkg"
            api.detect(raster, self._layers[raster], **self._options)
        return self._layers[raster]

    def polygons(self, raster: Path) -> np.ndarray:
        return read_shapes(self.layer(raster)).polygons

    def scores(self, scenes: tuple[str, ...]) -> list[dict[str, float]]:
        return [score(scene, self.layer(_raster(scene))) for scene in scenes]


def _raster(scene: str) -> Path:
    return DATA / "test" / scene / "ortho.tif"


def _coverage(results: Results, scene: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each true building's area, and the share of it that polygons cover."""
    truth = read_shapes(DATA / "test" / scene / "buildings.gpkg")
    polygons = repair_polygons(truth.polygons)
    return areas_m2(polygons, truth.crs), covered_shares(polygons, results.polygons(_raster(scene)))


def sheds(results: Results) -> float:
    areas, shares = _coverage(results, "south-tyrol")
    return float((shares[(areas >= SHED_M2[0]) & (areas <= SHED_M2[1])] >= 0.5).mean())


def large_roofs(results: Results) -> float:
    found = []
    for scene in NEW:
        areas, shares = _coverage(results, scene)
        if (large := areas > LARGE_ROOF_M2).any():
            found.append(np.average(shares[large], weights=areas[large]))
    return float(min(found))


def pools(results: Results) -> float:
    path = DATA / "pairs" / "california-2020.tif"
    with rasterio.open(path) as raster:
        red, green, blue = raster.read((1, 2, 3)).astype(int)
        covered = geometry_mask(results.polygons(path), raster.shape, raster.transform, invert=True)
        pixel_m2 = np.prod(raster.res)
    patches, _ = ndimage.label((blue > 140) & (blue - red > 35) & (green - red > 20))
    sizes = np.bincount(patches.ravel())
    is_pool = (sizes * pixel_m2 >= POOL_M2[0]) & (sizes * pixel_m2 <= POOL_M2[1])
    shares = np.bincount(patches.ravel(), covered.ravel()) / sizes
    return float((shares[is_pool] >= POOL_TAKEN_SHARE).mean())


def _metre(scene: str) -> float:
    """Return a metre in the units of a scene's CRS."""
    info = api.open_raster(_raster(scene)).info
    return 1 / float(ground_jacobians(info.transform[None, :2, 2], info.crs)[0, 0, 0])


def _rewritten(scene: str, name: str, cropped: tuple[int, int], moved: float) -> tuple[Path, shapely.Polygon]:
    """Write a scene without loss, cropped and moved to the north-east. Return its path and its outline."""
    path = WORK / f"{scene}-{name}.tif"
    with rasterio.open(_raster(scene)) as raster:
        window = Window(cropped[1], cropped[0], raster.width - cropped[1], raster.height - cropped[0])
        transform = rasterio.Affine.translation(moved, moved) * raster.window_transform(window)
        shape = (window.width, window.height, raster.count)
        with rasterio.open(path, "w", "GTiff", *shape, raster.crs, transform, "uint8", tiled=True) as out:
            out.write(raster.read(window=window))
            out.write_mask(raster.dataset_mask(window=window))
            return path, shapely.box(*out.bounds)


def _matched_share(polygons: np.ndarray, others: np.ndarray, level: float) -> float:
    first, second = shapely.STRtree(others).query(polygons)
    common = shapely.area(shapely.intersection(polygons[first], others[second]))
    ious = common / (shapely.area(polygons[first]) + shapely.area(others[second]) - common)
    return len(np.unique(first[ious >= level])) / len(polygons)


def same_when_cropped(results: Results, scene: str) -> float:
    path, outline = _rewritten(scene, "cropped", CROPPED, 0)
    whole = results.polygons(_raster(scene))
    inner = whole[shapely.within(whole, outline.buffer(-EDGE_M * _metre(scene)))]
    return _matched_share(inner, results.polygons(path), 0.95)


def same_when_moved(results: Results, scene: str) -> float:
    metre = _metre(scene)
    path, _ = _rewritten(scene, "moved", (0, 0), metre)
    moved_back = shapely.transform(results.polygons(path), lambda points: points - metre)
    return _matched_share(results.polygons(_raster(scene)), moved_back, 0.75)


def agreement_in_degrees(results: Results, scene: str) -> float:
    path = WORK / f"{scene}-degrees.tif"
    with rasterio.open(_raster(scene)) as raster:
        copy(WarpedVRT(raster, crs="EPSG:4326", resampling=Resampling.bilinear, add_alpha=True), path)
    return api.assess(results.layer(path), results.layer(_raster(scene)))["iou"]


def _mean_over_new(measure: Callable[[Results, str], float]) -> Callable[[Results], float]:
    return lambda results: float(np.mean([measure(results, scene) for scene in NEW]))


MEASURES: dict[str, Callable[[Results], object]] = {
    "New regions: IoU / F1": lambda results: both(results.scores(NEW)),
    ", ".join(NEW): lambda results: "; ".join(both([each]) for each in results.scores(NEW)),
    "Sheds found": sheds,
    "Area of large roofs found, in the worst region": large_roofs,
    "Pools taken for roofs": pools,
    "Known regions: IoU / F1": lambda results: both(results.scores(KNOWN)),
    ", ".join(KNOWN): lambda results: "; ".join(both([each]) for each in results.scores(KNOWN)),
    "The same building after cropping": _mean_over_new(same_when_cropped),
    "The same building after moving the georeference": _mean_over_new(same_when_moved),
    "Area agreement with the picture in degrees": _mean_over_new(agreement_in_degrees),
}


def main() -> None:
    for preset in ("footprints", "precise"):
        heading(f"The preset {preset}", ["", "Measured"])
        results = Results(preset=preset)
        for title, measure in MEASURES.items():
            row(title, measure(results))
