"""A small town that the project draws itself: an orthophoto with exact truth, for the demo and the tests.

Lengths are in metres, and colours are red, green and blue from 0 to 255. All are chosen by eye, and none is tuned.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import rasterio
import shapely
from scipy import ndimage
from shapely.affinity import rotate, translate

from drf.geometry.polygons import affine, as_array, rasterize_polygons
from drf.geometry.tables import Table
from drf.io.crs import parse_crs
from drf.io.drivers import write_tables

CRS = "EPSG:32633"
#: In metres.
PIXEL = 0.25
#: The coordinates of the top left corner.
_WEST = 500_000
_NORTH = 5_500_000
#: The direction towards the sun, with y downwards.
_SUN = np.array([0.6, 0.8])
#: What a shadow leaves of red, green and blue.
_SHADOW = (0.38, 0.4, 0.52)
_STREET_SPACING = 68
_HOUSE_SPACING = 23
#: The share of the houses that have a second wing.
_WING_SHARE = 0.35
#: Square metres of the whole picture for each tree that is tried anywhere, and for each that is tried in the wood.
_M2_PER_SCATTERED_TREE = 400
_M2_PER_WOOD_TREE = 250
_M2_PER_ROOF_VENT = 120

_ROOFS = [(176, 92, 68), (150, 78, 62), (112, 114, 122), (190, 118, 88), (88, 90, 98), (168, 166, 162)]
_WAREHOUSE_ROOF = (205, 208, 212)
_CHIMNEY = (215, 210, 205)
_VENT = (225, 228, 232)
_GRASS = (92, 116, 70)
_FOLIAGE = (58, 86, 48)
_ASPHALT = (122, 122, 124)
_PAVEMENT = (168, 164, 154)
_DRIVEWAY = (160, 156, 148)
_YARD = (138, 136, 132)

#: Turns a shape from the upright street plan to its place in the picture.
Placement = Callable[[shapely.Geometry], shapely.Geometry]


@dataclass(frozen=True)
class Town:
    #: Bytes shaped (3, rows, columns).
    pixels: np.ndarray
    transform: rasterio.Affine
    buildings: np.ndarray

    def save(self, folder: Path) -> tuple[Path, Path]:
        """Write the orthophoto and the buildings, and return their paths."""
        folder.mkdir(parents=True, exist_ok=True)
        ortho = folder / "ortho.tif"
        truth = folder / "buildings.gpkg"
        size = dict(zip(("count", "height", "width"), self.pixels.shape, strict=True))
        with rasterio.open(
            ortho, "w", "GTiff", dtype="uint8", crs=CRS, transform=self.transform, tiled=True, **size
        ) as out:
            out.write(self.pixels)
        write_tables(truth, [Table(self.buildings, {"number": np.arange(len(self.buildings))})], parse_crs(CRS))
        return ortho, truth


class _Canvas:
    """A square picture that starts as a meadow. Shapes are in metres from its top left corner, with y downwards."""

    def __init__(self, side: float, rng: np.random.Generator) -> None:
        self.rng = rng
        self.shape = (round(side / PIXEL),) * 2
        tint = self.noise(60)[..., None] * [7, 5, 4]
        texture = self.noise(8) * 3 + self.noise(1) * 4
        self.image = tint + texture[..., None] + np.array(_GRASS)
        self.leaf_brightness = self.noise(2) * 0.22 + 1

    def noise(self, grain: int) -> np.ndarray:
        """Return smooth noise of about unit variance, with features of `grain` pixels."""
        white = self.rng.standard_normal(np.array(self.shape) // grain + 2)
        coarse = ndimage.gaussian_filter(white, 0.8)
        enlarged = ndimage.zoom(coarse / coarse.std(), grain, order=1)
        return enlarged[: self.shape[0], : self.shape[1]]

    def pixels_under(self, shape: shapely.Geometry) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and the columns of the pixels that a shape covers."""
        bounds = np.array(shape.bounds) / PIXEL + [0, 0, 1, 1]
        left, top, right, bottom = bounds.clip(0, self.shape[0]).astype(int)
        local = affine(as_array(shape), np.array([[1 / PIXEL, 0, -left], [0, 1 / PIXEL, -top]]))
        rows, columns = rasterize_polygons(local, (bottom - top, right - left)).nonzero()
        return rows + top, columns + left

    def paint(self, shape: shapely.Geometry, colour: object) -> None:
        rows, columns = self.pixels_under(shape)
        self.image[rows, columns] = np.array(colour) + self.rng.normal(0, 3, (len(rows), 1))

    def cast_shadow(self, shape: shapely.Geometry, height: float) -> None:
        steps = [translate(shape, *(-_SUN * height * share)) for share in np.linspace(0, 0.6, 6)]
        self.image[self.pixels_under(shapely.union_all(steps))] *= _SHADOW

    def tree(self, centre: np.ndarray, radius: float) -> None:
        boughs = shapely.points(centre + self.rng.normal(0, radius / 3, (6, 2)))
        crown = shapely.union_all(shapely.buffer(boughs, radius / 1.6))
        self.cast_shadow(crown, radius * 1.5)
        rows, columns = self.pixels_under(crown)
        from_centre = np.column_stack([columns, rows]) * PIXEL - centre
        sunlight = 1 + from_centre @ _SUN / radius * 0.25
        self.image[rows, columns] = np.outer(sunlight * self.leaf_brightness[rows, columns], _FOLIAGE)

    def pitched_roof(self, wing: shapely.Polygon, colour: np.ndarray) -> None:
        """Paint two slopes and a chimney on a rectangle. The ridge is parallel to its first side."""
        a, b, c, d = np.array(wing.exterior.coords)[:4]
        ridge_ends = ((b + c) / 2, (a + d) / 2)
        for eave, ridge in (((a, b), ridge_ends), ((c, d), ridge_ends[::-1])):
            downhill = eave[1] - ridge[0]
            sunlight = 1 + 0.2 * downhill @ _SUN / np.hypot(*downhill)
            self.paint(shapely.Polygon([*eave, *ridge]), colour * sunlight)
        chimney = shapely.Point((a + c) / 2 + 1).buffer(0.35, cap_style="square")
        self.paint(chimney, _CHIMNEY)

    def flat_roof(self, roof: shapely.Polygon, colour: object) -> None:
        """Paint a roof with a darker rim, and vents."""
        self.paint(roof, np.array(colour) * 0.8)
        self.paint(roof.buffer(-0.5), colour)
        vent_count = int(roof.area / _M2_PER_ROOF_VENT)
        for point in self.rng.uniform(roof.bounds[:2], roof.bounds[2:], (vent_count, 2)):
            vent = shapely.Point(point).buffer(0.7, cap_style="square")
            if roof.buffer(-2).contains(vent):
                self.cast_shadow(vent, 1)
                self.paint(vent, _VENT)

    def photograph(self) -> np.ndarray:
        """Return the picture, a little blurred, as bytes shaped (3, rows, columns)."""
        blurred = ndimage.gaussian_filter(self.image, (0.7, 0.7, 0))
        return blurred.clip(5, 250).astype(np.uint8).transpose(2, 0, 1).copy()


