"""The Processing parameter for an option in `drf.options`."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterCrs,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

from ..drf.options import LABELS
from ..drf.runtime.declarations import Kind, Option

_POLYGONS = Qgis.ProcessingSourceType.VectorPolygon
_NUMBERS = Qgis.ProcessingNumberParameterType
#: The decimals that the dialog shows of a real number.
_DECIMALS = 3
#: The file dialog's filter, by an option's first ending.
_FILE_FILTERS = {".drf": "DRF models (*.drf)", ".html": "HTML files (*.html)", ".txt": "Label files (*.txt)"}


def _class_and_keywords(option: Option) -> tuple[Any, dict[str, Any]]:
    """Return QGIS's class for an option's parameter, and the keywords that only this class takes."""
    file = {"fileFilter": _FILE_FILTERS.get(option.endings[0])} if option.endings else {}
    created = {"createByDefault": option.required or option.created_by_default}
    # Choices go by name, so that saved models survive a new one.
    choices = {"options": option.choices, "usesStaticStrings": True}
    by_kind: dict[Kind, tuple[Any, dict[str, Any]]] = {
        Kind.RASTER: (QgsProcessingParameterRasterLayer, {}),
        Kind.LAYER: (QgsProcessingParameterFeatureSource, {"types": [_POLYGONS]}),
        Kind.EXTENT: (QgsProcessingParameterExtent, {}),
        Kind.CRS: (QgsProcessingParameterCrs, {}),
        Kind.FILE: (QgsProcessingParameterFile, file),
        Kind.NUMBER: (QgsProcessingParameterNumber, {"type": _NUMBERS.Double, "minValue": option.least}),
        Kind.INTEGER: (QgsProcessingParameterNumber, {"type": _NUMBERS.Integer, "minValue": option.least}),
        Kind.SWITCH: (QgsProcessingParameterBoolean, {}),
        Kind.CHOICE: (QgsProcessingParameterEnum, choices),
        Kind.CHOICES: (QgsProcessingParameterEnum, {**choices, "allowMultiple": True}),
        Kind.TEXT: (QgsProcessingParameterString, {}),
        Kind.VALUES: (QgsProcessingParameterString, {}),
        Kind.FIELD: (QgsProcessingParameterField, {"parentLayerParameterName": LABELS.key}),
        Kind.LAYER_OUTPUT: (QgsProcessingParameterFeatureSink, {"type": _POLYGONS, **created}),
        Kind.RASTER_OUTPUT: (QgsProcessingParameterRasterDestination, created),
        Kind.FILE_OUTPUT: (QgsProcessingParameterFileDestination, {**file, **created}),
        Kind.FOLDER_OUTPUT: (QgsProcessingParameterFolderDestination, created),
    }
    return by_kind[option.kind]


def parameter_for(option: Option) -> Any:
    parameter_class, keywords = _class_and_keywords(option)
    default = list(option.default) if isinstance(option.default, tuple) else option.default
    optional = not option.required and default is None
    parameter = parameter_class(option.key, option.title, defaultValue=default, optional=optional, **keywords)
    parameter.setHelp(option.help)
    if option.kind is Kind.NUMBER:
        parameter.setMetadata({"widget_wrapper": {"decimals": _DECIMALS}})
    if option.advanced:
        parameter.setFlags(parameter.flags() | Qgis.ProcessingParameterFlag.Advanced)
    return parameter
