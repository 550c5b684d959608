"""Keeping drawn polygons off each other and off no-data, as they come in from the top of a raster down."""

import numpy as np
import shapely

from ..geometry.polygons import polygon_parts, subtract_all
from .objects import Objects
from .regularising import intersecting_pairs, trim_overlaps


class Trimmer:
    """Holds each polygon until all that can touch it have come in. Of two that overlap, the smaller is trimmed."""

    def __init__(self) -> None:
        self._objects: list[Objects] = []
        #: The positions of the polygons that were released already, and are held only to trim others.
        self._released = np.empty(0, int)

    def add(self, objects: Objects) -> None:
        self._objects.append(objects)

    def release(self, horizon: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the polygons that end above the row `horizon`, trimmed, valid and single, and their features.

        No polygon that is added later may reach above `horizon`.
        """
        held = Objects.concatenate(self._objects)
        _, tops, _, bottoms = shapely.bounds(held.polygons).T
        waiting = bottoms >= horizon
        ready = ~waiting
        ready[self._released] = False
        smaller, larger = intersecting_pairs(held.polygons)
        to_trim = ready[smaller]
        trimmed = trim_overlaps(held.polygons, smaller[to_trim], held.polygons[larger[to_trim]])
        polygons, owners = polygon_parts(subtract_all(trimmed[ready], held.no_data))

        # Keep whatever may touch a polygon that is waiting or still to come.
        first_needed_row = tops[waiting].min(initial=horizon)
        kept = bottoms >= first_needed_row
        no_data_bottoms = shapely.bounds(held.no_data)[:, 3]
        no_data = held.no_data[no_data_bottoms >= first_needed_row]
        self._objects = [Objects(held.polygons[kept], held.features[kept], no_data)]
        self._released = np.flatnonzero(~waiting[kept])
        return polygons, held.features[ready][owners]