def _rectangle(x: float, y: float, width: float, depth: float) -> shapely.Polygon:
    """Return a rectangle with its centre at `x` and `y`."""
    return translate(shapely.Polygon([(0, 0), (width, 0), (width, depth), (0, depth)]), x - width / 2, y - depth / 2)


def _draw_roads(canvas: _Canvas, placed: Placement, side: float, streets: np.ndarray) -> shapely.Geometry:
    """Draw a street at each y in `streets`, and one across them. Return their asphalt."""
    parallel = shapely.box(-side, streets - 3, 2 * side, streets + 3)
    crossing = _rectangle(side * 0.2, 0, 6, 4 * side)
    roads = placed(shapely.union_all([*parallel, crossing]))
    canvas.paint(roads.buffer(1.3), _PAVEMENT)
    canvas.paint(roads, _ASPHALT)
    return roads


def _draw_warehouse(canvas: _Canvas, placed: Placement, x: float, y: float) -> tuple[shapely.Polygon, shapely.Polygon]:
    """Draw a warehouse in a paved yard, and return both."""
    upright = _rectangle(x, y, 48, 30)
    warehouse = placed(upright)
    yard = placed(upright.buffer(9, join_style="mitre"))
    canvas.paint(yard, _YARD)
    canvas.cast_shadow(warehouse, 8)
    canvas.flat_roof(warehouse, _WAREHOUSE_ROOF)
    return warehouse, yard


