"""A picture of polygons on their imagery."""

from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageDraw

from drf.geometry.polygons import polygon_parts
from drf.geometry.windows import Window
from drf.imagery.ortho import Ortho
from drf.io.mosaic import open_raster
from drf.io.vectors import read_shapes


def draw_preview(raster: Path, layer: Path, picture: Path, side: int = 1000) -> None:
    """Up to `side` working pixels around the middle of the polygons, enlarged twice."""
    source = open_raster(raster)
    ortho = Ortho(source, 0.5)
    polygons = polygon_parts(ortho.to_grid(read_shapes(layer)))[0]
    points = shapely.get_coordinates(polygons if len(polygons) else ortho.region)
    column, row = np.median(points, axis=0).astype(int).tolist()
    window = Window(row, column, row, column).expand(side // 2).intersection(ortho.grid.window)
    image = Image.fromarray(ortho.read(window).pixels).resize(
        (window.shape[1] * 4, window.shape[0] * 4), Image.Resampling.BICUBIC
    )
    pen = ImageDraw.Draw(image)
    for ring in shapely.get_rings(polygons[shapely.intersects(polygons, window.box)]):
        pen.line(((shapely.get_coordinates(ring) - [window.left, window.top]) * 4).ravel().tolist(), "#ffe100", 3)
    image.reduce(2).save(picture)
