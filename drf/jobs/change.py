"""The change job: new, demolished, changed and unchanged buildings between two orthophotos.

Each date's buildings are looked up in the other date's evidence, not in its polygons.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from ..geometry.assessment import covered_shares
from ..geometry.ground import Shapes
from ..geometry.polygons import affine, repair_polygons
from ..geometry.tables import Table
from ..geometry.windows import WINDOW, Window
from ..imagery.ortho import Ortho
from ..imagery.source import Source, footprint
from ..models.model import Model
from ..options import (
    CHANGES,
    MIN_AREA,
    OUTLINE,
    PRESET,
    THRESHOLD,
)
from ..progress import SILENT, Progress
from ..runtime.workers import ALL_CORES, Workers
from .comparing import Verdict, compare_buildings
from .detection import DEFAULTS, Detection, Settings
from .evidence import Evidence, SamplePoints, best_shift, gather_evidence, scratch_image
from .host import Extent, Figures, File, Host, Overrides, Polygons, Raster, read_limits
from .opening import open_model

NEW, DEMOLISHED, CHANGED, UNCHANGED = CHANGES
#: Marks a polygon that is left out of the result.
_OMITTED = ""
#: The largest shift between the pictures as a whole. Set by judgement.
MAX_SHIFT_M = 5.0


def _resample_evidence(
    earlier: Evidence, later: Evidence, shift: np.ndarray, image: np.ndarray, progress: Progress
) -> Evidence:
    """Return the earlier evidence on the later one's cells, stored in `image`. Each cell is read `shift` away.

    Within one window, a change of CRS is as good as affine, so only three points of each are converted.
    """
    whole = Window(0, 0, *later.plan.shape)
    tops, lefts = (axis.ravel() for axis in np.mgrid[: whole.bottom : WINDOW, : whole.right : WINDOW])
    # The centres of a window's first cell, and of the cells one window to the right and one window down.
    anchors = [(0.5, 0.5), (WINDOW + 0.5, 0.5), (0.5, WINDOW + 0.5)]
    triangles = shapely.polygons(np.column_stack([lefts, tops])[:, None] + anchors + shift)
    in_earlier_crs = Shapes(affine(triangles, later.plan.transform), later.plan.crs).to_crs(earlier.plan.crs)
    in_earlier_cells = affine(in_earlier_crs, np.linalg.inv(earlier.plan.transform))
    rings = shapely.get_coordinates(in_earlier_cells).reshape(-1, 4, 2)
    shares = np.arange(WINDOW) / WINDOW
    for index, (origin, right, below, _) in enumerate(rings):
        progress.report(index / len(rings))
        window = Window(tops[index], lefts[index], tops[index] + WINDOW, lefts[index] + WINDOW).intersection(whole)
        height, width = window.shape
        # Each is shaped (2, cells): columns, then rows.
        row_starts = origin[:, None] + (below - origin)[:, None] * shares[:height]
        along_row = (right - origin)[:, None] * shares[:width]
        columns = np.add.outer(row_starts[0], along_row[0])
        rows = np.add.outer(row_starts[1], along_row[1])
        image[(slice(None), *window.slices(whole))] = earlier.bytes_at(columns, rows)
    return replace(later, image=image, found=earlier.found)


def _classify(
    old: np.ndarray, old_verdicts: np.ndarray, new: np.ndarray, new_verdicts: np.ndarray, lost_parts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the kind of change, or `_OMITTED`, for each earlier (`old`) polygon and each later (`new`) one."""
    # Indexed by `Verdict`: present, absent, altered, doubtful.
    old_changes = np.array([UNCHANGED, DEMOLISHED, CHANGED, _OMITTED], object)[old_verdicts]
    new_changes = np.array([UNCHANGED, NEW, CHANGED, _OMITTED], object)[new_verdicts]
    on_both_dates = new_verdicts == Verdict.PRESENT
    altered = old[old_verdicts == Verdict.ALTERED]
    new_changes[on_both_dates & (covered_shares(new, altered) > 0.5)] = CHANGED
    # A cleared plot can still look faintly like a building.
    cleared = np.append(old[old_verdicts == Verdict.ABSENT], lost_parts)
    new_changes[on_both_dates & (covered_shares(new, cleared) > 0.5)] = _OMITTED
    # An earlier building that still stands is listed only if no later polygon represents it.
    overlapped = shapely.STRtree(new).query(old, predicate="intersects")[0]
    still_standing = old_verdicts[overlapped] != Verdict.ABSENT
    old_changes[overlapped[still_standing]] = _OMITTED
    return old_changes, new_changes


