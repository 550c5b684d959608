"""Scores on a test scene. They share no code with the product, so that its faults cannot hide in them."""

from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from rasterio.features import geometry_mask

from training.scenes import DATA

#: Smaller buildings are neither missed nor false. The area is in the scene's CRS.
SMALLEST_AREA = 20
MATCH_IOU = 0.5


def _polygons(path: Path) -> np.ndarray:
    return shapely.from_wkb(pyogrio.raw.read(path)[2])


def _building_f1(found: np.ndarray, true: np.ndarray) -> float:
    pairs = shapely.STRtree(true).query(found)
    first = shapely.make_valid(found[pairs[0]])
    second = shapely.make_valid(true[pairs[1]])
    ious = shapely.area(shapely.intersection(first, second)) / shapely.area(shapely.union(first, second))
    matched_found, matched_true = pairs[:, ious > MATCH_IOU]
    is_hit = np.isin(np.arange(len(true)), matched_true)[shapely.area(true) >= SMALLEST_AREA]
    is_false = ~np.isin(np.arange(len(found)), matched_found)[shapely.area(found) >= SMALLEST_AREA]
    errors = (~is_hit).sum() + is_false.sum()
    return float(2 * is_hit.sum() / max(1, 2 * is_hit.sum() + errors))


def score(scene: str, layer: Path, skip_left: float = 0.0) -> dict[str, float]:
    """Return a layer's `iou`, `object_f1` and median `vertices`, without that share of the scene's width."""
    folder = DATA / "test" / scene
    with rasterio.open(folder / "ortho.tif") as raster:
        scored = raster.dataset_mask() > 0
        transform = raster.transform
    first_column = int(skip_left * scored.shape[1])
    scored[:, :first_column] = False
    west, _ = transform * (first_column, 0)
    layers = [_polygons(layer), _polygons(folder / "buildings.gpkg")]
    found, true = (geometry_mask(each, scored.shape, transform, invert=True)[scored] for each in layers)
    rings = shapely.get_exterior_ring(shapely.get_parts(layers[0]))
    return {
        "iou": float((found & true).sum() / (found | true).sum()),
        "object_f1": _building_f1(*(each[shapely.get_x(shapely.centroid(each)) >= west] for each in layers)),
        "vertices": float(np.median(shapely.get_num_points(rings) - 1)),
    }
