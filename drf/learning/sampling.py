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

# These numbers were set by judgement.
#: The most windows that become examples, which bounds memory.
MAX_WINDOWS = 160
#: Up to this many of them are reserved for windows without labels, where those are known to be background.
_BACKGROUND_WINDOWS = MAX_WINDOWS // 4
#: The context that is read around a window, in pixels. Windows also start on multiples of it.
_MARGIN = 32
#: About the most points that are laid over the region in search of windows.
_MAX_GRID_POINTS = 20_000


class Sampler:
    """Chooses windows of a raster, and reads them as examples.

    `complete` says that all structures in the raster's region are labelled, so that the rest is background.
    """

    def __init__(self, ortho: Ortho, labels: Labels, complete: bool) -> None:
        polygons, label_numbers = polygon_parts(ortho.to_grid(labels.shapes))
        classes = labels.classes[label_numbers]
        inside = np.flatnonzero(~shapely.is_empty(clip(polygons, ortho.region)))
        # Structures are burned last, so that they win over background drawn around them.
        burn_order = inside[np.argsort(classes[inside] == POSITIVE, kind="stable")]
        self.ortho = ortho
        self.is_site_grid = labels.is_site_grid
        self.complete = complete and not labels.is_site_grid
        self.polygons = polygons[burn_order]
        self.classes = classes[burn_order]
        self._tree = shapely.STRtree(self.polygons)

    def windows(self, rng: np.random.Generator) -> list[Window]:
        """Return a sample of the windows with labels and, if `complete`, of the others, cropped to the region."""
        region = self.ortho.region
        bounds = Window.around(region)
        origin = np.array([bounds.left, bounds.top]) // _MARGIN * _MARGIN
        grid_points = _grid_points(bounds)
        labelled = self._corners_at(self._label_points(grid_points), origin)
        background: set[tuple[int, int]] = set()
        if self.complete:
            # Points on the boundary find the parts of the region that fall between the grid's points.
            boundary_points = shapely.get_coordinates(shapely.segmentize(region, WINDOW / 2))
            background = self._corners_at(np.vstack([grid_points, boundary_points]), origin) - labelled

        shuffled_labelled = rng.permutation(sorted(labelled)).tolist()
        shuffled_background = rng.permutation(sorted(background)).tolist()
        reserved = min(len(background), _BACKGROUND_WINDOWS)
        chosen = shuffled_labelled[: MAX_WINDOWS - reserved]
        chosen += shuffled_background[: MAX_WINDOWS - len(chosen)]
        limit = Window.around(region, _MARGIN)
        windows = [Window(top, left, top + WINDOW, left + WINDOW).intersection(limit) for left, top in sorted(chosen)]
        return [window for window in windows if 0 not in window.shape]

    def _label_points(self, grid_points: np.ndarray) -> np.ndarray:
        """Return the labels' centres, the corners of their bounding boxes, and the grid points inside them."""
        labelled = self.polygons[self.classes != UNKNOWN]
        points = [centres(labelled), shapely.get_coordinates(shapely.envelope(labelled))]
        if not self.is_site_grid:  # a large polygon can cover windows that hold none of its other points
            inside, _ = self._tree.query(shapely.points(grid_points), predicate="intersects")
            points.append(grid_points[inside])
        return np.vstack(points)

    def _corners_at(self, points: np.ndarray, origin: np.ndarray) -> set[tuple[int, int]]:
        """Return the (left, top) of the windows, counted from `origin`, that hold a point and meet the region."""
        indices = np.unique((points - origin) // WINDOW, axis=0).astype(int)
        corners = indices * WINDOW + origin
        left, top = corners.T
        boxes = shapely.box(left, top, left + WINDOW, top + WINDOW)
        shapely.prepare(self.ortho.region)
        return set(map(tuple, corners[shapely.intersects(self.ortho.region, boxes)]))

    def example(self, window: Window) -> Example:
        """Read a window with a margin of context, and burn the labels onto it."""
        outer = window.expand(_MARGIN)
        picture = self.ortho.read(outer)
        nearby = np.sort(self._tree.query(outer.box))
        # Each pixel has its polygon's number from 1, or 0 outside all of them.
        numbers = rasterize_window(self.polygons[nearby], outer)
        outside_class = NEGATIVE if self.complete else UNKNOWN
        classes = np.append(np.intp(outside_class), self.classes[nearby])[numbers]
        in_region = rasterize_window(as_array(self.ortho.region & window.box), outer) > 0
        ground = picture.valid & in_region
        instances = numbers * (classes == POSITIVE)
        known = ground & (classes != UNKNOWN)
        return Example(picture, instances, known, self.is_site_grid, ground)


def _grid_points(bounds: Window) -> np.ndarray:
    """Return (x, y) points over `bounds`: one per window, or fewer if those would be too many."""
    window_count = math.prod(bounds.shape) / WINDOW**2
    spacing = WINDOW * math.ceil(math.sqrt(window_count / _MAX_GRID_POINTS))
    grid = np.mgrid[bounds.left : bounds.right : spacing, bounds.top : bounds.bottom : spacing]
    return grid.reshape(2, -1).T


def surroundings(example: Example, reach: int) -> np.ndarray:
    """Return a mask of the unlabelled ground within `reach` pixels of a labelled structure."""
    return dilate(example.instances > 0, reach) & example.ground & ~example.known
