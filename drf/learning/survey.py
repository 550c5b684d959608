"""Choosing a few blocks that stand for all the kinds of ground in a raster. The work does not grow with its size."""

import math

import numpy as np
import shapely

from ..arrays import sigmoid
from ..geometry.polygons import as_array, polygon_parts
from ..geometry.windows import Window
from ..imagery.ortho import Picture
from ..models.network import NetworkModel
from ..network.architecture import SITE

# These numbers were set by judgement.
#: The most blocks that are looked at.
MAX_CANDIDATES = 256
#: The most points that are laid over a region in search of them.
_MAX_LATTICE_POINTS = 200_000
_INSET_PIXELS = 0.25
#: A block's weight if the default model finds nothing in it. One that is a quarter built-up has 0.5 more.
_EMPTY_WEIGHT = 0.03


def candidate_blocks(region: shapely.Geometry, side: int) -> list[Window]:
    """Return blocks from all over a region, with corners on multiples of `side`, row by row."""
    bounds = Window.around(region, side).in_cells(side)
    step = math.ceil(math.sqrt(math.prod(bounds.shape) / _MAX_LATTICE_POINTS))
    rows, columns = np.mgrid[bounds.top : bounds.bottom : step, bounds.left : bounds.right : step].reshape(2, -1)
    shapely.prepare(region)
    inside = shapely.contains_xy(region, (columns + 0.5) * side, (rows + 0.5) * side)
    # These find the edges of a small region, and parts that fall between the lattice's points.
    parts, _ = polygon_parts(as_array(region))
    points = shapely.get_coordinates(shapely.point_on_surface(parts))
    if inside.sum() < MAX_CANDIDATES:
        # Shrunk a little, so that no point lies in a block that only touches the region.
        shrunk = shapely.buffer(region, -_INSET_PIXELS, quad_segs=1)
        points = np.vstack([points, shapely.get_coordinates(shapely.segmentize(shrunk, side * step / 2))])
    places = np.unique(np.vstack([np.column_stack([rows, columns])[inside], points[:, ::-1] // side]), axis=0)
    if len(places) > MAX_CANDIDATES:
        places = places[np.sort(np.random.default_rng(0).choice(len(places), MAX_CANDIDATES, replace=False))]
    corners = places.astype(int) * side
    return [Window(top, left, top + side, left + side) for top, left in corners.tolist()]


def describe_ground(model: NetworkModel, picture: Picture) -> tuple[np.ndarray, float]:
    """Return a picture's colours and how a model sees it, and a weight for how much there is to learn from it."""
    valid = picture.valid[::SITE, ::SITE]
    colours = picture.pixels[::SITE, ::SITE][valid].astype(np.float32)
    if not len(colours):
        return np.zeros(0), 0.0
    association, outline, _ = sigmoid(model.outputs(picture).planes(SITE))[:, valid]
    built = association.mean()
    # The ground's own colour stands in where there is no roof.
    roof_colour = np.average(colours, axis=0, weights=association + 1e-3)
    doubt = (association * (1 - association)).mean()
    # A block of halls has few outlines for its roofs.
    large_roofs = (association * (1 - outline)).mean() ** 2
    features = [*colours.mean(0), colours.std(), *roof_colour, *np.sqrt([built, doubt, large_roofs])]
    return np.array(features), float(valid.mean() * (_EMPTY_WEIGHT + math.sqrt(built)))


def representatives(features: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    """Return up to `count` rows of features such that every row, by its weight, has a chosen one near it.

    Each choice is the one that shortens the weighted distances the most (greedy k-medoids).

    >>> sorted(representatives(np.array([[0.0], [0.1], [0.2], [9.0]]), np.array([1, 2, 1, 1]), 2))
    [1, 3]
    """
    scaled = (features - features.mean(0)) / (features.std(0) + 1e-9)
    distances = np.linalg.norm(scaled[:, None] - scaled, axis=2)
    nearest = np.full(len(features), np.inf)
    chosen: list[int] = []
    for _ in range(min(count, len(features))):
        costs = np.minimum(distances, nearest) @ weights
        costs[chosen] = np.inf
        chosen.append(int(costs.argmin()))
        nearest = np.minimum(nearest, distances[chosen[-1]])
    return chosen
