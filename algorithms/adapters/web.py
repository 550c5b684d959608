"""Layers that are drawn on request (XYZ, WMTS, WMS) as sources, on a grid that suits the model."""

import time
from collections.abc import Sequence
from operator import methodcaller

import numpy as np
import shapely
from qgis.core import QgsCoordinateTransformContext, QgsFeedback, QgsRasterLayer
from qgis.PyQt.QtCore import Qt

from ...drf.errors import Cancelled, DrfError
from ...drf.geometry.ground import Shapes, areas_m2, centres, ground_jacobians
from ...drf.geometry.polygons import affine, as_array, polygon_parts, repair_polygons
from ...drf.geometry.windows import WINDOW, Window
from ...drf.imagery.source import Band, RasterInfo
from .crs import LayerCrs
from .providers import Providers, block_feedback
from .rasters import extent_of, north_up

#: The largest area that one run fetches from a server. Set by judgement.
_MAX_KM2 = 100
#: How often a picture with missing tiles is asked for. Not tuned.
_TRIES = 3
#: The pause before a further try grows by this much each time. Not tuned.
_RETRY_SECONDS = 0.2
#: The side of one request, in pixels. Many WMS servers refuse larger pictures.
_REQUEST_SIDE = 1024
#: A zoom level may be this much coarser than the model's grid, since the next one costs four times the tiles.
#: Set by judgement.
_MAX_COARSENESS = 1.25
#: A pixel is missing if its alpha, from 0 to 255, is below this: it is more than half transparent.
_MIN_ALPHA = 128


class WebSource:
    """A layer that is drawn on request. It has no grid until `place` has said where it will be read."""

    info: RasterInfo

    def __init__(self, layer: QgsRasterLayer, context: QgsCoordinateTransformContext) -> None:
        provider = layer.dataProvider()
        self._providers = Providers(layer)
        self._extent = provider.extent()
        self._resolutions = provider.nativeResolutions()
        self._name = layer.name()
        self.crs = LayerCrs.of(layer.crs(), context)
        self._remote = "type=mbtiles" not in layer.source()

    def _ground(self, limits: Sequence[Shapes]) -> np.ndarray:
        """Return the part of the layer within all of `limits`, as an array of one geometry, unless it is too large."""
        ground = shapely.from_wkt(self._extent.asWktPolygon())
        for limit in limits:
            ground &= shapely.union_all(polygon_parts(repair_polygons(limit.to_crs(self.crs)))[0])
        if ground.is_empty:
            raise DrfError(f"The area lies outside {self._name}. Check its position and both CRSs.")
        if self._remote and not limits:
            raise DrfError(f"{self._name} is a web layer. Give an extent or an area of up to {_MAX_KM2} km².")
        if self._remote:
            parts, _ = polygon_parts(as_array(ground))
            km2 = areas_m2(parts, self.crs).sum() / 1e6
            if km2 > _MAX_KM2:
                raise DrfError(
                    f"{km2:,.0f} km² is over the limit of {_MAX_KM2} km² for a web layer. Give a smaller extent."
                )
        return as_array(ground)

    def place(self, limits: Sequence[Shapes], wanted: float, feedback: QgsFeedback) -> None:
        """Choose the zoom that gives pixels of about `wanted` metres within all of `limits`."""
        ground = self._ground(limits)
        metres_per_unit = np.linalg.norm(ground_jacobians(centres(ground), self.crs)[0], axis=0)
        # A pixel's width and height, in the layer's CRS.
        size = wanted / metres_per_unit
        if self._resolutions:
            coarsest_metres = wanted * _MAX_COARSENESS
            fine_enough = [each for each in self._resolutions if each * metres_per_unit.max() <= coarsest_metres]
            size = np.full(2, max(fine_enough, default=min(self._resolutions)))
        # The grid lies on the tiles' own pixels, but is no larger than needed: the whole world fits in few other CRSs.
        layer_transform = north_up(self._extent, *size)
        layer_shape = np.round([self._extent.height(), self._extent.width()] / size[::-1])
        ground_in_pixels = affine(ground[0], np.linalg.inv(layer_transform))
        window = Window.around(ground_in_pixels, WINDOW).expand(WINDOW)
        window = window.intersection(Window(0, 0, *map(int, layer_shape)))
        transform = layer_transform @ window.from_pixels
        bands = tuple(map(Band, ("blue", "green", "red", "mask")))
        self.info = RasterInfo(
            self._name, window.shape, transform, self.crs, np.dtype("u1"), bands, remote=self._remote
        )
        self._feedback = feedback

    def _fetch(self, window: Window, step: int) -> np.ndarray:
        """Return blue, green, red and a mask, shaped (rows, columns, 4).

        QGIS gives no error for a tile that fails, only transparency, so transparent pixels are asked for again.
        """
        pixels = np.zeros((*window.shape, 4), np.uint8)
        missing = np.ones(window.shape, bool)
        extent = extent_of(window, step, self.info.transform)
        for attempt in range(_TRIES if self._remote else 1):
            time.sleep(_RETRY_SECONDS * attempt)
            feedback = block_feedback()
            connection = self._feedback.canceled.connect(feedback.cancel, Qt.ConnectionType.DirectConnection)
            try:
                if self._feedback.isCanceled():
                    raise Cancelled
                raster_block = self._providers.use(methodcaller("block", 1, extent, *window.shape[::-1], feedback))
            finally:
                self._feedback.canceled.disconnect(connection)
            if raster_block.isValid():
                image = raster_block.image()
                data = image.constBits().asstring(image.sizeInBytes())
                fetched = np.frombuffer(data, np.uint8).reshape(pixels.shape)
                np.copyto(pixels, fetched, where=missing[..., None])
                missing = pixels[..., 3] < _MIN_ALPHA
            if not missing.any():
                break
        pixels[..., 3] = ~missing
        return pixels

    def read(self, window: Window, step: int, bands: Sequence[int]) -> np.ndarray:
        pixels = np.empty((*window.shape, 4), np.uint8)
        for top in range(window.top, window.bottom, _REQUEST_SIDE):
            for left in range(window.left, window.right, _REQUEST_SIDE):
                part = Window(top, left, top + _REQUEST_SIDE, left + _REQUEST_SIDE).intersection(window)
                pixels[part.slices(window)] = self._fetch(part, step)
        return pixels.transpose(2, 0, 1)[list(bands)]
