"""Cutting examples from a raster and its labels, within a bound on memory."""

import math

import numpy as np
import shapely

from ..arrays import dilate
from ..geometry.ground import centres
from ..geometry.polygons import as_array, clip, polygon_parts, rasterize_window
from ..geometry.windows import WINDOW, Window
from ..imagery.ortho import Ortho
from ..labels.layers import NEGATIVE, POSITIVE, UNKNOWN, Labels
from .examples import Example

MOST_WINDOWS = 160
_MARGIN = 32
_MOST_CANDIDATES = 20_000


class Sampler:
    """`complete` says that all structures in the region are labelled, so that the rest is background."""

    def __init__(self, ortho: Ortho, labels: Labels, complete: bool) -> None:
        polygons, owners = polygon_parts(ortho.to_grid(labels.shapes))
        classes = labels.classes[owners]
        inside = np.flatnonzero(~shapely.is_empty(clip(polygons, ortho.region)))
        # Structures are burned last, so that they win over background drawn around them.
        inside = inside[np.argsort(classes[inside] == POSITIVE, kind="stable")]
        self.ortho, self.coarse, self.complete = ortho, labels.coarse, complete and not labels.coarse
        self.polygons, self.classes = polygons[inside], classes[inside]
        self._tree = shapely.STRtree(self.polygons)

    def windows(self, rng: np.random.Generator) -> list[Window]:
        """Those with labels, and where all is labelled some others. Each is cut down to the region."""
        region = self.ortho.region
        bounds = Window.around(region)
        skip = math.ceil(math.sqrt(math.prod(bounds.shape) / WINDOW**2 / _MOST_CANDIDATES))
        lattice = np.mgrid[bounds.left : bounds.right : WINDOW * skip, bounds.top : bounds.bottom : WINDOW * skip]
        origin = np.array([bounds.left, bounds.top]) // _MARGIN * _MARGIN

        def touched(points: np.ndarray) -> set[tuple[int, int]]:
            corners = np.unique((points - origin) // WINDOW, axis=0).astype(int) * WINDOW + origin
            shapely.prepare(region)
            return set(map(tuple, corners[shapely.intersects(region, shapely.box(*corners.T, *(corners + WINDOW).T))]))

        said = self.polygons[self.classes != UNKNOWN]
        points = lattice.reshape(2, -1).T
        within = (
            points[self._tree.query(shapely.points(points), predicate="intersects")[0]]
            if not self.coarse
            else points[:0]
        )
        labelled = touched(np.vstack([centres(said), shapely.get_coordinates(shapely.envelope(said)), within]))
        edge = shapely.get_coordinates(shapely.segmentize(region, WINDOW / 2))
        others = touched(np.vstack([points, edge])) - labelled if self.complete else set()
        first, second = (rng.permutation(sorted(each)).tolist() for each in (labelled, others))
        chosen = first[: MOST_WINDOWS - min(len(second), MOST_WINDOWS // 4)]
        chosen += second[: MOST_WINDOWS - len(chosen)]
        limit = Window.around(region, _MARGIN)
        windows = [Window(top, left, top + WINDOW, left + WINDOW).intersection(limit) for left, top in sorted(chosen)]
        return [each for each in windows if 0 not in each.shape]

    def example(self, window: Window) -> Example:
        outer = window.expand(_MARGIN)
        picture, near = self.ortho.read(outer), np.sort(self._tree.query(outer.box))
        instances = rasterize_window(self.polygons[near], outer)
        classes = np.append(NEGATIVE if self.complete else UNKNOWN, self.classes[near])[instances]
        ours = picture.valid & (rasterize_window(as_array(self.ortho.region & window.box), outer) > 0)
        return Example(picture, instances * (classes == POSITIVE), ours & (classes != UNKNOWN), self.coarse, ours)


def surroundings(example: Example, reach: int) -> np.ndarray:
    """The unlabelled pixels within `reach` of a labelled structure."""
    return dilate(example.instances > 0, reach) & example.ground & ~example.known
