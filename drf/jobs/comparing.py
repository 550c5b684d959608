"""Whether a building that one date shows is there on the other, from the probabilities and the pictures.

"Own" is the date on which the building was found, and "other" the one on which it is looked for. Two things are
compared: how far the probability drops, and how well the pictures' gradients correlate. docs/method.md has the rules.
"""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import shapely
from scipy import ndimage

from ..arrays import dilate
from ..geometry.polygons import rasterize_window, scaled
from ..geometry.windows import Window
from ..outlines.objects import outline_mask
from ..outlines.regularising import densified, regularise
from ..progress import Progress
from .evidence import PROBABILITY_OF_BYTE, Evidence, SamplePoints, shifts_within

# The numbers below were set by judgement, with the two pairs of dates in docs/accuracy.md in view.

#: How far one building may lie from where the shift between the whole pictures puts it.
LOCAL_SHIFT_M = 2.0

#: A correlation this many standard deviations below the median of the pair's standing buildings is an outlier.
OUTLIER_SIGMAS = 4.0
#: An outlier is absent if the other date's probability is under this, and has dropped by more than `MIN_DROP`.
OUTLIER_MAX_PROBABILITY = 0.95
MIN_DROP = 0.01
#: Pictures with at least this correlation agree, unless it is an outlier.
AGREEING_CORRELATION = 0.45
#: Where they disagree without being an outlier, a building is absent only if the other date's probability is under
#: this, has dropped by more than `LARGE_DROP`, and the building was found with at least `MIN_CONFIDENCE`.
EMPTY_PROBABILITY = 0.25
LARGE_DROP = 0.7
MIN_CONFIDENCE = 0.85

#: A part of a building is judged by itself from this area on.
MIN_PART_M2 = 35.0
#: Such a part must also be this wide.
_MIN_PART_WIDTH_M = 4.0
#: A building is absent as a whole if its absent parts exceed this share of it.
_ABSENT_SHARE = 0.7
#: An absent building is only altered if more than this share of it is unchanged.
_UNCHANGED_SHARE = 0.25
#: That share is measured this far from what the other date does not show.
_UNCHANGED_CLEARANCE_M = 3.0
#: Outlines that differ by this much are only drawn differently. Finer detail in the pictures is smoothed away too.
_DETAIL_M = 1.0
#: Its correlation may lie this far below the outlier limit.
_UNCHANGED_ALLOWANCE = 0.1
#: Probabilities are averaged without the outermost cells if more than this many remain.
_MIN_INTERIOR_CELLS = 8
#: A building is examined only if the probability drops on enough of it: `MIN_PART_M2`, held between these shares.
_MIN_DROPPED_SHARE = 0.08
_MAX_DROPPED_SHARE = 0.5

#: A building stands on both dates if the other date shows more than this share of it.
_STANDING_SHARE = 0.7
#: The usual correlation is measured on at most this many such buildings.
_MAX_STANDING_SAMPLE = 150
#: With fewer than this many, nothing is an outlier.
_MIN_STANDING_SAMPLE = 5
#: The floor on the standard deviation of their correlations.
_MIN_SIGMA = 0.06
#: Added to the brightness before its logarithm is taken, which damps the noise in shadows.
_BRIGHTNESS_OFFSET = np.float32(20)
#: Gradients well under this, in percent of the brightness per `_DETAIL_M`, are not amplified by the square root.
_GRADIENT_FLOOR = 2

#: A normal distribution's standard deviation over its median absolute deviation: 1.48, rounded.
_SIGMA_PER_MAD = 1.5
#: In square cells: the variance of a cell's box, 1/12, and half that of a central difference's, 4/12.
_BLUR_VARIANCE = 0.25


class Verdict(IntEnum):
    """What the other date shows of a building."""

    PRESENT = 0
    ABSENT = 1
    #: A part is absent, or another roof is there.
    ALTERED = 2
    #: The other date has no picture there, or shows nothing where this one shows little.
    DOUBTFUL = 3


def _gradients(brightness: np.ndarray, cell_metres: float) -> np.ndarray:
    """Return the gradients of the log brightness as complex numbers, scaled to about the root of their magnitude."""
    cells = _DETAIL_M / cell_metres
    # This adds the blur that a cell of `_DETAIL_M` has and a smaller one lacks, in its mean and in its differences.
    smooth = ndimage.gaussian_filter(brightness + _BRIGHTNESS_OFFSET, math.sqrt(max(0, cells**2 - 1) * _BLUR_VARIANCE))
    down, across = np.gradient(np.log(smooth) * 100 * cells)
    # The root keeps one hard shadow from outweighing all the other edges.
    return (across + 1j * down) / np.sqrt(np.hypot(across, down) + _GRADIENT_FLOOR)


