"""Short ways to declare parameters, and those that several algorithms share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingOutputNumber,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

from ..drf import choices

MODEL_FILES = "DRF models (*.drf)"


def helped(parameter: Any, text: str) -> Any:
    parameter.setHelp(text)
    return parameter


def advanced(*parameters: Any) -> list[Any]:
    for parameter in parameters:
        parameter.setFlags(parameter.flags() | Qgis.ProcessingParameterFlag.Advanced)
    return list(parameters)


def raster(name: str = "INPUT", title: str = "Orthophoto") -> Any:
    return helped(QgsProcessingParameterRasterLayer(name, title), "Colour or grey imagery with pixels of 2 m or finer.")


def polygons(name: str, title: str, text: str, optional: bool = False) -> Any:
    kinds = [Qgis.ProcessingSourceType.VectorPolygon]
    return helped(QgsProcessingParameterFeatureSource(name, title, kinds, optional=optional), text)


def choice(name: str, title: str, options: Sequence[str], text: str, several: Sequence[str] = ()) -> Any:
    """By name, not by index, so that saved models survive a new option. The first is the default."""
    default = list(several) or options[0]
    return helped(
        QgsProcessingParameterEnum(name, title, options, bool(several), default, usesStaticStrings=True), text
    )


def number(name: str, title: str, default: float | None, least: float, text: str, whole: bool = False) -> Any:
    kind = Qgis.ProcessingNumberParameterType.Integer if whole else Qgis.ProcessingNumberParameterType.Double
    parameter = QgsProcessingParameterNumber(name, title, kind, default, default is None, least)
    parameter.setMetadata({"widget_wrapper": {"decimals": 3}})
    return helped(parameter, text)


def switch(name: str, title: str, text: str) -> Any:
    return helped(QgsProcessingParameterBoolean(name, title, False), text)


def model_file(name: str, title: str, text: str) -> Any:
    return helped(QgsProcessingParameterFile(name, title, optional=True, fileFilter=MODEL_FILES), text)


def layer_output(title: str, name: str = "OUTPUT", optional: bool = False) -> Any:
    kind = Qgis.ProcessingSourceType.VectorPolygon
    return QgsProcessingParameterFeatureSink(name, title, kind, optional=optional, createByDefault=not optional)


def report_output(title: str) -> Any:
    return QgsProcessingParameterFileDestination("REPORT", title, "HTML files (*.html)", optional=True)


def figures(**titles: str) -> list[Any]:
    return [QgsProcessingOutputNumber(name, title) for name, title in titles.items()]


def where() -> list[Any]:
    extent = QgsProcessingParameterExtent("EXTENT", "Only within this extent", optional=True)
    return [
        polygons("AREA", "Only within these polygons", "Results are clipped to them.", optional=True),
        helped(extent, "A web layer needs an extent or an area."),
    ]


def reading() -> list[Any]:
    return advanced(
        number(
            "PIXEL_SIZE",
            "Pixel size of the raster (m)",
            None,
            0,
            "For a raster without a CRS. It overrides the CRS's scale.",
        ),
        number("WORKERS", "Threads", None, 1, "By default one per core, up to 8. The result is the same.", whole=True),
    )


def finding() -> list[Any]:
    return advanced(
        number("THRESHOLD", "Threshold", 0.5, 0, "A probability. Lower finds more, higher only what is sure."),
        number("MIN_AREA", "Smallest area (m²)", choices.MIN_AREA_M2, 0, "Smaller polygons are dropped."),
        choice(
            "OUTLINE",
            "Outline",
            choices.OUTLINES,
            "regularised: straight walls and right angles. smooth: as the model sees it. sites: along the grid.",
        ),
    )


def own_model() -> Any:
    return model_file("MODEL", "Your own model", "A .drf file from Train a model, used instead of the bundled one.")


def which_labels() -> list[Any]:
    field = QgsProcessingParameterField("FIELD", "Class field", parentLayerParameterName="LABELS", optional=True)
    positive = QgsProcessingParameterString("POSITIVE", "Values that mean a structure", optional=True)
    return [
        helped(field, "Without one, every polygon is a structure. Polygons with an empty value are ignored."),
        helped(positive, "With commas between them, such as 1,2. Other values are background."),
    ]


def seed() -> Any:
    return number("SEED", "Seed", 0, 0, "The same seed gives the same result.", whole=True)


def describing(families: Sequence[str]) -> list[Any]:
    return [
        choice("DESCRIPTORS", "Descriptors", choices.DESCRIPTORS, "What is measured at each site.", families),
        choice("SUPPORT", "Sites", choices.SUPPORTS, "slic and felzenszwalb are superpixels, and need scikit-image."),
        number(
            "SITE_SIZE", "Site size (pixels of 0.5 m)", None, 2, "By default 16 for patches, 8 for superpixels.", True
        ),
        number("STRIDE", "Stride of patches (pixels)", None, 1, "By default their size.", whole=True),
        switch("NEAR_INFRARED", "Describe the near-infrared band too", "The raster must have one."),
    ]