def _draw_courtyard_building(canvas: _Canvas, placed: Placement, x: float, y: float) -> shapely.Polygon:
    """Draw four wings around a courtyard, and return their footprint."""
    width = 38
    wing_depth = 11
    square = _rectangle(x, y, width, width)
    footprint = placed(square - square.buffer(-wing_depth))
    canvas.cast_shadow(footprint, 8)
    top_wing = _rectangle(x, y - (width - wing_depth) / 2, width, wing_depth)
    for quarter in range(4):
        wing = rotate(top_wing, 90 * quarter, square.centroid)
        canvas.pitched_roof(placed(wing), np.array(_ROOFS[0]))
    return footprint


def _draw_houses(
    canvas: _Canvas, placed: Placement, side: float, streets: np.ndarray, occupied: shapely.Geometry
) -> list[shapely.Polygon]:
    """Draw houses on both sides of each street, except in the wood and on `occupied`. Return their footprints."""
    rng = canvas.rng
    building_land = shapely.box(4, 4, side * 0.84, side - 4)
    plots = np.arange(-side / 4, side * 1.25, _HOUSE_SPACING)
    houses = []
    for street, x, direction in product(streets, plots, (-1, 1)):
        y = street + direction * rng.uniform(14, 18)
        width = rng.uniform(10, 16)
        depth = rng.uniform(8, 10.5)
        wings = [_rectangle(x, y, width, depth)]
        if rng.random() < _WING_SHARE:
            rear_wing = _rectangle(x + width / 2 - 3.5, y + direction * 5.5, 10, 7)
            wings.insert(0, rotate(rear_wing, 90))
        wings = [placed(each) for each in wings]
        house = shapely.union_all(wings).simplify(0.01)
        colour = np.array(_ROOFS[rng.integers(len(_ROOFS))])
        if building_land.contains(house) and not occupied.intersects(house):
            driveway = shapely.box(x - 4, street + direction * 4, x - 1, y)
            canvas.paint(placed(driveway), _DRIVEWAY)
            canvas.cast_shadow(house, 5)
            for wing in wings:
                canvas.pitched_roof(wing, colour)
            houses.append(house)
    return houses


def _draw_trees(canvas: _Canvas, side: float, occupied: shapely.Geometry) -> None:
    """Draw scattered trees and the wood, except on `occupied`."""
    rng = canvas.rng
    scattered = rng.uniform(0, side, (int(side**2 / _M2_PER_SCATTERED_TREE), 2))
    wood = rng.uniform((side * 0.88, 0), side, (int(side**2 / _M2_PER_WOOD_TREE), 2))
    centres = np.vstack([scattered, wood])
    shapely.prepare(occupied)
    for centre in centres[~shapely.contains_xy(occupied, *centres.T)]:
        canvas.tree(centre, rng.uniform(2, 4.5))


def draw_town(seed: int = 0, side: float = 320) -> Town:
    """Draw a square of `side` metres: streets of houses, a warehouse, a courtyard building, and a wood in the east."""
    rng = np.random.default_rng(seed)
    canvas = _Canvas(side, rng)
    placed = partial(rotate, angle=rng.uniform(8, 20), origin=(side / 2, side / 2))
    streets = np.arange(-side / 4, side * 1.25, _STREET_SPACING)
    roads = _draw_roads(canvas, placed, side, streets)
    # The two large buildings stand halfway between two streets, as near the middle as they can.
    between_streets = streets + _STREET_SPACING / 2
    y = between_streets[np.abs(between_streets - side / 2).argmin()]
    warehouse, yard = _draw_warehouse(canvas, placed, side * 0.38, y)
    courtyard_building = _draw_courtyard_building(canvas, placed, side * 0.62, y)
    occupied = shapely.union_all([roads.buffer(3), yard, courtyard_building.convex_hull.buffer(4)])
    buildings = [warehouse, courtyard_building, *_draw_houses(canvas, placed, side, streets, occupied)]
    _draw_trees(canvas, side, shapely.union_all([occupied, *shapely.buffer(buildings, 6)]))
    transform = rasterio.Affine(PIXEL, 0, _WEST, 0, -PIXEL, _NORTH)
    to_map = np.array([[1, 0, transform.c], [0, -1, transform.f]])
    return Town(canvas.photograph(), transform, affine(as_array(*buildings), to_map))