@dataclass(frozen=True)
class _Comparison:
    """Both dates in a window of cells around one building. Each `part` below is a mask over that window."""

    window: Window
    #: The mask of the whole building.
    building: np.ndarray
    own_probability: np.ndarray
    other_probability: np.ndarray
    own_gradients: np.ndarray
    other_gradients: np.ndarray
    #: The (column, row) shifts to try between the pictures.
    shifts: np.ndarray
    cell_metres: float

    @classmethod
    def around(cls, polygon: shapely.Polygon, own: Evidence, other: Evidence) -> "_Comparison | None":
        """Return the comparison for a polygon in cells, or None if it covers too few cells."""
        max_shift = max(1, round(LOCAL_SHIFT_M / own.cell_metres))
        image = Window(0, 0, *own.plan.shape)
        window = Window.around(polygon).expand(2 * max_shift + 1).intersection(image)
        building = rasterize_window(np.array([polygon]), window) > 0
        if not building.any() or min(window.shape) < 2:
            return None
        rows, columns = window.slices(image)
        own_bytes, own_brightness = own.image[:, rows, columns]
        other_bytes, other_brightness = other.image[:, rows, columns]
        # No-data gets a probability of 1, so that it never suggests that a building is absent.
        return cls(
            window,
            building,
            own_probability=np.nan_to_num(PROBABILITY_OF_BYTE[own_bytes], nan=1),
            other_probability=np.nan_to_num(PROBABILITY_OF_BYTE[other_bytes], nan=1),
            own_gradients=_gradients(own_brightness, own.cell_metres),
            other_gradients=_gradients(other_brightness, own.cell_metres),
            shifts=shifts_within(max_shift),
            cell_metres=own.cell_metres,
        )

    def _cells(self, metres: float) -> int:
        return max(1, round(metres / self.cell_metres))

    def correlation(self, part: np.ndarray) -> float:
        """Return the highest correlation of the two pictures' gradients within `part`, over all the shifts."""
        rows, columns = part.nonzero()
        shifted_rows = rows + self.shifts[:, 1:]
        shifted_columns = columns + self.shifts[:, :1]
        shifted = np.ravel_multi_index((shifted_rows, shifted_columns), part.shape, "clip")
        own = self.own_gradients[part]
        other = self.other_gradients.take(shifted)  # (shifts, cells)
        norms = np.linalg.norm(own) * np.linalg.norm(other, axis=1)
        correlations = (other @ own.conj()).real / (norms + 1e-9)
        return float(correlations.max())

    def verdict(self, part: np.ndarray, outlier_limit: float, confident: bool) -> Verdict:
        """Judge `part`. `outlier_limit` is from `_outlier_limit`, and `confident` means `MIN_CONFIDENCE` is met."""
        interior = ndimage.binary_erosion(part, iterations=self._cells(_DETAIL_M))
        measured = interior if interior.sum() > _MIN_INTERIOR_CELLS else part
        own = self.own_probability[measured].mean()
        other = self.other_probability[measured].mean()
        correlation = self.correlation(part)
        if correlation < outlier_limit and other < min(OUTLIER_MAX_PROBABILITY, own - MIN_DROP):
            return Verdict.ABSENT
        if correlation < min(outlier_limit, AGREEING_CORRELATION):
            return Verdict.ALTERED
        if correlation < AGREEING_CORRELATION and other < EMPTY_PROBABILITY:
            return Verdict.ABSENT if confident and own - other > LARGE_DROP else Verdict.DOUBTFUL
        return Verdict.PRESENT

    def is_partly_unchanged(self, outlier_limit: float) -> bool:
        """Return whether a good share is seen on both dates and looks the same, as when a building is extended."""
        clearance = self._cells(_UNCHANGED_CLEARANCE_M)
        unseen = ndimage.binary_opening(self.building & (self.other_probability < 0.5), np.ones((clearance,) * 2))
        seen = self.building & ~dilate(unseen, clearance)
        if seen.sum() <= _UNCHANGED_SHARE * self.building.sum():
            return False
        return self.correlation(seen) >= max(outlier_limit - _UNCHANGED_ALLOWANCE, AGREEING_CORRELATION)

    def absent_parts(self, outlier_limit: float, confident: bool) -> np.ndarray:
        """Return polygons, in cells, of the large parts of the building that are absent on the other date."""
        # Growing the other date's buildings discounts outlines that are only drawn a little differently.
        other = ndimage.maximum_filter(self.other_probability, 2 * self._cells(_DETAIL_M) + 1)
        dropped = self.building & (self.own_probability - other > MIN_DROP) & (other < OUTLIER_MAX_PROBABILITY)
        wide = ndimage.binary_opening(dropped, np.ones((self._cells(_MIN_PART_WIDTH_M),) * 2))
        parts, _ = ndimage.label(wide)
        areas = np.bincount(parts.ravel())[1:] * self.cell_metres**2
        large = np.flatnonzero(areas >= MIN_PART_M2) + 1
        absent = [label for label in large if self.verdict(parts == label, outlier_limit, confident) == Verdict.ABSENT]
        return outline_mask(np.isin(parts, absent), self.window, 1) if absent else np.empty(0, object)