def _compare(earlier: Evidence, later: Evidence, later_ortho: Ortho, progress: Progress) -> Table:
    """Return the later buildings, the earlier ones that they do not represent, and the demolished parts of any."""
    old_in_crs = Shapes(earlier.found.geometries, earlier.plan.crs).to_crs(later.plan.crs)
    old = later.in_cells(Shapes(old_in_crs, None))
    new = later.in_cells(Shapes(later.found.geometries, None))
    shift = best_shift(later, SamplePoints.inside(old), MAX_SHIFT_M)
    old = shapely.transform(old, lambda points: points + shift)
    with scratch_image(later.plan.shape) as image:
        aligned = _resample_evidence(earlier, later, -shift, image, progress.part(0, 0.3))
        old_verdicts, lost_parts = compare_buildings(old, aligned, later, progress.part(0.3, 0.65))
        new_verdicts, _ = compare_buildings(new, later, aligned, progress.part(0.65, 1))
    old_changes, new_changes = _classify(old, old_verdicts, new, new_verdicts, lost_parts)
    doubtful = int((new_verdicts == Verdict.DOUBTFUL).sum() + (old_verdicts == Verdict.DOUBTFUL).sum())
    if doubtful:
        progress.note(f"{doubtful:,} polygons are left out: only one date covers them, or faintly shows a building.")

    # A lost part is drawn where the earlier date shows it, with the fields of the building that it belonged to.
    unshifted = shapely.transform(lost_parts, lambda points: points - shift)
    parts = repair_polygons(affine(unshifted, later.plan.transform))
    owners = shapely.STRtree(old).query_nearest(shapely.point_on_surface(lost_parts), all_matches=False)[1]
    part_columns = {**earlier.found[owners].columns, "area_m2": later_ortho.areas_m2(parts).round(2)}

    old_table = replace(earlier.found, geometries=old_in_crs)
    combined = Table.concatenate([later.found, old_table, Table(parts, part_columns)])
    changes = np.concatenate([new_changes, old_changes, np.full(len(parts), DEMOLISHED, object)])
    table = Table(combined.geometries, {**combined.columns, "change": changes})[changes != _OMITTED]
    return Table(table.geometries, {**table.columns, "id": np.arange(len(table)) + 1})


def find_changes(
    before: Source,
    after: Source,
    model: Model,
    settings: Settings = DEFAULTS,
    areas: Sequence[Shapes] = (),
    workers: Workers = ALL_CORES,
    progress: Progress = SILENT,
) -> Table:
    """Return the buildings on the ground that both cover, in the later raster's CRS, with a `change` column."""

    def detections(settings: Settings) -> list[Detection]:
        pairs = ((before, after), (after, before))
        return [Detection(own, model, settings, [*areas, footprint(other.info)]) for own, other in pairs]

    earlier_detection, later_detection = detections(settings)
    resolutions = {each.ortho.grid.target_metres for each in (earlier_detection, later_detection)}
    if len(resolutions) > 1:  # what only the sharper date resolves would pass for a change
        earlier_detection, later_detection = detections(replace(settings, resolution=max(resolutions)))
    with (
        gather_evidence(earlier_detection, workers, progress.part(0, 0.45)) as earlier,
        gather_evidence(later_detection, workers, progress.part(0.45, 0.9)) as later,
    ):
        return _compare(earlier, later, later_detection.ortho, progress.part(0.9, 1))


def change(
    host: Host,
    before: Raster,
    after: Raster,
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
    """Compare two orthophotos, and mark each building as new, demolished, changed or unchanged.

    The polygons have the CRS of `after`, and so does an area or extent that names none.

    Returns
    -------
    Result
        How many buildings are `new`, `demolished`, `changed` and `unchanged`.

    Raises
    ------
    DrfError
        If the orthophotos do not overlap, an input cannot be read, or the output cannot be written.

    Examples
    --------
    >>> from drf import api
    >>> same = api.change("ortho.tif", "ortho.tif")
    >>> same["new"], set(same.columns["change"])
    (0, {'unchanged'})
    """
    limits = read_limits(host, area, extent)
    overrides = Overrides(crs, bands, pixel_size)
    later = host.raster(after, overrides, limits, resolution)
    limits = [replace(limit, crs=limit.crs or later.info.crs) for limit in limits]
    earlier = host.raster(before, overrides, limits, resolution)
    write = host.layer_output(output, later.info.crs)
    settings = Settings(threshold, min_area, outline, resolution)
    table = find_changes(
        earlier, later, open_model(host, model, progress, preset), settings, limits, Workers(workers), progress
    )
    write([table])
    return {**table.value_counts("change", CHANGES)}
