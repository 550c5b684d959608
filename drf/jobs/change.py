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
from ..models.file import choose_model
from ..models.model import Model
from ..options import (
    CHANGES,
    MIN_AREA,
    OUTLINE,
    THRESHOLD,
)
from ..progress import SILENT, Progress
from ..runtime.workers import ALL_CORES, Workers
from .comparing import Verdict, compare_buildings
from .detection import DEFAULTS, Detection, Settings
from .evidence import Evidence, Probes, best_shift, gather_evidence, scratch_image
from .host import Extent, Figures, File, Host, Overrides, Polygons, Raster, read_limits

NEW, DEMOLISHED, CHANGED, UNCHANGED = CHANGES
#: The largest shift between the pictures as a whole.
SHIFT_M = 5.0


def _resampled(
    earlier: Evidence, later: Evidence, shift: np.ndarray, image: np.ndarray, progress: Progress
) -> Evidence:
    """The earlier evidence on the later one's cells. Within one window, a change of CRS is as good as affine."""
    whole = Window(0, 0, *later.plan.shape)
    tops, lefts = (each.ravel() for each in np.mgrid[: whole.bottom : WINDOW, : whole.right : WINDOW])
    corners = np.column_stack([lefts, tops])[:, None] + [(0.5, 0.5), (WINDOW + 0.5, 0.5), (0.5, WINDOW + 0.5)] + shift
    places = Shapes(affine(shapely.polygons(corners), later.plan.transform), later.plan.crs).to_crs(earlier.plan.crs)
    there = shapely.get_coordinates(affine(places, np.linalg.inv(earlier.plan.transform))).reshape(-1, 4, 2)
    steps = np.arange(WINDOW) / WINDOW
    for number, (origin, across, down, _) in enumerate(there):
        progress.report(number / len(there))
        window = Window(tops[number], lefts[number], tops[number] + WINDOW, lefts[number] + WINDOW).intersection(whole)
        columns, rows = (
            np.add.outer(o + (d - o) * steps[: window.shape[0]], (a - o) * steps[: window.shape[1]])
            for o, a, d in zip(origin, across, down, strict=True)
        )
        image[(slice(None), *window.slices(whole))] = earlier.at(columns, rows)
    return replace(later, image=image, found=earlier.found)


def _compare(earlier: Evidence, later: Evidence, ortho: Ortho, progress: Progress) -> Table:
    in_place = Shapes(earlier.found.geometries, earlier.plan.crs).to_crs(later.plan.crs)
    old, new = (later.in_cells(Shapes(each, None)) for each in (in_place, later.found.geometries))
    shift = best_shift(later, Probes.inside(old), SHIFT_M)
    old = shapely.transform(old, lambda points: points + shift)
    with scratch_image(later.plan.shape) as image:
        aligned = _resampled(earlier, later, -shift, image, progress.part(0, 0.3))
        of_old, lost = compare_buildings(old, aligned, later, progress.part(0.3, 0.65))
        of_new, _ = compare_buildings(new, later, aligned, progress.part(0.65, 1))
    changes = np.array([UNCHANGED, NEW, CHANGED, ""], object)[of_new]
    old_changes = np.array([UNCHANGED, DEMOLISHED, CHANGED, ""], object)[of_old]
    still = of_new == Verdict.PRESENT
    changes[still & (covered_shares(new, old[of_old == Verdict.ALTERED]) > 0.5)] = CHANGED
    # A cleared plot can still look faintly like a building.
    changes[still & (covered_shares(new, np.append(old[of_old == Verdict.ABSENT], lost)) > 0.5)] = ""
    # An earlier building that still stands is listed only if no later polygon stands for it.
    followed = shapely.STRtree(new).query(old, predicate="intersects")[0]
    old_changes[followed[of_old[followed] != Verdict.ABSENT]] = ""
    if doubtful := int((of_new == Verdict.DOUBTFUL).sum() + (of_old == Verdict.DOUBTFUL).sum()):
        progress.note(f"{doubtful:,} polygons are left out: only one date covers them, or faintly shows a building.")
    parts = repair_polygons(affine(shapely.transform(lost, lambda points: points - shift), later.plan.transform))
    wholes = shapely.STRtree(old).query_nearest(shapely.point_on_surface(lost), all_matches=False)[1]
    of_parts = {**earlier.found[wholes].columns, "area_m2": ortho.areas_m2(parts).round(2)}
    both = Table.concatenate([later.found, replace(earlier.found, geometries=in_place), Table(parts, of_parts)])
    verdicts = np.concatenate([changes, old_changes, np.full(len(parts), DEMOLISHED, object)])
    table = Table(both.geometries, {**both.columns, "change": verdicts})[verdicts != ""]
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
    """Buildings on the ground that both cover, in the later raster's CRS, with a `change` column."""
    first, second = (
        Detection(one, model, settings, [*areas, footprint(other.info)])
        for one, other in ((before, after), (after, before))
    )
    with (
        gather_evidence(first, workers, progress.part(0, 0.45)) as earlier,
        gather_evidence(second, workers, progress.part(0.45, 0.9)) as later,
    ):
        return _compare(earlier, later, second.ortho, progress.part(0.9, 1))


def change(
    host: Host,
    before: Raster,
    after: Raster,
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
    later = host.raster(after, overrides, limits)
    limits = [replace(each, crs=each.crs or later.info.crs) for each in limits]
    earlier = host.raster(before, overrides, limits)
    write = host.layer_output(output, later.info.crs)
    settings = Settings(threshold, min_area, outline)
    table = find_changes(earlier, later, choose_model(path=model), settings, limits, Workers(workers), progress)
    write([table])
    return {**table.value_counts("change", CHANGES)}
