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

from ...drf.options import CHANGES, LABEL, SITE_CLASSES, STATUSES

Style = Callable[[Any], None]
_YELLOW, _GREEN, _RED, _BLUE, _GREY = "255,225,0", "0,230,118", "255,40,60", "0,176,255", "200,200,200"


class Styler(QgsProcessingLayerPostProcessorInterface):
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
    return QgsFillSymbol.createSimple(
        {"color": f"{colour},{opacity}", "outline_color": colour, "outline_width": str(width)}
    )


def _by_field(layer: Any, renderer: Any) -> None:
    if layer.fields().lookupField(renderer.classAttribute()) >= 0:
        layer.setRenderer(renderer)
    else:
        buildings(layer)  # DXF has no fields


def _categories(layer: Any, field: str, classes: Sequence[tuple[Any, str, QgsFillSymbol]]) -> None:
    categories = [QgsRendererCategory(value, symbol, title) for value, title, symbol in classes]
    _by_field(layer, QgsCategorizedSymbolRenderer(field, categories))


def buildings(layer: Any) -> None:
    layer.setRenderer(QgsSingleSymbolRenderer(_fill(_YELLOW, 35)))


def unexamined(layer: Any) -> None:
    layer.setRenderer(QgsSingleSymbolRenderer(_fill(_RED, 90)))


def change(layer: Any) -> None:
    symbols = (_fill(_GREEN, 130), _fill(_RED, 130), _fill(_YELLOW, 130), _fill(_GREY, 40, 0.25))
    _categories(layer, "change", list(zip(CHANGES, CHANGES, symbols, strict=True)))


def audit(layer: Any) -> None:
    symbols = (_fill(_GREY, 40, 0.25), _fill(_RED, 130), _fill(_BLUE, 130))
    _categories(
        layer,
        "status",
        [(each, each.replace("_", " "), symbol) for each, symbol in zip(STATUSES, symbols, strict=True)],
    )


def sites(layer: Any) -> None:
    symbols = (_fill(_GREEN, 40, 0.05), _fill(_RED, 110, 0.05), _fill(_BLUE, 110, 0.05), _fill(_GREY, 0, 0.05))
    _categories(layer, LABEL, [(*pair, symbol) for pair, symbol in zip(SITE_CLASSES.items(), symbols, strict=True)])


def density(layer: Any) -> None:
    colours = ("255,245,200", "254,204,110", "250,140,60", "225,60,40", "140,0,40")
    ranges = [
        QgsRendererRange(max(low, 1e-9), high * 1.000001, _fill(colour, 170, 0.1), f"{low:.0%} to {high:.0%} built")
        for (low, high), colour in zip(pairwise((0, 0.02, 0.1, 0.2, 0.35, 1)), colours, strict=True)
    ]
    _by_field(layer, QgsGraduatedSymbolRenderer("coverage", ranges))


def probability(layer: Any) -> None:
    stops = ((0, QColor(60, 20, 120, 0)), (0.5, QColor(220, 70, 90, 170)), (1, QColor(255, 240, 90, 220)))
    ramp, shader = QgsColorRampShader(0, 1), QgsRasterShader(0, 1)
    ramp.setColorRampItemList([QgsColorRampShader.ColorRampItem(level, colour, str(level)) for level, colour in stops])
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
    ("density", "OUTPUT"): density,
    ("sitegrid", "OUTPUT"): sites,
}


def style_of(job: str, parameter: str) -> Style | None:
    """Return None where QGIS's own style will do."""
    return _STYLES.get((job, parameter), buildings if parameter == "OUTPUT" else None)
