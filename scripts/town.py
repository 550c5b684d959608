"""A small town that the project draws itself: an orthophoto with exact truth, for the demo and the tests."""

from dataclasses import dataclass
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

CRS, PIXEL = "EPSG:32633", 0.25
_ROOFS = [(176, 92, 68), (150, 78, 62), (112, 114, 122), (190, 118, 88), (88, 90, 98), (168, 166, 162)]
_SUN = np.array([0.6, 0.8])


@dataclass(frozen=True)
class Town:
    #: Bytes shaped (3, rows, columns).
    pixels: np.ndarray
    transform: rasterio.Affine
    buildings: np.ndarray

    def save(self, folder: Path) -> tuple[Path, Path]:
        folder.mkdir(parents=True, exist_ok=True)
        ortho, truth = folder / "ortho.tif", folder / "buildings.gpkg"
        size = dict(zip(("count", "height", "width"), self.pixels.shape, strict=True))
        with rasterio.open(
            ortho, "w", "GTiff", dtype="uint8", crs=CRS, transform=self.transform, tiled=True, **size
        ) as out:
            out.write(self.pixels)
        write_tables(truth, [Table(self.buildings, {"number": np.arange(len(self.buildings))})], parse_crs(CRS))
        return ortho, truth


class _Canvas:
    """Shapes are in metres from the top left corner, with y downwards."""

    def __init__(self, side: float, rng: np.random.Generator) -> None:
        self.rng, self.shape = rng, (round(side / PIXEL),) * 2
        meadow = self.noise(60)[..., None] * [7, 5, 4] + (self.noise(8) * 3 + self.noise(1) * 4)[..., None]
        self.image, self.leaves = meadow + np.array([92, 116, 70]), self.noise(2) * 0.22 + 1

    def noise(self, grain: int) -> np.ndarray:
        coarse = ndimage.gaussian_filter(self.rng.standard_normal(np.array(self.shape) // grain + 2), 0.8)
        return ndimage.zoom(coarse / coarse.std(), grain, order=1)[: self.shape[0], : self.shape[1]]

    def under(self, shape: shapely.Geometry) -> tuple[np.ndarray, np.ndarray]:
        left, top, right, bottom = (np.array(shape.bounds) / PIXEL + [0, 0, 1, 1]).clip(0, self.shape[0]).astype(int)
        local = affine(as_array(shape), np.array([[1 / PIXEL, 0, -left], [0, 1 / PIXEL, -top]]))
        rows, columns = rasterize_polygons(local, (bottom - top, right - left)).nonzero()
        return rows + top, columns + left

    def paint(self, shape: shapely.Geometry, colour: object) -> None:
        where = self.under(shape)
        self.image[where] = np.array(colour) + self.rng.normal(0, 3, (len(where[0]), 1))

    def shade(self, shape: shapely.Geometry, height: float) -> None:
        steps = [translate(shape, *(-_SUN * height * share)) for share in np.linspace(0, 0.6, 6)]
        self.image[self.under(shapely.union_all(steps))] *= (0.38, 0.4, 0.52)

    def tree(self, centre: np.ndarray, radius: float) -> None:
        crown = shapely.union_all(
            shapely.buffer(shapely.points(centre + self.rng.normal(0, radius / 3, (6, 2))), radius / 1.6)
        )
        self.shade(crown, radius * 1.5)
        rows, columns = self.under(crown)
        lit = 1 + (np.column_stack([columns, rows]) * PIXEL - centre) @ _SUN / radius * 0.25
        self.image[rows, columns] = np.outer(lit * self.leaves[rows, columns], (58, 86, 48))

    def pitched_roof(self, wing: shapely.Polygon, colour: np.ndarray) -> None:
        a, b, c, d = np.array(wing.exterior.coords)[:4]
        for eave, ridge in (((a, b), ((b + c) / 2, (a + d) / 2)), ((c, d), ((a + d) / 2, (b + c) / 2))):
            facing = eave[1] - ridge[0]
            self.paint(shapely.Polygon([*eave, *ridge]), colour * (1 + 0.2 * facing @ _SUN / np.hypot(*facing)))
        self.paint(shapely.Point((a + c) / 2 + 1).buffer(0.35, cap_style="square"), (215, 210, 205))

    def flat_roof(self, roof: shapely.Polygon, colour: object) -> None:
        self.paint(roof, np.array(colour) * 0.8)
        self.paint(roof.buffer(-0.5), colour)
        for point in self.rng.uniform(roof.bounds[:2], roof.bounds[2:], (int(roof.area / 120), 2)):
            if roof.buffer(-2).contains(vent := shapely.Point(point).buffer(0.7, cap_style="square")):
                self.shade(vent, 1)
                self.paint(vent, (225, 228, 232))


def _rectangle(x: float, y: float, width: float, depth: float) -> shapely.Polygon:
    return translate(shapely.Polygon([(0, 0), (width, 0), (width, depth), (0, depth)]), x - width / 2, y - depth / 2)


def draw_town(seed: int = 0, side: float = 320) -> Town:
    """Streets of houses, a warehouse and a block with a courtyard, and a wood along the east side."""
    rng = np.random.default_rng(seed)
    canvas, buildings, middle = _Canvas(side, rng), [], (side / 2, side / 2)
    land, tilt = shapely.box(4, 4, side * 0.84, side - 4), rng.uniform(8, 20)

    def placed(shape: shapely.Geometry) -> shapely.Geometry:
        return rotate(shape, tilt, middle)

    streets = np.arange(-side / 4, side * 1.25, 68)
    roads = placed(
        shapely.union_all(
            [*shapely.box(-side, streets - 3, 2 * side, streets + 3), _rectangle(side * 0.2, 0, 6, 4 * side)]
        )
    )
    canvas.paint(roads.buffer(1.3), (168, 164, 154))
    canvas.paint(roads, (122, 122, 124))
    row = streets[np.abs(streets + 34 - side / 2).argmin()] + 34
    hall, block = _rectangle(side * 0.38, row, 48, 30), _rectangle(side * 0.62, row, 38, 38)
    yard = placed(hall.buffer(9, join_style="mitre"))
    canvas.paint(yard, (138, 136, 132))
    canvas.shade(placed(hall), 8)
    canvas.flat_roof(placed(hall), (205, 208, 212))
    ring = placed(block - block.buffer(-11))
    canvas.shade(ring, 8)
    for turn in range(4):
        wing = rotate(_rectangle(side * 0.62, row - 13.5, 38, 11), 90 * turn, block.centroid)
        canvas.pitched_roof(placed(wing), np.array(_ROOFS[0]))
    buildings += [placed(hall), ring]
    taken = shapely.union_all([roads.buffer(3), yard, ring.convex_hull.buffer(4)])
    for street in streets:
        for x, towards in ((x, towards) for x in np.arange(-side / 4, side * 1.25, 23) for towards in (-1, 1)):
            y, width, depth = street + towards * rng.uniform(14, 18), rng.uniform(10, 16), rng.uniform(8, 10.5)
            wings = [_rectangle(x, y, width, depth)]
            if rng.random() < 0.35:
                wings.insert(0, rotate(_rectangle(x + width / 2 - 3.5, y + towards * 5.5, 10, 7), 90))
            wings = [placed(each) for each in wings]
            house, colour = shapely.union_all(wings).simplify(0.01), np.array(_ROOFS[rng.integers(len(_ROOFS))])
            if land.contains(house) and not taken.intersects(house):
                canvas.paint(placed(shapely.box(x - 4, street + towards * 4, x - 1, y)), (160, 156, 148))
                canvas.shade(house, 5)
                for wing in wings:
                    canvas.pitched_roof(wing, colour)
                buildings.append(house)
    taken = shapely.union_all([taken, *shapely.buffer(buildings, 6)])
    shapely.prepare(taken)
    spots = np.vstack(
        [rng.uniform(0, side, (int(side**2 / 400), 2)), rng.uniform((side * 0.88, 0), side, (int(side**2 / 250), 2))]
    )
    for spot in spots[~shapely.contains_xy(taken, *spots.T)]:
        canvas.tree(spot, rng.uniform(2, 4.5))
    pixels = ndimage.gaussian_filter(canvas.image, (0.7, 0.7, 0)).clip(5, 250).astype(np.uint8).transpose(2, 0, 1)
    transform = rasterio.Affine(PIXEL, 0, 500_000, 0, -PIXEL, 5_500_000)
    return Town(
        pixels.copy(), transform, affine(as_array(*buildings), np.array([[1, 0, transform.c], [0, -1, transform.f]]))
    )
