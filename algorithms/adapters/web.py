"""Layers that are drawn on request (XYZ, WMTS, WMS) as sources, on a grid that suits the model."""

import time
from collections.abc import Sequence
from operator import methodcaller

import numpy as np
import shapely
from qgis.core import QgsCoordinateTransformContext, QgsFeedback, QgsRasterLayer
from qgis.PyQt.QtCore import Qt

from ...drf.errors import Cancelled, DrfError
from ...drf.geometry.ground import Shapes, areas_m2, centres, ground_frames
from ...drf.geometry.polygons import affine, as_array, polygon_parts, repair_polygons
from ...drf.geometry.windows import WINDOW, Window
from ...drf.imagery.source import Band, RasterInfo
from .crs import LayerCrs
from .providers import Providers, block_feedback
from .rasters import extent_of, north_up

MOST_KM2 = 100
TRIES = 3
#: In pixels. Many WMS servers refuse larger pictures.
_REQUEST = 1024
#: A zoom level may be this much coarser than the model's grid; the next one costs four times the tiles.
_COARSER = 1.25


class WebSource:
    """It has no grid until `place` has said where it will be read."""

    info: RasterInfo

    def __init__(self, layer: QgsRasterLayer, context: QgsCoordinateTransformContext) -> None:
        provider = layer.dataProvider()
        self._providers, self._extent, self._resolutions = (
            Providers(layer),
            provider.extent(),
            provider.nativeResolutions(),
        )
        self._name, self.crs = layer.name(), LayerCrs.of(layer.crs(), context)
        self._remote = "type=mbtiles" not in layer.source()

    def _ground(self, limits: Sequence[Shapes]) -> np.ndarray:
        ground = shapely.from_wkt(self._extent.asWktPolygon())
        for limit in limits:
            ground &= shapely.union_all(polygon_parts(repair_polygons(limit.to_crs(self.crs)))[0])
        if ground.is_empty:
            raise DrfError(f"The area lies outside {self._name}. Check its position and both CRSs.")
        if self._remote and not limits:
            raise DrfError(f"{self._name} is a web layer. Give an extent or an area of up to {MOST_KM2} km².")
        if self._remote and (km2 := areas_m2(polygon_parts(as_array(ground))[0], self.crs).sum() / 1e6) > MOST_KM2:
            raise DrfError(
                f"{km2:,.0f} km² is over the limit of {MOST_KM2} km² for a web layer. Give a smaller extent."
            )
        return as_array(ground)

    def place(self, limits: Sequence[Shapes], wanted: float, feedback: QgsFeedback) -> None:
        """Choose the zoom that gives pixels of about `wanted` metres within all of `limits`."""
        ground = self._ground(limits)
        metres = np.linalg.norm(ground_frames(centres(ground), self.crs)[0], axis=0)
        size = wanted / metres
        if self._resolutions:
            fine_enough = [each for each in self._resolutions if each * metres.max() <= wanted * _COARSER]
            size = np.full(2, max(fine_enough, default=min(self._resolutions)))
        # On the tiles' own pixels, but no larger than needed: the whole world fits in few other CRSs.
        world, pixels = (
            north_up(self._extent, *size),
            np.round([self._extent.height(), self._extent.width()] / size[::-1]),
        )
        window = Window.around(affine(ground[0], np.linalg.inv(world)), WINDOW).expand(WINDOW)
        window = window.intersection(Window(0, 0, *map(int, pixels)))
        bands = tuple(map(Band, ("blue", "green", "red", "mask")))
        self.info = RasterInfo(
            self._name, window.shape, world @ window.from_pixels, self.crs, np.dtype("u1"), bands, remote=self._remote
        )
        self._feedback = feedback

    def _fetch(self, window: Window, step: int) -> np.ndarray:
        """QGIS gives no error for a tile that fails, only transparency, so that is what is tried again."""
        pixels, clear = np.zeros((*window.shape, 4), np.uint8), np.ones(window.shape, bool)
        extent = extent_of(window, step, self.info.transform)
        for attempt in range(TRIES if self._remote else 1):
            time.sleep(0.2 * attempt)
            feedback = block_feedback()
            link = self._feedback.canceled.connect(feedback.cancel, Qt.ConnectionType.DirectConnection)
            try:
                if self._feedback.isCanceled():
                    raise Cancelled
                block = self._providers.use(methodcaller("block", 1, extent, *window.shape[::-1], feedback))
            finally:
                self._feedback.canceled.disconnect(link)
            if block.isValid():
                image = block.image()
                fetched = np.frombuffer(image.constBits().asstring(image.sizeInBytes()), np.uint8).reshape(pixels.shape)
                np.copyto(pixels, fetched, where=clear[..., None])
                clear = pixels[..., 3] < 128
            if not clear.any():
                break
        pixels[..., 3] = ~clear
        return pixels

    def read(self, window: Window, step: int, bands: Sequence[int]) -> np.ndarray:
        pixels = np.empty((*window.shape, 4), np.uint8)
        for top in range(window.top, window.bottom, _REQUEST):
            for left in range(window.left, window.right, _REQUEST):
                part = Window(top, left, top + _REQUEST, left + _REQUEST).intersection(window)
                pixels[part.slices(window)] = self._fetch(part, step)
        return pixels.transpose(2, 0, 1)[list(bands)]
