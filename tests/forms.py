"""The town, saved in the forms that users' rasters come in. Each interface is checked against all of them."""

from dataclasses import dataclass

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from PIL import Image
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.features import geometry_mask
from rasterio.warp import Resampling, calculate_default_transform, reproject
from rasterio.warp import transform as project

from drf.geometry.polygons import affine
from drf.imagery.grid import GROUND_PERIOD
from drf.io.mosaic import _sheet_info, _vrt, open_raster
from drf.io.vectors import read_shapes
from scripts.town import CRS, PIXEL
from tests.helpers import NORTH, WEST, columns_in, iou, polygons_in, town_box, write_raster

SAME, ALIKE = 0.98, 0.85
WHOLE = town_box(0, 0, 320, 320)
#: The picture that is left inside a collar. Its slanting sides cut through houses.
INSIDE = shapely.Polygon([(WEST + x, NORTH - y) for x, y in [(40, 0), (320, 0), (320, 270), (0, 315), (0, 130)]])
CUSTOM = "+proj=tmerc +lat_0=49.6 +lon_0=15.01 +k=1 +x_0=1234 +y_0=5678 +ellps=WGS84 +units=m"
FORMS = {}


@dataclass
class Form:
    path: object
    agreement: float = SAME
    valid: object = WHOLE
    #: For a raster that was moved elsewhere with its pixels unchanged: its transform.
    moved: Affine | None = None

    def check(self, town, found, clean):
        shapes = read_shapes(found)
        assert shapes.crs == open_raster(self.path).info.crs
        assert shapely.is_valid(shapes.polygons).all()
        back = self.moved and np.reshape(town.transform * ~self.moved, (3, 3))
        polygons = affine(shapes.polygons, back) if self.moved else polygons_in(found)
        assert iou(polygons, polygons_in(clean), self.valid) >= self.agreement
        assert shapely.area(shapely.difference(polygons, self.valid.buffer(0.3))).sum() < 0.5
        assert columns_in(found)["area_m2"] == pytest.approx(shapely.area(polygons), rel=0.012, abs=0.02)
        if self.valid is not WHOLE:
            strays = polygons[~shapely.dwithin(polygons, shapely.union_all(polygons_in(clean)), 1)]
            assert not shapely.dwithin(strays, self.valid.exterior, 3).any()


def form(make):
    FORMS[make.__name__] = make
    return make


def plain(town, folder, pixels=None, name="a.tif", **options):
    return write_raster(folder / name, town.pixels if pixels is None else pixels, town.transform, **options)


def warped(town, crs, transform=None, shape=None, resolution=None):
    if transform is None:
        transform, *size = calculate_default_transform(
            CRS, crs, *town.pixels.shape[1:], *WHOLE.bounds, resolution=resolution
        )
        shape = size[::-1]
    out = np.zeros((3, *shape), np.uint8)
    reproject(
        town.pixels, out, town.transform, src_crs=CRS, dst_transform=transform, dst_crs=crs, resampling=Resampling.cubic
    )
    return out, transform


def outside(town):
    return geometry_mask([INSIDE], town.pixels.shape[1:], town.transform)


def collared(town, value, pixels=None):
    pixels = (town.pixels if pixels is None else pixels).copy()
    pixels[:, outside(town)] = value
    return pixels


def with_band(town, band):
    return np.concatenate([town.pixels, band[None].astype(np.uint8)])


def near_infrared(town):
    return (town.pixels[1].astype(int) * 3 - town.pixels[0] * 2.0).clip(0, 255)


for name, crs in {
    "degrees": "EPSG:4326",
    "custom_crs": CUSTOM,
    "feet": CUSTOM.replace("units=m", "units=us-ft"),
}.items():
    FORMS[name] = lambda town, folder, crs=crs: Form(write_raster(folder / "a.tif", *warped(town, crs), crs), ALIKE)


@form
def mercator_far_north(town, folder):
    (x,), (y,) = project("EPSG:4326", "EPSG:3857", [19.0], [69.6])
    size = PIXEL / np.cos(np.radians(69.6))
    # By whole periods of the working grid, so that it falls on the same pixels.
    period = 3.5 * GROUND_PERIOD * size
    x, y = (value - (value - town_value / PIXEL * size) % period for value, town_value in ((x, WEST), (y, NORTH)))
    moved = Affine(size, 0, x, 0, -size, y)
    return Form(write_raster(folder / "a.tif", town.pixels, moved, "EPSG:3857"), moved=moved)


@form
def rotated(town, folder):
    turned = Affine.translation(WEST + 160, NORTH - 160) * Affine.rotation(25) * Affine(0.25, 0, -220, 0, -0.25, 220)
    return Form(write_raster(folder / "a.tif", *warped(town, CRS, turned, (1760, 1760)), nodata=0), ALIKE)