def _outlier_limit(standing: np.ndarray, own: Evidence, other: Evidence) -> float:
    """Return the gradient correlation below which a building is an outlier among those that stand on both dates.

    If the dates differ much in lighting, the limit is so low that there are no outliers.
    """
    sample = standing[:: len(standing) // _MAX_STANDING_SAMPLE + 1]
    comparisons = (_Comparison.around(polygon, own, other) for polygon in sample)
    correlations = np.array([each.correlation(each.building) for each in comparisons if each])
    if len(correlations) < _MIN_STANDING_SAMPLE:
        return -1.0
    median = np.median(correlations)
    sigma = _SIGMA_PER_MAD * np.median(np.abs(correlations - median))
    return float(median - OUTLIER_SIGMAS * max(_MIN_SIGMA, sigma))


def compare_buildings(
    polygons: np.ndarray, own: Evidence, other: Evidence, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Return the other date's `Verdict` on each building, and the absent parts of the altered ones.

    `polygons` are those of `own.found`. They, the parts, and both dates' evidence are on the same grid of cells.
    """
    samples = SamplePoints.inside(polygons)
    own_probability = own.probability(samples.points)
    other_probability = other.probability(samples.points)
    has_imagery = samples.means(np.isnan(other_probability)) <= 0.5
    confident = own.found.columns["confidence"] >= MIN_CONFIDENCE
    standing = samples.means(other_probability > 0.5) > _STANDING_SHARE
    outlier_limit = _outlier_limit(polygons[standing], own, other)

    # The sample points pick out the buildings that are worth the slower comparison of the pictures.
    max_probability = OUTLIER_MAX_PROBABILITY if outlier_limit > 0 else EMPTY_PROBABILITY
    dropped = (own_probability - other_probability > 2 * MIN_DROP) & (other_probability < max_probability)
    part_share = MIN_PART_M2 / own.cell_metres**2 / shapely.area(polygons)
    needed_share = part_share.clip(_MIN_DROPPED_SHARE, _MAX_DROPPED_SHARE)
    candidates = np.flatnonzero(has_imagery & (samples.means(dropped) >= needed_share))

    verdicts = np.where(has_imagery, Verdict.PRESENT, Verdict.DOUBTFUL)
    absent_parts: list[shapely.Polygon] = []
    for done, index in enumerate(candidates):
        progress.report(done / len(candidates))
        comparison = _Comparison.around(polygons[index], own, other)
        if comparison is None:
            continue
        verdict = comparison.verdict(comparison.building, outlier_limit, confident[index])
        if verdict == Verdict.ABSENT and comparison.is_partly_unchanged(outlier_limit):
            verdict = Verdict.ALTERED
        if verdict != Verdict.ABSENT:
            parts = comparison.absent_parts(outlier_limit, confident[index])
            if shapely.area(parts).sum() > _ABSENT_SHARE * polygons[index].area:
                verdict = Verdict.ABSENT
            elif len(parts):
                verdict = Verdict.ALTERED
                absent_parts.extend(parts)
        verdicts[index] = verdict
    parts_in_metres = densified(scaled(np.array(absent_parts, object), own.cell_metres))
    return verdicts, scaled(regularise(parts_in_metres), 1 / own.cell_metres)
