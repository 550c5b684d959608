"""Regularising a whole layer in any CRS, with or without a raster's edges."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from ..errors import DrfError
from ..geometry.ground import Crs, Shapes, centres, ground_jacobians
from ..geometry.polygons import (
    affine,
    gather_parts,
    keep_non_polygons,
    largest_parts,
    polygon_parts,
    repair_polygons,
    scaled,
)
from ..geometry.tables import Table
from ..geometry.windows import WINDOW, Window
from ..imagery.grid import GridRule
from ..imagery.ortho import Ortho
from ..imagery.source import footprint
from ..options import TOLERANCE
from ..outlines.adjacency import components
from ..outlines.coverage import SLIVER_M, by_rank, near_pairs, settle
from ..outlines.edges import Edges, find_edges
from ..outlines.gaps import fill_new_holes, rejoin
from ..outlines.regularising import EdgeFinder, Squaring, densified, regularise
from ..progress import SILENT, Progress

# The numbers below were set by judgement.

#: Two polygons count as apart if they overlap by no more than this share of the smaller.
_NEGLIGIBLE_OVERLAP = 0.01
#: How many polygons are regularised between two reports of progress.
_POLYGONS_PER_BATCH = 3000
#: The grid on which a raster's edges are found.
EDGE_GRID = GridRule(0.3, 0.5, on_ground=True)
#: The side of the parts in which a raster is read, and their margin, in pixels of that grid.
_READ_SIDE = 2 * WINDOW
_READ_MARGIN = 8


def _transform_each(
    polygons: np.ndarray, matrices: np.ndarray, old_origins: np.ndarray, new_origins: np.ndarray
) -> np.ndarray:
    """Apply to each polygon its own 2 × 2 matrix about its old origin, and move that to its new origin."""
    points, owner = shapely.get_coordinates(polygons, return_index=True)
    moved = np.einsum("nij,nj->ni", matrices[owner], points - old_origins[owner]) + new_origins[owner]
    return shapely.set_coordinates(polygons.copy(), moved)


def _edges_in(ortho: Ortho, points: np.ndarray, progress: Progress) -> Edges:
    """Return a raster's edges at points in working pixels. Only the parts of it that hold points are read."""
    edges = Edges(np.zeros_like(points), points.copy())
    corners = _READ_SIDE * (points.real // _READ_SIDE + 1j * (points.imag // _READ_SIDE))
    order = np.lexsort((corners.real, corners.imag))
    for members in np.split(order, np.flatnonzero(np.diff(corners[order])) + 1):
        progress.report(0)
        places = points[members]
        box = shapely.box(places.real.min(), places.imag.min(), places.real.max(), places.imag.max())
        window = Window.around(box).expand(_READ_MARGIN)
        origin = window.left + 1j * window.top
        found = find_edges(ortho.read(window).pixels[..., 1], places - origin)
        edges.votes[members] = found.votes
        edges.points[members] = found.points + origin
    return edges


@dataclass(frozen=True)
class _Regulariser:
    """It scales polygons so that any tolerance becomes the default one, which `regularise` works to."""

    tolerance: float
    squaring: Squaring

    @property
    def _zoom(self) -> float:
        return TOLERANCE.default / self.tolerance

    def _in_batches(
        self, polygons: np.ndarray, pairs: np.ndarray, edges: EdgeFinder | None, progress: Progress
    ) -> np.ndarray:
        """Regularise polygons that are scaled already. Those that touch are in one batch, unless they are too many."""
        groups = components(len(polygons), *pairs)
        order = np.lexsort((shapely.bounds(polygons)[:, 1], groups))
        pairs = np.argsort(order)[pairs]
        drawn = polygons.copy()
        for rows in progress.slices(len(polygons), _POLYGONS_PER_BATCH):
            within = pairs[:, ((pairs >= rows.start) & (pairs < rows.stop)).all(0)] - rows.start
            drawn[order[rows]] = regularise(densified(polygons[order[rows]]), within, edges, self.squaring)
        return drawn

    def on_ground(self, polygons: np.ndarray, crs: Crs | None, pairs: np.ndarray, progress: Progress) -> np.ndarray:
        """Regularise each group of touching polygons in metres around a place of its own."""
        groups = components(len(polygons), *pairs)
        origins = centres(polygons)[np.unique(groups, return_index=True)[1]][groups]
        to_metres = ground_jacobians(origins, crs) * self._zoom
        # The groups stay about where they were, so that few walls of different groups need comparing.
        places = origins * np.abs(to_metres).max(initial=0)
        drawn = self._in_batches(_transform_each(polygons, to_metres, origins, places), pairs, None, progress)
        return _transform_each(drawn, np.linalg.inv(to_metres), places, origins)

    def on_picture(self, shapes: Shapes, ortho: Ortho, pairs: np.ndarray, progress: Progress) -> np.ndarray:
        """Regularise polygons on a raster's working grid, with its edges."""
        scale = ortho.grid.metres * self._zoom

        def edges(points: np.ndarray) -> Edges:
            found = _edges_in(ortho, points / scale, progress)
            return Edges(found.votes, found.points * scale)

        in_pixels = affine(shapes.to_crs(ortho.crs), np.linalg.inv(ortho.grid.transform))
        drawn = self._in_batches(scaled(largest_parts(repair_polygons(in_pixels)), scale), pairs, edges, progress)
        return Shapes(ortho.to_crs(scaled(drawn, 1 / scale)), ortho.crs).to_crs(shapes.crs)

    def fitted_together(
        self, drawn: np.ndarray, originals: np.ndarray, touching: np.ndarray, progress: Progress
    ) -> np.ndarray:
        """Make the drawn polygons meet exactly, but for those whose originals overlapped. All are in about metres."""
        sizes = shapely.area(drawn)
        square = self.squaring is Squaring.ALWAYS
        touching = by_rank(touching[:, : 0 if square else None], np.argsort(np.argsort(sizes, kind="stable")))
        walls = shapely.intersection(*shapely.boundary(originals[touching]))
        drawn = rejoin(drawn, touching, walls, 2 * self.tolerance)
        reach = SLIVER_M / self._zoom
        everything = np.ones(len(drawn), bool)
        while True:
            progress.report(0)
            pairs = by_rank(near_pairs(drawn, 2 * reach), np.argsort(np.argsort(sizes, kind="stable")))
            overlaps = shapely.area(shapely.intersection(*originals[pairs]))
            pairs = pairs[:, overlaps <= _NEGLIGIBLE_OVERLAP * shapely.area(originals[pairs]).min(0)]
            fitted = settle(drawn, everything, pairs, reach, square, np.empty(0, object))
            # A sliver that was trimmed away entirely keeps its original shape, and its neighbours yield instead.
            vanished = shapely.is_empty(fitted)
            if np.isinf(sizes[vanished]).all():
                break
            drawn[vanished] = originals[vanished]
            sizes[vanished] = np.inf
        fitted[vanished] = originals[vanished]
        meeting = np.unique(touching)
        fitted[meeting] = fill_new_holes(fitted[meeting], originals[meeting])
        return fitted


def _among(pairs: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the pairs of polygons that are both in the mask `chosen`, numbered among those."""
    return (np.cumsum(chosen) - 1)[pairs[:, chosen[pairs].all(0)]]


def regularize_shapes(
    shapes: Shapes,
    tolerance: float,
    squaring: Squaring = Squaring.USUALLY,
    ortho: Ortho | None = None,
    progress: Progress = SILENT,
) -> Table:
    """Return a row for each of `shapes`, regularised to `tolerance` metres.

    Polygons that did not overlap still do not. Geometries that are not polygons are copied.
    """
    count = len(shapes.polygons)
    parts, owners = polygon_parts(repair_polygons(shapes.polygons))
    if len(parts):
        regulariser = _Regulariser(tolerance, squaring)
        # One frame for the whole layer is true enough for telling what touches.
        to_metres = np.eye(3)
        to_metres[:2, :2] = ground_jacobians(centres(parts[len(parts) // 2, None]), shapes.crs)[0]
        originals = repair_polygons(affine(parts, to_metres))
        pairs = near_pairs(originals, SLIVER_M)
        seen = np.zeros(len(parts), bool)
        drawn = parts.copy()
        if ortho:
            on_raster = shapely.union_all(footprint(ortho.source.info).near(replace(shapes, polygons=parts)))
            seen = shapely.intersects(parts, on_raster)
            if not seen.any():
                raise DrfError(f"No polygon of {shapes.name} lies on {ortho.name}. Check its position and both CRSs.")
            on_picture = Shapes(parts[seen], shapes.crs, shapes.name)
            drawn[seen] = regulariser.on_picture(on_picture, ortho, _among(pairs, seen), progress.part(0, 0.7))
        drawn[~seen] = regulariser.on_ground(parts[~seen], shapes.crs, _among(pairs, ~seen), progress.part(0, 0.7))
        in_metres = affine(drawn, to_metres)
        in_metres = np.where(shapely.is_valid(in_metres), in_metres, originals)
        fitted = regulariser.fitted_together(in_metres, originals, pairs, progress.part(0.7, 1))
        parts, index = polygon_parts(affine(fitted, np.linalg.inv(to_metres)))
        owners = owners[index]
    polygons = repair_polygons(gather_parts(parts, owners, count))
    return Table(keep_non_polygons(polygons, shapes.polygons), {}, np.arange(count))
