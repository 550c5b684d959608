"""Raster layers as sources, read by their own data provider, so that whatever QGIS shows can be processed."""

from collections.abc import Sequence

import numpy as np
from qgis.core import (
    Qgis,
    QgsCoordinateTransformContext,
    QgsMultiBandColorRenderer,
    QgsRasterDataProvider,
    QgsRasterLayer,
    QgsRasterRenderer,
    QgsRectangle,
)

from ...drf.errors import DrfError
from ...drf.geometry.windows import Window
from ...drf.imagery.source import STRICT_READING, Band, RasterInfo, band_role
from .crs import LayerCrs
from .gdal_calls import thread_options
from .providers import Providers, block_feedback

_TYPES = {
    Qgis.DataType.Byte: "u1",
    Qgis.DataType.Int8: "i1",
    Qgis.DataType.UInt16: "u2",
    Qgis.DataType.Int16: "i2",
    Qgis.DataType.UInt32: "u4",
    Qgis.DataType.Int32: "i4",
    Qgis.DataType.Float32: "f4",
    Qgis.DataType.Float64: "f8",
}
_ROLES = {
    Qgis.RasterColorInterpretation.RedBand: "red",
    Qgis.RasterColorInterpretation.GreenBand: "green",
    Qgis.RasterColorInterpretation.BlueBand: "blue",
    Qgis.RasterColorInterpretation.NIRBand: "nir",
    Qgis.RasterColorInterpretation.AlphaBand: "alpha",
    Qgis.RasterColorInterpretation.PaletteIndex: "palette",
}
#: A scaled no-data value matches within this share of one stored step, which allows for rounding. Not tuned.
_NO_DATA_TOLERANCE = 0.25
#: A request is shrunk by this share of a pixel, so that rounding cannot make the provider take one more row and
#: resample. Not tuned.
_INSET_PIXELS = 1e-4


def extent_of(window: Window, step: int, transform: np.ndarray) -> QgsRectangle:
    """Return the map extent of a window that counts in steps of `step` pixels."""
    columns = [window.left * step, window.right * step]
    rows = [window.bottom * step, window.top * step]
    corners = transform @ [columns, rows, [1, 1]]
    return QgsRectangle(*corners[:2].T.ravel())


def north_up(extent: QgsRectangle, width: float, height: float) -> np.ndarray:
    """Return the 3 × 3 transform of pixels of `width` by `height` that start at the extent's top left corner."""
    return np.array([[width, 0, extent.xMinimum()], [0, -height, extent.yMaximum()], [0, 0, 1]])


def _transparent_values(renderer: QgsRasterRenderer | None, number: int) -> list[tuple[float, float]]:
    """Return the ranges of values that the layer's style makes wholly transparent in a band."""
    transparency = renderer and renderer.rasterTransparency()
    if not renderer or not transparency or number not in renderer.usesBands():
        return []
    if not isinstance(renderer, QgsMultiBandColorRenderer):
        return [(each.min, each.max) for each in transparency.transparentSingleValuePixelList() if not each.opacity]
    colour = {renderer.redBand(): "red", renderer.greenBand(): "green", renderer.blueBand(): "blue"}[number]
    values = [getattr(each, colour) for each in transparency.transparentThreeValuePixelList() if not each.opacity]
    return [(value, value) for value in values]


def _band(layer: QgsRasterLayer, number: int) -> Band:
    """Return the role and the no-data ranges of a band, counted from 1."""
    provider = layer.dataProvider()
    renderer = layer.renderer()
    ranges = [(each.min(), each.max()) for each in provider.userNoDataValues(number)]
    ranges += _transparent_values(renderer, number)
    if provider.sourceHasNoDataValue(number) and provider.useSourceNoDataValue(number):
        # The provider scales the pixels, but not their no-data value.
        scale = provider.bandScale(number)
        offset = provider.bandOffset(number)
        value = provider.sourceNoDataValue(number) * scale + offset
        is_scaled = scale != 1 or offset != 0
        tolerance = _NO_DATA_TOLERANCE * abs(scale) if is_scaled else 0.0
        ranges.append((value - tolerance, value + tolerance))
    if renderer and renderer.alphaBand() == number:
        return Band("alpha")
    role = _ROLES.get(provider.colorInterpretation(number), "unknown")
    if role == "unknown":
        role = band_role(role, provider.bandDescription(number))
    return Band(role, tuple(ranges))


def _palette(provider: QgsRasterDataProvider) -> np.ndarray | None:
    if provider.colorInterpretation(1) != Qgis.RasterColorInterpretation.PaletteIndex:
        return None
    items = provider.colorTable(1)
    return np.array([item.color.getRgb() for item in items], np.uint8) if items else None


def _chosen_bands(layer: QgsRasterLayer) -> tuple[int, ...] | None:
    """Return the red, green and blue bands that the user chose in the layer's style, counted from 0."""
    renderer = layer.renderer()
    if not isinstance(renderer, QgsMultiBandColorRenderer):
        return None
    bands = (renderer.redBand() - 1, renderer.greenBand() - 1, renderer.blueBand() - 1)
    # QGIS falls back on the first three, so those do not show a choice.
    return bands if min(bands) >= 0 and bands != (0, 1, 2) else None


class LayerSource:
    """A layer with a grid of pixels of its own."""

    def __init__(self, layer: QgsRasterLayer, context: QgsCoordinateTransformContext) -> None:
        provider = layer.dataProvider()
        self._providers = Providers(layer)
        extent = provider.extent()
        numbers = range(1, provider.bandCount() + 1)
        # The types that are not listed are complex.
        self._types = [np.dtype(_TYPES.get(provider.dataType(number), "c8")) for number in numbers]
        self._location = layer.publicSource()
        self.crs = LayerCrs.of(layer.crs(), context)
        self.info = RasterInfo(
            name=layer.name(),
            shape=(provider.ySize(), provider.xSize()),
            transform=north_up(extent, extent.width() / provider.xSize(), extent.height() / provider.ySize()),
            crs=self.crs,
            dtype=np.result_type(*self._types),
            bands=tuple(_band(layer, number) for number in numbers),
            striped=provider.xBlockSize() == provider.xSize(),
            palette=_palette(provider),
            rgb_bands=_chosen_bands(layer),
        )

    def read(self, window: Window, step: int, bands: Sequence[int]) -> np.ndarray:
        rows, columns = window.shape
        # A striped file is decoded in whole rows.
        decoded_columns = self.info.shape[1] if self.info.striped else columns * step
        bytes_per_pixel = sum(each.itemsize for each in self._types)
        size = rows * step * decoded_columns * bytes_per_pixel
        return self._providers.use(lambda provider: self._read(provider, window, step, bands), size)

    def _read(self, provider: QgsRasterDataProvider, window: Window, step: int, bands: Sequence[int]) -> np.ndarray:
        pixels = np.empty((len(bands), *window.shape), self.info.dtype)
        extent = extent_of(window, step, self.info.transform)
        extent.grow(-_INSET_PIXELS * abs(self.info.transform[0, 0]))
        with thread_options(STRICT_READING):
            for plane, band in zip(pixels, bands, strict=True):
                feedback = block_feedback()
                raster_block = provider.block(band + 1, extent, window.shape[1], window.shape[0], feedback)
                if not raster_block.isValid() or feedback.errors():
                    cause = " ".join(feedback.errors())
                    raise DrfError(f"Cannot read {self._location}: it is damaged or incomplete ({cause}).")
                plane[:] = np.frombuffer(raster_block.data(), self._types[band]).reshape(window.shape)
        return pixels
