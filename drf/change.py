"""The change job: new, demolished, changed and unchanged buildings between two orthophotos.

Each date's buildings are looked up in the other date's probability, not in its polygons. A building counts
as absent there only if the model sees nothing and the two pictures of the place also differ.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
from scipy import ndimage

from .choices import CHANGES
from .detect import DEFAULTS, Detection, Settings
from .evidence import CHANCES, Evidence, Probes, best_shift, gathered, scratch_image, shifts
from .ground import Shapes
from .imagery.source import Source, footprint
from .imagery.windows import WINDOW, Window
from .models.model import Model
from .parallel import ALL_CORES, Workers
from .polygons import affine, burn_in
from .progress import SILENT, Progress
from .tables import Table

NEW, DEMOLISHED, CHANGED, UNCHANGED = CHANGES
_PRESENT, _ABSENT, _PARTLY, _DOUBTFUL = range(4)
#: In metres: the largest shift between the pictures as a whole, and the play that one building has on top.
SHIFT_M, PLAY_M = 5.0, 2.0
#: The probabilities under which the model sees nothing, and over which it is sure.
NOTHING, SURE = 0.25, 0.75
#: The correlation of edges from which two pictures show the same thing.
ALIKE = 0.45
#: A changed building has gained or lost at least this area, and this share of itself.
LEAST_M2, LEAST_SHARE = 30.0, 0.2


def _resampled(
    earlier: Evidence, later: Evidence, shift: np.ndarray, image: np.ndarray, progress: Progress
) -> Evidence:
    """The earlier evidence on the later one's cells. Within one window, a change of CRS is as good as affine."""
    whole = Window(0, 0, *later.plan.shape)
    tops, lefts = (each.ravel() for each in np.mgrid[: whole.bottom : WINDOW, : whole.right : WINDOW])
    corners = np.column_stack([lefts, tops])[:, None] + [(0.5, 0.5), (WINDOW + 0.5, 0.5), (0.5, WINDOW + 0.5)] + shift
    places = Shapes(affine(shapely.polygons(corners), later.plan.transform), later.plan.crs).to(earlier.plan.crs)
    there = shapely.get_coordinates(affine(places, np.linalg.inv(earlier.plan.transform))).reshape(-1, 4, 2)
    steps = np.arange(WINDOW) / WINDOW
    for number, (origin, across, down, _) in enumerate(there):
        progress.report(number / len(there))
        window = Window(tops[number], lefts[number], tops[number] + WINDOW, lefts[number] + WINDOW).within(whole)
        columns, rows = (
            np.floor(np.add.outer(o + (d - o) * steps[: window.shape[0]], (a - o) * steps[: window.shape[1]])).astype(
                np.intp
            )
            for o, a, d in zip(origin, across, down, strict=True)
        )
        inside = (rows >= 0) & (rows < earlier.plan.shape[0]) & (columns >= 0) & (columns < earlier.plan.shape[1])
        index = rows * earlier.plan.shape[1] + columns
        for plane, out in zip(earlier.image, image, strict=True):
            out[window.slices(whole)] = plane.take(index, mode="clip") * inside
    return replace(later, image=image, found=earlier.found)


def _likeness(own: np.ndarray, other: np.ndarray, mask: np.ndarray, play: int) -> float:
    """The best correlation of two pictures' gradients under a mask, over small shifts."""
    rows, columns = mask.nonzero()
    steps = shifts(play)
    near = ((rows + steps[:, 1:]).clip(0, len(mask) - 1), (columns + steps[:, :1]).clip(0, mask.shape[1] - 1))
    first, second = (1j * down + across for down, across in (np.gradient(each.astype(float)) for each in (own, other)))
    # Square roots keep one hard shadow from outvoting all the other edges.
    first, second = (each / np.sqrt(np.abs(each) + 2) for each in (first[mask], second[near]))
    return float(((second @ first.conj()).real / (np.linalg.norm(first) * np.linalg.norm(second, axis=1) + 1e-9)).max())


