"""Fitting drawn polygons to each other, to no-data and to a map, as they come in from the top of a raster down."""

import numpy as np
import shapely

from ..geometry.polygons import polygon_parts
from .coverage import by_rank, near_pairs, settle
from .objects import Objects
from .proposals import FEATURES

_NONE = np.empty(0, object)


class Trimmer:
    """Holds each polygon until all that can touch it have come in. Of two that meet, the smaller yields.

    `reach` and `square` are as in `settle`. All polygons yield to those that are `kept`, which are never released.
    """

    def __init__(self, reach: float, square: bool = False, kept: np.ndarray = _NONE) -> None:
        self._reach = reach
        self._square = square
        tops = shapely.bounds(kept)[:, 1]
        self._kept = kept[np.argsort(tops)]
        self._kept_tops = np.sort(tops)
        self._held = Objects(_NONE, np.empty((0, len(FEATURES))), _NONE)
        self._added: list[Objects] = []
        #: Per polygon that is held: its area as it was drawn, or infinity if it is kept, and whether it is fitted.
        self._ranks = np.empty(0)
        self._is_settled = np.empty(0, bool)
        #: No polygon that is still to be released reaches above this row.
        self.top = -np.inf

    def add(self, objects: Objects) -> None:
        self._added.append(objects)

    def _take_in(self) -> None:
        """Hold the polygons that were added, and the kept ones that begin above their lowest end."""
        added = Objects.concatenate([self._held, *self._added])
        lowest = np.nanmax(shapely.bounds(added.polygons)[:, 3], initial=-np.inf)
        count = np.searchsorted(self._kept_tops, lowest + 2 * self._reach)
        kept, self._kept = np.split(self._kept, [count])
        self._kept_tops = self._kept_tops[count:]
        # Rounded, so that which of two twins yields does not depend on the blocks.
        areas = shapely.area(added.polygons[len(self._ranks) :]).round(4)
        self._ranks = np.concatenate([self._ranks, areas, np.full(count, np.inf)])
        self._is_settled = np.concatenate([self._is_settled, np.zeros(len(areas), bool), np.ones(count, bool)])
        self._held = Objects.concatenate([added, Objects(kept, np.zeros((count, len(FEATURES))), _NONE)])
        self._added = []

    def release(self, horizon: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the polygons that nothing can change any more, valid and single, and their features.

        No polygon that is added later may reach above the row `horizon`.
        """
        self._take_in()
        held = self._held
        lefts, tops, _, bottoms = shapely.bounds(held.polygons).T
        ranks = np.argsort(np.lexsort((lefts.round(4), tops.round(4), self._ranks)))
        pairs = by_rank(near_pairs(held.polygons, 2 * self._reach), ranks)
        yielding, firm = pairs
        is_complete = ~(bottoms + 2 * self._reach >= horizon)
        waits = ~is_complete & ~self._is_settled
        while len(blocked := yielding[waits[firm] & ~waits[yielding] & ~self._is_settled[yielding]]):
            waits[blocked] = True
        polygons = settle(held.polygons, ~self._is_settled & ~waits, pairs, self._reach, self._square, held.no_data)

        stays = waits | ~is_complete
        stays[firm[waits[yielding]]] = True
        is_drawn = np.isfinite(self._ranks)
        self.top = np.nanmin(tops[stays & is_drawn], initial=horizon)
        no_data = held.no_data[shapely.bounds(held.no_data)[:, 3] >= self.top - self._reach]
        self._held = Objects(polygons[stays], held.features[stays], no_data)
        self._ranks = self._ranks[stays]
        self._is_settled = ~waits[stays]
        parts, owners = polygon_parts(polygons[is_drawn & ~stays])
        return parts, held.features[is_drawn & ~stays][owners]
