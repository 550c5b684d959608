"""How results look when they load. Each leaves the imagery beneath visible."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsColorRampShader,
    QgsFillSymbol,
    QgsGraduatedSymbolRenderer,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterShader,
    QgsRendererCategory,
    QgsRendererRange,
    QgsSingleBandPseudoColorRenderer,
    QgsSingleSymbolRenderer,
)
from qgis.PyQt.QtGui import QColor

from ...drf.options import CHANGES, ERRORS, LABEL, SITE_CLASSES, STATUSES

Style = Callable[[Any], None]
#: Red, green and blue, as QGIS's symbols take them. Colours, opacities and widths in this file are chosen by eye.
_YELLOW = "255,225,0"
_GREEN = "0,230,118"
_RED = "255,40,60"
_BLUE = "0,176,255"
_GREY = "200,200,200"
#: The limits of the classes of `density`, as shares of the ground that is built on, and each class's colour.
_COVERAGE_BREAKS = (0, 0.02, 0.1, 0.2, 0.35, 1)
_COVERAGE_COLOURS = ("255,245,200", "254,204,110", "250,140,60", "225,60,40", "140,0,40")
#: The first class starts here, so that empty cells are not drawn.
_MIN_COVERAGE = 1e-9
#: Each class ends this factor above its limit, so that rounding cannot put a full cell outside the last.
_ROUNDING_ALLOWANCE = 1.000001


class Styler(QgsProcessingLayerPostProcessorInterface):
    """Styles an output layer when QGIS has loaded it, and gives it the CRS and encoding that its file lacks."""

    def __init__(self, style: Style, crs: Any, encoding: str) -> None:
        super().__init__()
        self._style = style
        self._crs = crs
        self._encoding = encoding

    def postProcessLayer(self, layer: Any, context: Any, feedback: Any) -> None:
        # QGIS does not read the .prj beside a DXF.
        if self._crs and not layer.crs().isValid():
            layer.setCrs(self._crs.crs)
        # A CSV file does not say which encoding it has.
        if self._encoding != "UTF-8" and layer.storageType() == "CSV":
            layer.setProviderEncoding(self._encoding)
        self._style(layer)
        layer.triggerRepaint()


def _fill(colour: str, opacity: int, width: float = 0.35) -> QgsFillSymbol:
    """Return a symbol with a solid outline of `width` mm, and a fill whose `opacity` is from 0 to 255."""
    return QgsFillSymbol.createSimple(
        {"color": f"{colour},{opacity}", "outline_color": colour, "outline_width": str(width)}
    )


def _set_field_renderer(layer: Any, renderer: Any) -> None:
    if layer.fields().lookupField(renderer.classAttribute()) >= 0:
        layer.setRenderer(renderer)
    else:
        buildings(layer)  # DXF has no fields


def _categories(layer: Any, field: str, classes: Sequence[tuple[Any, str, QgsFillSymbol]]) -> None:
    """Colour a layer by a field. Each of `classes` is a value, its title in the legend, and its symbol."""
    categories = [QgsRendererCategory(value, symbol, title) for value, title, symbol in classes]
    _set_field_renderer(layer, QgsCategorizedSymbolRenderer(field, categories))


def buildings(layer: Any) -> None:
    layer.setRenderer(QgsSingleSymbolRenderer(_fill(_YELLOW, 35)))


def unexamined(layer: Any) -> None:
    layer.setRenderer(QgsSingleSymbolRenderer(_fill(_RED, 90)))


def change(layer: Any) -> None:
    symbols = (_fill(_GREEN, 130), _fill(_RED, 130), _fill(_YELLOW, 130), _fill(_GREY, 40, 0.25))
    _categories(layer, "change", list(zip(CHANGES, CHANGES, symbols, strict=True)))


def audit(layer: Any) -> None:
    symbols = (_fill(_GREY, 40, 0.25), _fill(_RED, 130), _fill(_BLUE, 130))
    titles = [status.replace("_", " ") for status in STATUSES]
    _categories(layer, "status", list(zip(STATUSES, titles, symbols, strict=True)))


def errors(layer: Any) -> None:
    symbols = [_fill(colour, 110) for colour in (_BLUE, _RED, _YELLOW, _GREEN, _GREY)]
    _categories(layer, "error", list(zip(ERRORS, ERRORS, symbols, strict=True)))


def sites(layer: Any) -> None:
    symbols = (_fill(_GREEN, 40, 0.05), _fill(_RED, 110, 0.05), _fill(_BLUE, 110, 0.05), _fill(_GREY, 0, 0.05))
    _categories(layer, LABEL, [(*pair, symbol) for pair, symbol in zip(SITE_CLASSES.items(), symbols, strict=True)])


def density(layer: Any) -> None:
    ranges = []
    for (low, high), colour in zip(pairwise(_COVERAGE_BREAKS), _COVERAGE_COLOURS, strict=True):
        symbol = _fill(colour, 170, 0.1)
        title = f"{low:.0%} to {high:.0%} built"
        ranges.append(QgsRendererRange(max(low, _MIN_COVERAGE), high * _ROUNDING_ALLOWANCE, symbol, title))
    _set_field_renderer(layer, QgsGraduatedSymbolRenderer("coverage", ranges))


def probability(layer: Any) -> None:
    stops = ((0, QColor(60, 20, 120, 0)), (0.5, QColor(220, 70, 90, 170)), (1, QColor(255, 240, 90, 220)))
    ramp = QgsColorRampShader(0, 1)
    ramp.setColorRampItemList([QgsColorRampShader.ColorRampItem(level, colour, str(level)) for level, colour in stops])
    shader = QgsRasterShader(0, 1)
    shader.setRasterShaderFunction(ramp)
    renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1, shader)
    renderer.setClassificationMin(0)
    renderer.setClassificationMax(1)
    layer.setRenderer(renderer)


#: By job and parameter.
_STYLES: dict[tuple[str, str], Style] = {
    ("detect", "PROBABILITY"): probability,
    ("detect", "UNEXAMINED"): unexamined,
    ("change", "OUTPUT"): change,
    ("audit", "OUTPUT"): audit,
    ("assess", "ERRORS"): errors,
    ("density", "OUTPUT"): density,
    ("sitegrid", "OUTPUT"): sites,
}


def style_of(job: str, parameter: str) -> Style | None:
    """Return the style for an output of a job, or None where QGIS's own will do."""
    return _STYLES.get((job, parameter), buildings if parameter == "OUTPUT" else None)