def _examine(polygon: np.ndarray, own: Evidence, other: Evidence) -> int:
    """A close look at one building, given as an array of one."""
    play, whole = max(1, round(PLAY_M / own.metres)), Window(0, 0, *own.plan.shape)
    window = Window.around(polygon[0]).grown(2 * play + 1).within(whole)
    where, body = window.slices(whole), burn_in(polygon, window) > 0
    if not body.any() or min(window.shape) < 2:
        return _DOUBTFUL
    ours, theirs = CHANCES[own.image[0][where]], np.nan_to_num(CHANCES[other.image[0][where]], nan=1)

    def differs(part: np.ndarray) -> bool:
        return _likeness(own.image[1][where], other.image[1][where], ndimage.binary_dilation(part), play) < ALIKE

    inner = ndimage.binary_erosion(body) if body.sum() * own.metres**2 > LEAST_M2 else body
    inner = inner if inner.any() else body
    if theirs[inner].mean() < NOTHING:
        if not differs(body):
            return _PRESENT
        return _ABSENT if np.nan_to_num(ours[inner]).mean() - theirs[inner].mean() > SURE - 0.05 else _DOUBTFUL
    gone = ndimage.binary_opening(
        body & (ours > SURE) & (ndimage.maximum_filter(theirs, play + 1) < NOTHING), np.ones((3, 3))
    )
    return (
        _PARTLY if gone.sum() >= max(LEAST_M2 / own.metres**2, LEAST_SHARE * body.sum()) and differs(gone) else _PRESENT
    )


def _verdicts(polygons: np.ndarray, own: Evidence, other: Evidence, progress: Progress) -> np.ndarray:
    """What the other date says of each building. It says nothing where it has no picture."""
    probes = Probes.inside(polygons)
    theirs = other.chance(probes.points)
    verdicts = np.where(probes.means(np.isnan(theirs)) > 0.5, _DOUBTFUL, _PRESENT)
    suspects = np.flatnonzero((probes.means(theirs < NOTHING) >= LEAST_SHARE) & (verdicts == _PRESENT))
    for done, index in enumerate(suspects):
        progress.report(done / len(suspects))
        verdicts[index] = _examine(polygons[index : index + 1], own, other)
    return verdicts


def _compare(earlier: Evidence, later: Evidence, progress: Progress) -> Table:
    old = later.in_cells(Shapes(earlier.found.geometries, earlier.plan.crs))
    new = later.in_cells(Shapes(later.found.geometries, later.plan.crs))
    shift = best_shift(later, Probes.inside(old), SHIFT_M)
    old = shapely.transform(old, lambda points: points + shift)
    with scratch_image(later.plan.shape) as image:
        aligned = _resampled(earlier, later, -shift, image, progress.part(0, 0.3))
        of_old = _verdicts(old, aligned, later, progress.part(0.3, 0.65))
        of_new = _verdicts(new, later, aligned, progress.part(0.65, 1))
    changes = np.array([UNCHANGED, NEW, CHANGED, ""], object)[of_new]
    old_changes = np.array([UNCHANGED, DEMOLISHED, CHANGED, ""], object)[of_old]
    points = shapely.point_on_surface(new)
    shrunk = shapely.STRtree(points).query(old[of_old == _PARTLY], predicate="intersects")[1]
    changes[shrunk[of_new[shrunk] == _PRESENT]] = CHANGED
    # An earlier building that still stands is listed only if no later polygon stands for it.
    followed = shapely.STRtree(new).query(old, predicate="intersects")[0]
    old_changes[followed[of_old[followed] != _ABSENT]] = ""
    in_place = Shapes(earlier.found.geometries, earlier.plan.crs).to(later.plan.crs)
    both = Table.joined([later.found, replace(earlier.found, geometries=in_place)])
    verdicts = np.append(changes, old_changes)
    if doubtful := int((of_new == _DOUBTFUL).sum() + (of_old == _DOUBTFUL).sum()):
        progress.note(f"{doubtful:,} polygons are left out: only one date covers them, or faintly shows a building.")
    table = Table(both.geometries, {**both.columns, "change": verdicts})[verdicts != ""]
    return Table(table.geometries, {**table.columns, "id": np.arange(len(table)) + 1})


def change(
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
        Detection(one, model, settings, [*areas, footprint(other.facts)])
        for one, other in ((before, after), (after, before))
    )
    with (
        gathered(first, workers, progress.part(0, 0.45)) as earlier,
        gathered(second, workers, progress.part(0.45, 0.9)) as later,
    ):
        return _compare(earlier, later, progress.part(0.9, 1))
