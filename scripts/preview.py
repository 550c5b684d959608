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

#: Outlines are drawn on a picture that is enlarged this many times. Halving it afterwards smooths them.
_ENLARGEMENT = 4
_OUTLINE_COLOUR = "#ffe100"
#: In pixels of the enlarged picture.
_OUTLINE_WIDTH = 3


def draw_preview(raster: Path, layer: Path, picture: Path, side: int = 1000) -> None:
    """Save a picture of up to `side` working pixels around the middle of the polygons, enlarged twice."""
    source = open_raster(raster)
    ortho = Ortho(source)
    polygons = polygon_parts(ortho.to_grid(read_shapes(layer)))[0]
    points = shapely.get_coordinates(polygons if len(polygons) else ortho.region)
    column, row = np.median(points, axis=0).astype(int).tolist()
    window = Window(row, column, row, column).expand(side // 2).intersection(ortho.grid.window)
    height, width = window.shape
    image = Image.fromarray(ortho.read(window).pixels)
    image = image.resize((width * _ENLARGEMENT, height * _ENLARGEMENT), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(image)
    for ring in shapely.get_rings(polygons[shapely.intersects(polygons, window.box)]):
        vertices = (shapely.get_coordinates(ring) - [window.left, window.top]) * _ENLARGEMENT
        pen.line(vertices.ravel().tolist(), _OUTLINE_COLOUR, _OUTLINE_WIDTH)
    image.reduce(2).save(picture)
