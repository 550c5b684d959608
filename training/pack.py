"""Pack the scenes into files that later steps read without GDAL, small enough to copy to a machine with a GPU."""

import math

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from rasterio.enums import Resampling
from rasterio.features import rasterize

from drf.network.architecture import SITE

from .scenes import DATA, ENCODER_GRID, NO_DATA, SCENES, Scene

#: Finer imagery is averaged down to this, the finest working grid.
FINEST_PIXEL_M = 0.2
#: AVIF's quality. The higher one changes a pixel by about 4 grey levels; it is for the scenes that teach outlines.
SHARP_QUALITY = 58
ROUGH_QUALITY = 44
EARTH_RADIUS_M = 6378137


def _building_numbers(scene: Scene, shape: tuple[int, int], transform: rasterio.Affine) -> np.ndarray:
    numbers = np.zeros(shape, np.uint16)
    if 0 < scene.trust < 1:
        polygons = shapely.from_wkb(pyogrio.raw.read(DATA / scene.folder / "buildings.gpkg")[2])
        if not scene.party_walls:  # some scenes are labelled in parts of buildings, whose borders are no outlines
            polygons = shapely.get_parts(shapely.union_all(shapely.make_valid(polygons)))
        rasterize(zip(polygons, range(1, len(polygons) + 1), strict=True), out=numbers, transform=transform)
    return numbers


def pack(scene: Scene) -> None:
    """Save a scene's size, its pixels, and its building numbers on the encoder's working grid."""
    with rasterio.open(DATA / scene.folder / "ortho.tif") as raster:
        native_m = raster.res[0]
        if raster.crs.to_epsg() == 3857:
            native_m /= math.cosh(raster.bounds.top / EARTH_RADIUS_M)
        height_m, width_m = np.multiply(raster.shape, native_m)
        shape = [round(side / max(native_m, FINEST_PIXEL_M)) for side in (height_m, width_m)]
        pixels = raster.read((1, 2, 3), out_shape=(3, *shape), resampling=Resampling.average)
        rows, columns = (SITE * round(side / ENCODER_GRID.metres(native_m) / SITE) for side in (height_m, width_m))
        transform = raster.transform * raster.transform.scale(raster.width / columns, raster.height / rows)
        numbers = _building_numbers(scene, (rows, columns), transform)
        numbers[raster.read_masks(1, out_shape=(rows, columns)) == 0] = NO_DATA
    scene.save_numbers("labels", numbers)
    is_sharp = 0.45 < scene.trust < 1
    scene.save_picture("pixels", pixels.transpose(1, 2, 0), quality=SHARP_QUALITY if is_sharp else ROUGH_QUALITY)
    np.save(scene.path("pixels", "npy"), [width_m, height_m, native_m])


if __name__ == "__main__":
    for each in SCENES:
        if not each.path("pixels", "npy").exists():
            pack(each)