@form
def south_up(town, folder):
    return Form(write_raster(folder / "a.tif", town.pixels[:, ::-1], Affine(PIXEL, 0, WEST, 0, PIXEL, NORTH - 320)))


@form
def quarter_turn(town, folder):
    return Form(write_raster(folder / "a.tif", town.pixels.swapaxes(1, 2), Affine(0, PIXEL, WEST, -PIXEL, 0, NORTH)))


@form
def oblong_pixels(town, folder):
    return Form(write_raster(folder / "a.tif", *warped(town, CRS, resolution=(0.2, 0.4))), ALIKE)


@form
def drone_resolution(town, folder):
    pixels = town.pixels.repeat(4, 1).repeat(4, 2)
    return Form(write_raster(folder / "a.tif", pixels, town.transform * Affine.scale(0.25), tiled=True))


for name, (dtype, gain, offset, agreement) in {
    "sixteen_bit": ("uint16", 257, 0, ALIKE),
    "eleven_bit": ("uint16", 8, 0, ALIKE),
    "raw_counts": ("int16", 3, 200, ALIKE),
    "bytes_as_words": ("uint16", 1, 0, SAME),
    "reflectance": ("float32", 0.0013, 0, ALIKE),
    "unit_floats": ("float64", 1 / 255, 0, SAME),
}.items():
    FORMS[name] = lambda town, folder, dtype=dtype, gain=gain, offset=offset, agreement=agreement: Form(
        plain(town, folder, (town.pixels * float(gain) + offset).astype(dtype)), agreement
    )


@form
def blue_green_red(town, folder):
    return Form(plain(town, folder, town.pixels[::-1], roles="blue green red", photometric="minisblack"))


@form
def palette(town, folder):
    image = Image.fromarray(town.pixels.transpose(1, 2, 0)).quantize(256, dither=0)
    colours = dict(enumerate(map(tuple, np.reshape(image.getpalette(), (-1, 3)).tolist())))
    return Form(plain(town, folder, np.array(image)[None], palette=colours, photometric="palette"), ALIKE)


@form
def grey(town, folder):
    return Form(plain(town, folder, town.pixels.mean(0, keepdims=True).astype(np.uint8)), ALIKE)


@form
def extra_bands(town, folder):
    return Form(plain(town, folder, np.concatenate([town.pixels, 255 - town.pixels[:2]]), photometric="minisblack"))


@form
def infrared_tagged_as_alpha(town, folder):
    return Form(plain(town, folder, with_band(town, near_infrared(town)), roles="red green blue alpha"))


for name, (value, flagged) in {
    "no_data_black": (0, 0),
    "no_data_white": (255, 255),
    "no_data_grey": (201, 201),
    "black_collar": (0, None),
    "white_collar": (255, None),
}.items():
    FORMS[name] = lambda town, folder, value=value, flagged=flagged: Form(
        plain(
            town,
            folder,
            collared(town, value, np.where(town.pixels == 201, 200, town.pixels).astype("u1")),
            nodata=flagged,
        ),
        0.93,
        INSIDE,
    )


@form
def white_collar_in_jpeg(town, folder):
    return Form(
        plain(town, folder, collared(town, 255), compress="jpeg", photometric="ycbcr", tiled=True), ALIKE, INSIDE
    )


@form
def white_collar_in_sixteen_bit(town, folder):
    return Form(plain(town, folder, collared(town, 65535, town.pixels.astype("u2") * 5)), ALIKE, INSIDE)


@form
def not_a_number(town, folder):
    return Form(plain(town, folder, collared(town, np.nan, town.pixels / np.float32(255))), ALIKE, INSIDE)


@form
def negative_no_data(town, folder):
    return Form(plain(town, folder, collared(town, -9999, town.pixels.astype("i2") * 9), nodata=-9999), ALIKE, INSIDE)


@form
def unflagged_negative_fill(town, folder):
    return Form(plain(town, folder, collared(town, -9999, town.pixels / np.float32(900))), ALIKE, INSIDE)


@form
def scaled_reflectance(town, folder):
    path = plain(town, folder, collared(town, 9999, town.pixels.astype("i2") * 9), nodata=9999)
    with rasterio.open(path, "r+") as raster:
        raster.scales, raster.offsets = [1e-4] * 3, [-0.01] * 3
    return Form(path, ALIKE, INSIDE)


@form
def control_points(town, folder):
    corners = [
        GroundControlPoint(row, column, *town.transform * (column, row)) for row in (0, 1280) for column in (0, 1280)
    ]
    return Form(write_raster(folder / "a.tif", town.pixels, None, gcps=corners))


