"""The audit job: which buildings of a map the imagery confirms, which it does not show, and which the map lacks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from ..geometry.ground import Shapes
from ..geometry.polygons import affine, explode_dissolved, polygon_parts, repair_polygons, subtract_all
from ..geometry.tables import Table
from ..imagery.source import footprint
from ..options import (
    MIN_AREA,
    OUTLINE,
    PRESET,
    STATUSES,
    THRESHOLD,
)
from ..progress import SILENT, Progress
from ..runtime.workers import ALL_CORES, Workers
from .detection import Detection, Settings
from .evidence import Evidence, SamplePoints, best_shift, gather_evidence, shifts_within
from .host import Extent, Figures, File, Host, Overrides, Polygons, Raster, read_limits
from .opening import open_model

CONFIRMED, UNMAPPED, NOT_SEEN = STATUSES

# The numbers below were set by judgement. docs/accuracy.md scores the result.

#: The largest offset of the map as a whole from the imagery.
MAX_OFFSET_M = 10.0
#: An offset beyond this share of the largest draws a warning, since the true one may be larger still.
_OFFSET_WARNING_SHARE = 0.9
#: How far one building may lie from where that offset puts it.
LOCAL_SHIFT_M = 1.0
#: The mean probability from which a mapped building is confirmed.
CONFIRMING_PROBABILITY = 0.3
#: A found building with less than this share on the map is unmapped as a whole.
MAPPED_SHARE = 0.2
#: Of any other found building, a part that is off the map is reported if it is this large and this wide.
MIN_PART_M2 = 35.0
MIN_PART_WIDTH_M = 4.0
#: How many polygons are processed between two reports of progress.
_BATCH_SIZE = 5000


@dataclass(frozen=True)
class Audit:
    #: In the raster's CRS: unmapped, then not seen, then confirmed, each by falling confidence in that status.
    table: Table
    #: How far the imagery lies from the map.
    offset_m: float


def _find_unmapped(evidence: Evidence, mapped: np.ndarray, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """Return the found buildings, and large parts of them, that `mapped` lacks, and their confidence. All in cells."""
    found = evidence.in_cells(Shapes(evidence.found.geometries, evidence.plan.crs))
    confidence = evidence.found.columns["confidence"]
    off_map = found.copy()
    for rows in progress.slices(len(found), _BATCH_SIZE):
        off_map[rows] = subtract_all(found[rows], mapped)
    wholly_unmapped = shapely.area(off_map) > (1 - MAPPED_SHARE) * shapely.area(found)

    min_area = MIN_PART_M2 / evidence.cell_metres**2
    radius = MIN_PART_WIDTH_M / evidence.cell_metres / 2
    partly_unmapped = np.flatnonzero(~wholly_unmapped & (shapely.area(off_map) >= min_area))
    # Shrinking and growing again removes the fringes that eaves and lean leave around a mapped building.
    shrunk, shrunk_owners = polygon_parts(shapely.buffer(off_map[partly_unmapped], -radius, join_style="mitre"))
    buildings = partly_unmapped[shrunk_owners]
    regrown = shapely.intersection(shapely.buffer(shrunk, radius, join_style="mitre"), off_map[buildings])
    parts, part_owners = polygon_parts(regrown)
    large = shapely.area(parts) >= min_area
    parts = parts[large]
    samples = SamplePoints.inside(parts)
    mean_probability = samples.means(np.nan_to_num(evidence.probability(samples.points)))
    part_confidence = confidence[buildings[part_owners[large]]] * mean_probability**2
    return np.append(found[wholly_unmapped], parts), np.append(confidence[wholly_unmapped], part_confidence)


def _best_mean_probability(evidence: Evidence, samples: SamplePoints, offset: np.ndarray, count: int) -> np.ndarray:
    """Return the highest mean probability of each of `count` polygons, over small shifts around `offset`."""
    best = np.zeros(count)
    for shift in shifts_within(round(LOCAL_SHIFT_M / evidence.cell_metres)):
        probability = evidence.probability(samples.points + offset + shift)
        share_with_data = samples.means(~np.isnan(probability))
        mean = samples.means(np.nan_to_num(probability)) / (share_with_data + 1e-9)
        best = np.maximum(best, mean)
    return best


def _compare(evidence: Evidence, detection: Detection, building_map: Shapes, progress: Progress) -> Audit:
    """Give a status to each mapped building that has imagery, and add the buildings that the map lacks."""
    buildings, source_rows = explode_dissolved(building_map.polygons)
    building_map = replace(building_map, polygons=buildings)
    in_raster_crs = building_map.near(footprint(detection.ortho.source.info))
    mapped = evidence.in_cells(Shapes(in_raster_crs, None))
    height, width = evidence.plan.shape
    on_image = np.flatnonzero(shapely.intersects(mapped, shapely.box(0, 0, width, height)))
    if not len(on_image) and not shapely.is_empty(mapped).all():
        progress.warn(f"No polygon of {building_map.name} lies on the ground examined. Check its CRS.")

    samples = SamplePoints.inside(mapped[on_image])
    offset = best_shift(evidence, samples, MAX_OFFSET_M)
    offset_m = float(np.hypot(*offset)) * evidence.cell_metres
    if offset_m > _OFFSET_WARNING_SHARE * MAX_OFFSET_M:
        progress.warn(f"The map may lie over {MAX_OFFSET_M:g} m from the imagery, which is more than is allowed for.")
    has_imagery = samples.means(np.isnan(evidence.probability(samples.points + offset))) < 0.5
    audited = on_image[has_imagery]
    if len(audited) < len(mapped):
        progress.note(f"{len(mapped) - len(audited):,} buildings of the map have no imagery, and are left out.")
    probability = _best_mean_probability(evidence, samples, offset, len(on_image))[has_imagery]
    confirmed = probability >= CONFIRMING_PROBABILITY
    aligned = shapely.transform(mapped[on_image], lambda points: points + offset)
    unmapped, unmapped_confidence = _find_unmapped(evidence, aligned, progress)

    # The audited buildings come first in each column, and then the unmapped ones, which have no row in the map.
    geometries = np.append(
        repair_polygons(replace(building_map, polygons=buildings[audited]).to_crs(evidence.plan.crs)),
        repair_polygons(affine(unmapped, evidence.plan.transform)),
    )
    status = np.append(np.where(confirmed, CONFIRMED, NOT_SEEN), np.full(len(unmapped), UNMAPPED)).astype(object)
    confidence = np.append(np.where(confirmed, probability, 1 - probability), unmapped_confidence).round(3)
    columns = {"status": status, "confidence": confidence, "area_m2": detection.ortho.areas_m2(geometries).round(2)}
    table = Table(geometries, columns, np.append(source_rows[audited], np.full(len(unmapped), -1)))
    order = np.lexsort((-confidence, status != NOT_SEEN, status != UNMAPPED))
    return Audit(table[order], offset_m)


def audit_map(
    detection: Detection, building_map: Shapes, workers: Workers = ALL_CORES, progress: Progress = SILENT
) -> Audit:
    """Run a detection, and check a map against what it saw."""
    with gather_evidence(detection, workers, progress.part(0, 0.85)) as evidence:
        return _compare(evidence, detection, building_map, progress.part(0.85, 1))


def audit(
    host: Host,
    raster: Raster,
    buildings: Polygons,
    output: File | None = None,
    *,
    preset: str = PRESET.default,
    model: File | None = None,
    area: Polygons | None = None,
    extent: Extent | None = None,
    threshold: float = THRESHOLD.default,
    min_area: float = MIN_AREA.default,
    outline: str = OUTLINE.default,
    resolution: float | None = None,
    crs: str | None = None,
    bands: Sequence[int] | None = None,
    pixel_size: float | None = None,
    workers: int | None = None,
    progress: Progress = SILENT,
) -> Figures:
    """Check a building map against an orthophoto.

    Returns
    -------
    Result
        How many buildings are `confirmed`, `unmapped` and `not_seen`, and `offset_m`, how far the map lies from the
        imagery.

    Raises
    ------
    DrfError
        If an input cannot be read, an option is out of range, or an output cannot be written.

    Examples
    --------
    >>> from drf import api
    >>> found = api.detect("ortho.tif")
    >>> api.audit("ortho.tif", found.polygons[1:])["unmapped"]
    1
    """
    limits = read_limits(host, area, extent)
    source = host.raster(raster, Overrides(crs, bands, pixel_size), limits, resolution)
    detection = Detection(
        source, open_model(host, model, progress, preset), Settings(threshold, min_area, outline, resolution), limits
    )
    mapped = host.layer(buildings)
    write = host.layer_output(output, detection.crs, mapped.table)
    result = audit_map(detection, mapped.shapes, Workers(workers), progress)
    write([result.table])
    return {**result.table.value_counts("status", STATUSES), "offset_m": result.offset_m}
