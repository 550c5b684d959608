"""Scoring found polygons against a reference, by area and building by building."""

from dataclasses import dataclass

import numpy as np
import shapely

from ..errors import DrfError
from ..progress import SILENT, Progress
from .ground import Shapes, area_scales, centres, ground_frames
from .polygons import clip, explode_dissolved, polygon_parts, remove_overlaps, repair_polygons
from .scores import Overlap

#: Smaller buildings count towards the areas, but are neither missed nor spurious.
SMALLEST_M2 = 20.0


@dataclass(frozen=True)
class Assessment:
    #: In m².
    area: Overlap
    #: In buildings, matched one to one at an IoU above 0.5.
    objects: Overlap
    #: The polygons that were compared, in one CRS.
    found: np.ndarray
    reference: np.ndarray
    #: How much longer on the ground a unit is across than down.
    stretch: float

    @property
    def figures(self) -> dict[str, float]:
        area = self.area
        return {"iou": area.iou, "precision": area.precision, "recall": area.recall, "object_f1": self.objects.f1}


def shared_areas(one: np.ndarray, other: np.ndarray, progress: Progress = SILENT) -> tuple[np.ndarray, ...]:
    """For each pair whose boxes meet: its index in `one`, its index in `other`, and the area that both cover."""
    first, second = shapely.STRtree(other).query(one)
    common = np.empty(len(first))
    for rows in progress.slices(len(first), 2000):
        common[rows] = shapely.area(shapely.intersection(one[first[rows]], other[second[rows]]))
    return first, second, common


def covered_shares(polygons: np.ndarray, covers: np.ndarray, progress: Progress = SILENT) -> np.ndarray:
    """The share of each polygon that lies under `covers`, which do not overlap."""
    index, _, common = shared_areas(polygons, covers, progress)
    return np.bincount(index, common, len(polygons)) / shapely.area(polygons)


def _matches(pairs: tuple[np.ndarray, ...], found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Pairs of indices. `found` and `true` are areas. A building drawn twice is matched once."""
    first, second, common = pairs
    hits = np.column_stack([first, second])[common > 0.5 * (found[first] + true[second] - common)]
    for side in (0, 1):
        hits = hits[np.unique(hits[:, side], return_index=True)[1]]
    return hits


def score_polygons(
    found: Shapes, reference: Shapes, area: Shapes | None = None, progress: Progress = SILENT
) -> Assessment:
    crs = found.crs or reference.crs
    ours, theirs = explode_dissolved(found.to_crs(crs))[0], explode_dissolved(reference.to_crs(crs))[0]
    if area is not None:
        limit = shapely.union_all(polygon_parts(repair_polygons(area.to_crs(crs)))[0])
        if limit.is_empty:
            raise DrfError(f"There are no polygons in {area.name}. Draw or select some, or leave the area out.")
        ours, theirs = clip(ours, limit), clip(theirs, limit)
    ours, theirs = ours[~shapely.is_empty(ours)], theirs[~shapely.is_empty(theirs)]
    if not len(theirs):
        raise DrfError(
            f"The reference ({reference.name}) has no polygons{' in the area' if area else ''} to score against."
        )
    our_scales, their_scales = area_scales(ours, crs), area_scales(theirs, crs)
    pairs = shared_areas(ours, theirs, progress.part(0, 0.7))
    hits = _matches(pairs, shapely.area(ours), shapely.area(theirs))
    sizes = shapely.area(theirs) * their_scales
    smallest = SMALLEST_M2 if sizes.max() >= SMALLEST_M2 else 0  # of small things such as solar panels, all count
    counted = sizes >= smallest
    spurious = np.delete(shapely.area(ours) * our_scales >= smallest, hits[:, 0]).sum()
    matched = int(counted[hits[:, 1]].sum())
    our_ground, their_ground = remove_overlaps(ours), remove_overlaps(theirs)
    first, second, common = pairs
    redone = np.flatnonzero(
        (shapely.area(our_ground) < shapely.area(ours))[first]
        | (shapely.area(their_ground) < shapely.area(theirs))[second]
    )
    common[redone] = shapely.area(shapely.intersection(our_ground[first[redone]], their_ground[second[redone]]))
    areas = shapely.area(our_ground) @ our_scales, shapely.area(their_ground) @ their_scales, common @ our_scales[first]
    objects = Overlap(matched + int(spurious), int(counted.sum()), matched)
    across, down = np.linalg.norm(ground_frames(centres(theirs[:1]), crs)[0], axis=0)
    return Assessment(Overlap(*map(float, areas)), objects, ours, theirs, across / down)
