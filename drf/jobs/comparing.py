"""Whether a building that one date shows is there on the other, from the probabilities and the pictures."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import shapely
from scipy import ndimage

from ..arrays import dilate
from ..geometry.polygons import rasterize_window
from ..geometry.windows import Window
from ..options import TOLERANCE
from ..outlines.objects import outline_regions
from ..outlines.regularising import regularise
from ..progress import Progress
from .evidence import PROBABILITIES, Evidence, Probes, shifts

#: In metres: how far one building may lie from where the pictures as a whole put it.
PLAY_M = 2.0
#: Where the pictures merely differ, the other date's probability must be under NOTHING and have fallen by CLEAR_FALL.
ALIKE, NOTHING, CLEAR_FALL = 0.45, 0.25, 0.7
#: Where they differ by SURPRISE times what is usual for the pair, under UNSURE and a fall of SLIGHT_FALL will do.
SURPRISE, UNSURE, SLIGHT_FALL = 4.0, 0.95, 0.01
#: Without such a surprise, only a building of this confidence can have come or gone.
CONFIDENT = 0.85
#: A part of a building counts from this area.
LEAST_M2 = 35.0
_USUAL_FROM = 150


class Verdict(IntEnum):
    PRESENT = 0
    ABSENT = 1
    #: A part is absent, or another roof is there.
    ALTERED = 2
    #: The other date has no picture there, or shows nothing where this one shows little.
    DOUBTFUL = 3


@dataclass(frozen=True)
class _Crop:
    """Both dates around one building."""

    window: Window
    body: np.ndarray
    ours: np.ndarray
    theirs: np.ndarray
    gradients: list[np.ndarray]
    steps: np.ndarray

    @classmethod
    def around(cls, polygon: shapely.Polygon, own: Evidence, other: Evidence) -> "_Crop | None":
        play, whole = max(1, round(PLAY_M / own.metres)), Window(0, 0, *own.plan.shape)
        window = Window.around(polygon).expand(2 * play + 1).intersection(whole)
        where, body = window.slices(whole), rasterize_window(np.array([polygon]), window) > 0
        if not body.any() or min(window.shape) < 2:
            return None
        slopes = (np.gradient(np.log(each.image[1][where] + np.float32(20)) * 100) for each in (own, other))
        # Square roots keep one hard shadow from outvoting all the other edges.
        gradients = [(across + 1j * down) / np.sqrt(np.hypot(across, down) + 2) for down, across in slopes]
        ours, theirs = (np.nan_to_num(PROBABILITIES[each.image[0][where]], nan=1) for each in (own, other))
        return cls(window, body, ours, theirs, gradients, shifts(play))

    def likeness(self, part: np.ndarray) -> float:
        """The best correlation of the two pictures' gradients there, over small shifts."""
        rows, columns = part.nonzero()
        near = np.ravel_multi_index((rows + self.steps[:, 1:], columns + self.steps[:, :1]), part.shape, "clip")
        first, second = self.gradients[0][part], self.gradients[1].take(near)
        return float(
            ((second @ first.conj()).real / (np.linalg.norm(first) * np.linalg.norm(second, axis=1) + 1e-9)).max()
        )

    def verdict(self, part: np.ndarray, surprising: float, sure: bool) -> Verdict:
        """`surprising` is the likeness under which a place has surely been altered."""
        inner = ndimage.binary_erosion(part)
        ours, theirs = (each[inner if inner.sum() > 8 else part].mean() for each in (self.ours, self.theirs))
        likeness = self.likeness(part)
        if likeness < surprising and theirs < min(UNSURE, ours - SLIGHT_FALL):
            return Verdict.ABSENT
        if likeness < min(surprising, ALIKE):
            return Verdict.ALTERED
        if likeness < ALIKE and theirs < NOTHING:
            return Verdict.ABSENT if sure and ours - theirs > CLEAR_FALL else Verdict.DOUBTFUL
        return Verdict.PRESENT

    def partly_stands(self, surprising: float) -> bool:
        """Whether a good share is seen on both dates and looks the same, as when a building is extended."""
        unseen = ndimage.binary_opening(self.body & (self.theirs < 0.5), np.ones((3, 3)))
        kept = self.body & ~dilate(unseen, 3)
        return bool(kept.sum() > 0.25 * self.body.sum() and self.likeness(kept) >= max(surprising - 0.1, ALIKE))

    def absent_parts(self, surprising: float, sure: bool, metres: float) -> np.ndarray:
        """Polygons, in cells."""
        # An outline that is merely drawn a little differently is no part.
        theirs = ndimage.maximum_filter(self.theirs, 3)
        fallen = self.body & (self.ours - theirs > SLIGHT_FALL) & (theirs < UNSURE)
        parts = ndimage.label(ndimage.binary_opening(fallen, np.ones((4, 4))))[0]
        large = np.flatnonzero(np.bincount(parts.ravel())[1:] * metres**2 >= LEAST_M2) + 1
        absent = [number for number in large if self.verdict(parts == number, surprising, sure) == Verdict.ABSENT]
        return outline_regions(np.isin(parts, absent) - 1, self.window, 1)[0] if absent else np.empty(0, object)


def _surprising(polygons: np.ndarray, own: Evidence, other: Evidence) -> float:
    """Measured on buildings that both dates show. Two flights in unlike light leave nothing surprising."""
    crops = (_Crop.around(each, own, other) for each in polygons[:: len(polygons) // _USUAL_FROM + 1])
    usual = np.array([crop.likeness(crop.body) for crop in crops if crop])
    if len(usual) < 5:
        return -1.0
    middle = np.median(usual)
    return float(middle - SURPRISE * max(0.06, 1.5 * np.median(np.abs(usual - middle))))


def compare_buildings(
    polygons: np.ndarray, own: Evidence, other: Evidence, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The other date's `Verdict` on each building, and the parts that are absent of those that partly are."""
    probes = Probes.inside(polygons)
    ours, theirs = own.probability(probes.points), other.probability(probes.points)
    covered = probes.means(np.isnan(theirs)) <= 0.5
    sure = own.found.columns["confidence"] >= CONFIDENT
    verdicts, parts = np.where(covered, Verdict.PRESENT, Verdict.DOUBTFUL), list[shapely.Polygon]()
    surprising = _surprising(polygons[probes.means(theirs > 0.5) > 0.7], own, other)
    fall = (ours - theirs > 2 * SLIGHT_FALL) & (theirs < (UNSURE if surprising > 0 else NOTHING))
    suspects = np.flatnonzero(
        covered & (probes.means(fall) >= np.minimum(0.5, LEAST_M2 / own.metres**2 / shapely.area(polygons)).clip(0.08))
    )
    for done, index in enumerate(suspects):
        progress.report(done / len(suspects))
        if (crop := _Crop.around(polygons[index], own, other)) is None:
            continue
        verdicts[index] = crop.verdict(crop.body, surprising, sure[index])
        if verdicts[index] == Verdict.ABSENT and crop.partly_stands(surprising):
            verdicts[index] = Verdict.ALTERED
        if verdicts[index] != Verdict.ABSENT and len(absent := crop.absent_parts(surprising, sure[index], own.metres)):
            mostly_absent = shapely.area(absent).sum() > 0.7 * polygons[index].area
            verdicts[index] = Verdict.ABSENT if mostly_absent else Verdict.ALTERED
            parts.extend(() if mostly_absent else absent)
    return verdicts, regularise(np.array(parts, object), TOLERANCE.default / own.metres)