@form
def enlarged_panchromatic(town, folder):
    return Form(
        write_raster(
            folder / "a.tif",
            warped(town, CRS, resolution=0.15)[0].sum(0, "u2", keepdims=True),
            town.transform * Affine.scale(0.6),
        ),
        ALIKE,
    )


@form
def alpha(town, folder):
    return Form(plain(town, folder, with_band(town, 255 * ~outside(town)), roles="red green blue alpha"), 0.93, INSIDE)


@form
def internal_mask(town, folder):
    return Form(plain(town, folder, mask=~outside(town)), 0.93, INSIDE)


def converted(town, folder, name, driver, **options):
    with rasterio.Env() as environment:
        if driver not in environment.drivers():
            pytest.skip(f"this GDAL has no {driver} driver")
    rasterio.shutil.copy(plain(town, folder), folder / name, driver, **options)
    return folder / name


for name, (file, driver, agreement, options) in {
    "cog": ("cog.tif", "COG", SAME, {}),
    "jpeg_2000": ("a.jp2", "JP2OpenJPEG", SAME, {"quality": 100, "reversible": True}),
    "jpeg_with_world_file": ("a.jpg", "JPEG", ALIKE, {"worldfile": "yes", "quality": 90}),
    "png_with_world_file": ("a.png", "PNG", SAME, {"worldfile": "yes"}),
    "vrt": ("a.vrt", "VRT", SAME, {}),
    "geopackage": ("tiles.gpkg", "GPKG", SAME, {"tile_format": "png"}),
    "mbtiles": ("a.mbtiles", "MBTiles", ALIKE, {}),
    "odd_name": ("město 北 #1 100%25.tif", "GTiff", SAME, {}),
}.items():
    FORMS[name] = lambda town, folder, file=file, driver=driver, agreement=agreement, options=options: Form(
        converted(town, folder, file, driver, **options), agreement
    )


@form
def smaller_than_a_window(town, folder):
    path = write_raster(
        folder / "a.tif", town.pixels[:, 768:1011, 256:631], town.transform * Affine.translation(256, 768)
    )
    return Form(path, 0.9, town_box(64, 192, 157.75, 252.75))


def terrain(town, folder):
    rows, columns = np.indices((400, 400))
    heights = 300 + 20 * np.sin(rows / 60) + columns / 10 + np.random.default_rng(0).normal(0, 0.03, rows.shape)
    return write_raster(folder / "dem.tif", heights[None].astype("f4"), Affine(1, 0, WEST, 0, -1, NORTH))


def truncated(town, folder, name="cut.tif", driver="GTiff"):
    path = converted(town, folder, name, driver)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path


def with_a_truncated_sheet(town, folder):
    for top in (0, 640):
        place = town.transform * Affine.translation(0, top)
        path = write_raster(folder / f"{top}.jpg", town.pixels[:, top : top + 640], place, driver="JPEG")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (folder / "cut.vrt").write_text(_vrt([_sheet_info(str(each)) for each in folder.glob("*.jpg")]))
    return folder / "cut.vrt"


#: Rasters that must be refused, and what the message says.
REFUSED = {
    "no CRS.*PIXEL_SIZE": lambda town, folder: plain(town, folder, crs=None),
    "too coarse": lambda town, folder: write_raster(folder / "s2.tif", town.pixels, Affine(10, 0, WEST, 0, -10, NORTH)),
    "elevation model": terrain,
    "do not fit.*CRS": lambda town, folder: plain(town, folder, crs="EPSG:4326"),
    "cut.tif.*damaged or incomplete": truncated,
    "cut.jpg.*damaged or incomplete": lambda town, folder: truncated(town, folder, "cut.jpg", "JPEG"),
    "cut.vrt.*damaged or incomplete": with_a_truncated_sheet,
    "cut.img.*damaged or incomplete": lambda town, folder: truncated(town, folder, "cut.img", "ENVI"),
    "cut.png.*damaged or incomplete": lambda town, folder: truncated(town, folder, "cut.png", "PNG"),
}


def white_roofs(town, folder, roofs):
    pixels = town.pixels.copy()
    pixels[:, ~geometry_mask(shapely.buffer(roofs, -1.5), pixels.shape[1:], town.transform)] = 255
    return plain(town, folder, pixels, "flagged.tif", nodata=255), plain(town, folder, pixels, "unflagged.tif")


def sheets(town, folder):
    """The town as four map sheets, whose borders cross houses."""
    folder.mkdir(exist_ok=True)
    cuts = [(0, 610), (610, 1280)]
    return [
        write_raster(
            folder / f"sheet {top} {left}.tif",
            town.pixels[:, top:bottom, left:right],
            town.transform * Affine.translation(left, top),
        )
        for top, bottom in cuts
        for left, right in cuts
    ]
