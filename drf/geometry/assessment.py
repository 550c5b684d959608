"""Scoring found polygons against a reference, by area and building by building."""

from dataclasses import dataclass

import numpy as np
import shapely

from ..errors import DrfError
from ..progress import SILENT, Progress
from .ground import Shapes, area_scales, centres, ground_jacobians
from .polygons import clip, explode_dissolved, polygon_parts, remove_overlaps, repair_polygons
from .scores import Overlap

#: Smaller buildings count towards the areas, but are neither missed nor spurious. Set by judgement.
SMALLEST_M2 = 20.0
#: Two buildings match above this IoU, the usual threshold in object detection.
_MATCH_IOU = 0.5
#: Above this, an outline needs little or no correction.
_TIGHT_IOU = 0.75
#: Pairs that are intersected between two reports of progress. Not tuned.
_PAIRS_PER_REPORT = 2000


@dataclass(frozen=True)
class Assessment:
    #: In m².
    area: Overlap
    #: In buildings, matched one to one at an IoU above 0.5.
    objects: Overlap
    #: The same above 0.75.
    tight_objects: Overlap
    #: The polygons that were compared, in one CRS.
    found: np.ndarray
    reference: np.ndarray
    #: The ground length of a unit of x, divided by that of a unit of y.
    aspect_ratio: float
    #: What `shared_areas` gives for them, and the masks of the found and the true buildings that count as errors.
    pairs: tuple[np.ndarray, ...]
    spurious: np.ndarray
    missed: np.ndarray

    @property
    def figures(self) -> dict[str, float]:
        area = self.area
        by_area = {"iou": area.iou, "precision": area.precision, "recall": area.recall}
        return by_area | {"object_f1": self.objects.f1, "tight_f1": self.tight_objects.f1}


def shared_areas(one: np.ndarray, other: np.ndarray, progress: Progress = SILENT) -> tuple[np.ndarray, ...]:
    """Return, for each pair whose boxes meet, its index in `one`, its index in `other`, and their common area."""
    first, second = shapely.STRtree(other).query(one)
    common = np.empty(len(first))
    for rows in progress.slices(len(first), _PAIRS_PER_REPORT):
        common[rows] = shapely.area(shapely.intersection(one[first[rows]], other[second[rows]]))
    return first, second, common


def covered_shares(polygons: np.ndarray, covers: np.ndarray, progress: Progress = SILENT) -> np.ndarray:
    """Return the share of each polygon that lies under `covers`, which must not overlap each other."""
    index, _, common = shared_areas(polygons, covers, progress)
    return np.bincount(index, common, len(polygons)) / shapely.area(polygons)


def _matches(pairs: tuple[np.ndarray, ...], found_areas: np.ndarray, true_areas: np.ndarray, iou: float) -> np.ndarray:
    """Return (n, 2) indices of found and true buildings that match. A building drawn twice is matched once."""
    found_index, true_index, common = pairs
    union = found_areas[found_index] + true_areas[true_index] - common
    matches = np.column_stack([found_index, true_index])[common > iou * union]
    for side in (0, 1):
        _, first_uses = np.unique(matches[:, side], return_index=True)
        matches = matches[first_uses]
    return matches


def _unmatched(
    matches: np.ndarray, found_m2: np.ndarray, true_m2: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Overlap]:
    """Return masks of the spurious and the missed buildings, and the counts. Small ones are left out."""
    # If the reference has only small things, such as solar panels, they all count.
    smallest = SMALLEST_M2 if true_m2.max() >= SMALLEST_M2 else 0
    spurious = found_m2 >= smallest
    missed = true_m2 >= smallest
    true_count = int(missed.sum())
    spurious[matches[:, 0]] = False
    missed[matches[:, 1]] = False
    matched = true_count - int(missed.sum())
    return spurious, missed, Overlap(matched + int(spurious.sum()), true_count, matched)


def _area_overlap(
    found: np.ndarray,
    true: np.ndarray,
    pairs: tuple[np.ndarray, ...],
    found_scales: np.ndarray,
    true_scales: np.ndarray,
) -> Overlap:
    """Return the m² that are found, true and both. Ground that a layer covers twice counts once."""
    found_index, true_index, common = pairs
    found_once = remove_overlaps(found)
    true_once = remove_overlaps(true)
    found_trimmed = shapely.area(found_once) < shapely.area(found)
    true_trimmed = shapely.area(true_once) < shapely.area(true)
    stale = np.flatnonzero(found_trimmed[found_index] | true_trimmed[true_index])
    common = common.copy()
    common[stale] = shapely.area(shapely.intersection(found_once[found_index[stale]], true_once[true_index[stale]]))
    return Overlap(
        found=float(shapely.area(found_once) @ found_scales),
        true=float(shapely.area(true_once) @ true_scales),
        common=float(common @ found_scales[found_index]),
    )


def score_polygons(
    found: Shapes, reference: Shapes, area: Shapes | None = None, progress: Progress = SILENT
) -> Assessment:
    """Score `found` against `reference`, within `area` if that is given."""
    crs = found.crs or reference.crs
    found_polygons, _ = explode_dissolved(found.to_crs(crs))
    true_polygons, _ = explode_dissolved(reference.to_crs(crs))
    if area is not None:
        limit = shapely.union_all(polygon_parts(repair_polygons(area.to_crs(crs)))[0])
        if limit.is_empty:
            raise DrfError(f"There are no polygons in {area.name}. Draw or select some, or leave the area out.")
        found_polygons = clip(found_polygons, limit)
        true_polygons = clip(true_polygons, limit)
    found_polygons = found_polygons[~shapely.is_empty(found_polygons)]
    true_polygons = true_polygons[~shapely.is_empty(true_polygons)]
    if not len(true_polygons):
        where = " in the area" if area else ""
        raise DrfError(f"The reference ({reference.name}) has no polygons{where} to score against.")
    found_scales = area_scales(found_polygons, crs)
    true_scales = area_scales(true_polygons, crs)
    pairs = shared_areas(found_polygons, true_polygons, progress.part(0, 0.7))
    areas = (shapely.area(found_polygons), shapely.area(true_polygons))
    on_ground = (areas[0] * found_scales, areas[1] * true_scales)
    spurious, missed, by_object = _unmatched(_matches(pairs, *areas, _MATCH_IOU), *on_ground)
    *_, tight = _unmatched(_matches(pairs, *areas, _TIGHT_IOU), *on_ground)
    by_area = _area_overlap(found_polygons, true_polygons, pairs, found_scales, true_scales)
    frame = ground_jacobians(centres(true_polygons[:1]), crs)[0]
    x_metres, y_metres = np.linalg.norm(frame, axis=0)
    return Assessment(
        by_area, by_object, tight, found_polygons, true_polygons, x_metres / y_metres, pairs, spurious, missed
    )
