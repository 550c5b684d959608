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
TIGHT_IOU = 0.75
#: A building has true walls if this share of its outline runs within so many degrees of the reference's directions.
TRUE_SHARE = 0.95
TRUE_DEGREES = 5
#: Only references count whose sides agree on their directions this well, from 0 to 1.
SQUARE_AGREEMENT = 0.8


def _polygons(path: Path) -> np.ndarray:
    return shapely.from_wkb(pyogrio.raw.read(path)[2])


def _matches(found: np.ndarray, true: np.ndarray, least_iou: float) -> np.ndarray:
    pairs = shapely.STRtree(true).query(found)
    first = shapely.make_valid(found[pairs[0]])
    second = shapely.make_valid(true[pairs[1]])
    ious = shapely.area(shapely.intersection(first, second)) / shapely.area(shapely.union(first, second))
    return pairs[:, ious > least_iou]


def _sides(polygons: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the outer sides of each one's largest part: their lengths, four times their angles, and their polygons."""
    largest = [max(shapely.get_parts(each), key=lambda part: part.area) for each in polygons]
    rings = shapely.get_exterior_ring(shapely.simplify(largest, tolerance))
    points, owners = shapely.get_coordinates(rings, return_index=True)
    steps = np.diff(points, axis=0)
    return np.hypot(*steps.T) * (np.diff(owners) == 0), 4 * np.arctan2(steps[:, 1], steps[:, 0]), owners[1:]


def _true_walls(found: np.ndarray, true: np.ndarray, stairs: float) -> float:
    """`stairs` is the tolerance that smooths a reference which was traced from a mask."""
    matched_found, matched_true = _matches(found, true, MATCH_IOU)
    lengths, angles, owners = _sides(true[matched_true], stairs)
    cosine, sine, total = (np.bincount(owners, lengths**2 * each) for each in (np.cos(angles), np.sin(angles), 1))
    counts = (np.hypot(cosine, sine) > SQUARE_AGREEMENT * total) & (shapely.area(true[matched_true]) >= SMALLEST_AREA)
    lengths, angles, owners = _sides(found[matched_found], 0.05)
    is_true = np.cos(angles - np.arctan2(sine, cosine)[owners]) > np.cos(np.radians(4 * TRUE_DEGREES))
    return float((np.bincount(owners, lengths * is_true) >= TRUE_SHARE * np.bincount(owners, lengths))[counts].mean())


def _building_f1(found: np.ndarray, true: np.ndarray, least_iou: float) -> float:
    matched_found, matched_true = _matches(found, true, least_iou)
    is_hit = np.isin(np.arange(len(true)), matched_true)[shapely.area(true) >= SMALLEST_AREA]
    is_false = ~np.isin(np.arange(len(found)), matched_found)[shapely.area(found) >= SMALLEST_AREA]
    errors = (~is_hit).sum() + is_false.sum()
    return float(2 * is_hit.sum() / max(1, 2 * is_hit.sum() + errors))


def score(scene: str, layer: Path, skip_left: float = 0.0) -> dict[str, float]:
    """Return a layer's scores and its median number of `vertices`, without that share of the scene's width."""
    folder = DATA / "test" / scene
    with rasterio.open(folder / "ortho.tif") as raster:
        scored = raster.dataset_mask() > 0
        transform = raster.transform
    first_column = int(skip_left * scored.shape[1])
    scored[:, :first_column] = False
    west, _ = transform * (first_column, 0)
    layers = [_polygons(layer), _polygons(folder / "buildings.gpkg")]
    found, true = (geometry_mask(each, scored.shape, transform, invert=True)[scored] for each in layers)
    found_part, true_part = (each[shapely.get_x(shapely.centroid(each)) >= west] for each in layers)
    rings = shapely.get_exterior_ring(shapely.get_parts(layers[0]))
    return {
        "iou": float((found & true).sum() / (found | true).sum()),
        "object_f1": _building_f1(found_part, true_part, MATCH_IOU),
        "tight_f1": _building_f1(found_part, true_part, TIGHT_IOU),
        "true_walls": _true_walls(found_part, true_part, stairs=max(0.5, 1.6 * transform.a)),
        "vertices": float(np.median(shapely.get_num_points(rings) - 1)),
    }
