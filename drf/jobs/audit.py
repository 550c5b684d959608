"""The audit job: which buildings of a map the imagery confirms, which it does not show, and which the map lacks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from ..geometry.ground import Shapes
from ..geometry.polygons import affine, explode_dissolved, polygon_parts, repair_polygons, subtract_all
from ..geometry.tables import Table
from ..imagery.source import footprint
from ..models.file import choose_model
from ..options import (
    MIN_AREA,
    OUTLINE,
    STATUSES,
    THRESHOLD,
)
from ..progress import SILENT, Progress
from ..runtime.workers import ALL_CORES, Workers
from .detection import Detection, Settings
from .evidence import Evidence, Probes, best_shift, gather_evidence, shifts
from .host import Extent, Figures, File, Host, Overrides, Polygons, Raster, read_limits

CONFIRMED, UNMAPPED, NOT_SEEN = STATUSES
#: In metres: the largest offset of the map as a whole, and the play that one building has on top.
OFFSET_M, PLAY_M = 10.0, 1.0
#: The mean probability from which a mapped building counts as seen.
SEEN = 0.3
#: A found building with less than this share on the map is unmapped as a whole.
MAPPED_SHARE = 0.2
#: Of a found building that is partly mapped, a rest counts if it is this large and this wide.
REST_M2, REST_WIDTH_M = 35.0, 4.0


@dataclass(frozen=True)
class Audit:
    #: In the raster's CRS, by status and then by confidence in that status.
    table: Table
    #: How far the imagery lies from the map.
    offset_m: float


def _unmapped(evidence: Evidence, mapped: np.ndarray, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """Found ground that is not on the map, in cells, with its confidence."""
    found = evidence.in_cells(Shapes(evidence.found.geometries, evidence.plan.crs))
    confidence, rests = evidence.found.columns["confidence"], found.copy()
    for rows in progress.slices(len(found), 5000):
        rests[rows] = subtract_all(found[rows], mapped)
    whole = shapely.area(rests) > (1 - MAPPED_SHARE) * shapely.area(found)
    least, radius = REST_M2 / evidence.metres**2, REST_WIDTH_M / evidence.metres / 2
    partly = np.flatnonzero(~whole & (shapely.area(rests) >= least))
    # Shrinking and growing again removes the fringes that eaves and lean leave around a mapped building.
    cores, owners = polygon_parts(shapely.buffer(rests[partly], -radius, join_style="mitre"))
    grown = shapely.intersection(shapely.buffer(cores, radius, join_style="mitre"), rests[partly[owners]])
    parts, index = polygon_parts(grown)
    large = shapely.area(parts) >= least
    parts, parents = parts[large], partly[owners[index[large]]]
    probes = Probes.inside(parts)
    sureness = confidence[parents] * probes.means(np.nan_to_num(evidence.probability(probes.points))) ** 2
    return np.append(found[whole], parts), np.append(confidence[whole], sureness)


def _compare(evidence: Evidence, detection: Detection, the_map: Shapes, progress: Progress) -> Audit:
    buildings, origins = explode_dissolved(the_map.polygons)
    the_map = replace(the_map, polygons=buildings)
    cells = evidence.in_cells(Shapes(the_map.near(footprint(detection.ortho.source.info)), None))
    near = np.flatnonzero(shapely.intersects(cells, shapely.box(0, 0, *evidence.plan.shape[::-1])))
    if not len(near) and not shapely.is_empty(cells).all():
        progress.warn(f"No polygon of {the_map.name} lies on the ground examined. Check its CRS.")
    probes = Probes.inside(cells[near])
    shift = best_shift(evidence, probes, OFFSET_M)
    if np.hypot(*shift) * evidence.metres > 0.9 * OFFSET_M:
        progress.warn(f"The map may lie over {OFFSET_M:g} m from the imagery, which is more than is allowed for.")
    covered = probes.means(np.isnan(evidence.probability(probes.points + shift))) < 0.5
    seen = np.zeros(len(near))
    for step in shifts(round(PLAY_M / evidence.metres)):
        probability = evidence.probability(probes.points + shift + step)
        seen = np.maximum(
            seen, probes.means(np.nan_to_num(probability)) / (probes.means(~np.isnan(probability)) + 1e-9)
        )
    if covered.sum() < len(cells):
        progress.note(f"{len(cells) - covered.sum():,} buildings of the map have no imagery, and are left out.")
    extra, sureness = _unmapped(evidence, shapely.transform(cells[near], lambda points: points + shift), progress)
    rows, seen = near[covered], seen[covered]
    geometries = np.append(
        repair_polygons(replace(the_map, polygons=the_map.polygons[rows]).to_crs(evidence.plan.crs)),
        repair_polygons(affine(extra, evidence.plan.transform)),
    )
    status = np.append(np.where(seen >= SEEN, CONFIRMED, NOT_SEEN), np.full(len(extra), UNMAPPED)).astype(object)
    confidence = np.append(np.where(seen >= SEEN, seen, 1 - seen), sureness).round(3)
    columns = {"status": status, "confidence": confidence, "area_m2": detection.ortho.areas_m2(geometries).round(2)}
    table = Table(geometries, columns, np.append(origins[rows], np.full(len(extra), -1)))
    order = np.lexsort((-confidence, status != NOT_SEEN, status != UNMAPPED))
    return Audit(table[order], float(np.hypot(*shift)) * evidence.metres)


def audit_map(
    detection: Detection, the_map: Shapes, workers: Workers = ALL_CORES, progress: Progress = SILENT
) -> Audit:
    with gather_evidence(detection, workers, progress.part(0, 0.85)) as evidence:
        return _compare(evidence, detection, the_map, progress.part(0.85, 1))


def audit(
    host: Host,
    raster: Raster,
    buildings: Polygons,
    output: File | None = None,
    *,
    model: File | None = None,
    area: Polygons | None = None,
    extent: Extent | None = None,
    threshold: float = THRESHOLD.default,
    min_area: float = MIN_AREA.default,
    outline: str = OUTLINE.default,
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
    source = host.raster(raster, Overrides(crs, bands, pixel_size), limits)
    detection = Detection(source, choose_model(path=model), Settings(threshold, min_area, outline), limits)
    mapped = host.layer(buildings)
    write = host.layer_output(output, detection.crs, mapped.table)
    result = audit_map(detection, mapped.shapes, Workers(workers), progress)
    write([result.table])
    return {**result.table.value_counts("status", STATUSES), "offset_m": result.offset_m}
