"""Keeping drawn polygons off each other and off no-data, as they come in from the top of a raster down."""

import numpy as np
import shapely

from ..geometry.polygons import polygon_parts, subtract_all
from .objects import Objects
from .regularising import meeting_pairs, trim_overlaps


class Trimmer:
    """Holds each polygon until all that can meet it have come in. Of two that overlap, the smaller gives way."""

    def __init__(self) -> None:
        self._objects: list[Objects] = []
        #: The objects held that were released already, and stay only as neighbours of others.
        self._released = np.empty(0, int)

    def add(self, objects: Objects) -> None:
        self._objects.append(objects)

    def release(self, horizon: float) -> tuple[np.ndarray, np.ndarray]:
        """Valid, single polygons and their features, given that nothing above `horizon` is still to come."""
        held = Objects.concatenate(self._objects)
        _, tops, _, bottoms = shapely.bounds(held.polygons).T
        waiting = bottoms >= horizon
        due = ~waiting
        due[self._released] = False
        index, other = meeting_pairs(held.polygons)
        apart = trim_overlaps(held.polygons, index[due[index]], held.polygons[other[due[index]]])
        polygons, owners = polygon_parts(subtract_all(apart[due], held.voids))
        needed = tops[waiting].min(initial=horizon)
        kept, voids = bottoms >= needed, held.voids[shapely.bounds(held.voids)[:, 3] >= needed]
        self._objects = [Objects(held.polygons[kept], held.features[kept], voids)]
        self._released = np.flatnonzero(~waiting[kept])
        return polygons, held.features[due][owners]
