"""Attributes between QGIS's types and the engine's plain values."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import shapely
from qgis.core import Qgis, QgsFeature, QgsField, QgsFields, QgsGeometry, QgsVariantUtils
from qgis.PyQt.QtCore import QByteArray, QDate, QDateTime, QMetaType, Qt, QTime

from ...drf.geometry.polygons import as_multipolygons
from ...drf.geometry.tables import Field, Table, as_text

_QT = QMetaType.Type
_ISO = Qt.DateFormat.ISODateWithMs
#: Where the seconds end in an ISO 8601 date and time. A time zone can only come after that.
_END_OF_SECONDS = len("2000-01-01T00:00:00")
_QT_TYPES = {
    "BOOLEAN": _QT.Bool,
    "MEDIUMINT": _QT.Int,
    "INTEGER": _QT.LongLong,
    "REAL": _QT.Double,
    "TEXT": _QT.QString,
    "BLOB": _QT.QByteArray,
    "DATE": _QT.QDate,
    "TIME": _QT.QTime,
    "DATETIME": _QT.QDateTime,
    "JSON": _QT.QVariantMap,
}
_FIELD_TYPES = {qt: name for name, qt in _QT_TYPES.items()} | {
    _QT.UInt: "INTEGER",
    _QT.QVariantList: "JSON",
    _QT.QStringList: "JSON",
}
#: By the types of a list's elements: QGIS's type for the list, and for an element.
_LISTS: dict[frozenset[type] | None, tuple[QMetaType.Type, QMetaType.Type]] = {
    frozenset([str]): (_QT.QStringList, _QT.QString),
    frozenset([int]): (_QT.QVariantList, _QT.LongLong),
    frozenset([float]): (_QT.QVariantList, _QT.Double),
}
_WKB_TYPES = {
    "Polygon": Qgis.WkbType.Polygon,
    "MultiPolygon": Qgis.WkbType.MultiPolygon,
    "Polygon Z": Qgis.WkbType.PolygonZ,
    "MultiPolygon Z": Qgis.WkbType.MultiPolygonZ,
    "Unknown": Qgis.WkbType.Unknown,
}
_TO_QT: dict[str, Callable[[Any], Any]] = {
    "MIXED": as_text,
    "BLOB": QByteArray,
    "DATE": lambda text: QDate.fromString(text, Qt.DateFormat.ISODate),
    "TIME": lambda text: QTime.fromString(text, _ISO),
    "DATETIME": lambda text: QDateTime.fromString(text, _ISO),
}


def _plain(value: Any) -> Any:
    """Return one of Qt's values as one of Python's own types, with None for null."""
    if isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if value is None or QgsVariantUtils.isNull(value):
        return None
    if isinstance(value, QDate | QTime | QDateTime):
        return value.toString(_ISO).replace(".000", "")
    if isinstance(value, QByteArray | bytes):
        return bytes(value)
    return value.asWkt() if isinstance(value, QgsGeometry) else str(value)


def plain_column(field: QgsField, values: Sequence[Any]) -> tuple[Field, list[Any]]:
    """Return the description and the values of a layer's field, as `Table` holds them."""
    field_type = "JSON" if field.typeName().lower() in ("json", "jsonb") else _FIELD_TYPES.get(field.type(), "TEXT")
    plain = [_plain(each) for each in values]
    if field_type == "JSON":
        plain = [None if each is None else json.dumps(each, ensure_ascii=False, default=bytes.hex) for each in plain]
    width = max(0, field.length()) if field_type == "TEXT" else 0
    return Field(field_type, width, field.alias(), field.comment()), plain


def _json_field(name: str, values: list[Any]) -> QgsField | None:
    """Return a field that holds decoded JSON as it is. QGIS has one for objects, and for lists of one plain type."""
    types = set(map(type, values))
    if types <= {dict}:
        return QgsField(name, _QT.QVariantMap, "json")
    element_types = frozenset(type(element) for each in values for element in each) if types == {list} else None
    if element_types not in _LISTS:
        return None
    list_type, element_type = _LISTS[element_types]
    return QgsField(name, list_type, subType=element_type)


def opaque_type(field: Field, values: Sequence[Any]) -> str | None:
    """Return PostgreSQL's type for a column whose values QGIS's database providers empty. They get it as text."""
    if field.type == "BLOB":
        return "bytea"
    if field.type == "JSON" and all(each.startswith("{") for each in values if each is not None):
        return "json"
    return None


def _has_time_zone(moment: str) -> bool:
    return any(sign in moment[_END_OF_SECONDS:] for sign in "Z+-")


def _qt_column(name: str, field: Field, values: list[Any], database: bool) -> tuple[QgsField, list[Any]]:
    """Return a column's field and values in QGIS's types, for a temporary layer or else for a `database`."""
    qgis_field = QgsField(name, _QT_TYPES.get(field.type, _QT.QString))
    convert = _TO_QT.get(field.type)
    present = [each for each in values if each is not None]
    if database and opaque_type(field, values):
        qgis_field = QgsField(name, _QT.QString)
        convert = (lambda data: "\\x" + data.hex()) if field.type == "BLOB" else None
    elif field.type == "JSON":
        structured = _json_field(name, [json.loads(each) for each in present])
        qgis_field = QgsField(name, _QT.QString) if structured is None else structured
        convert = None if structured is None else json.loads
    elif field.type == "DATETIME" and database and any(map(_has_time_zone, present)):
        # QGIS would make it a column without a time zone.
        qgis_field = QgsField(name, _QT.QString)
        convert = None
    qgis_field.setComment(field.comment)
    qgis_field.setAlias(field.alias)
    # Files let text exceed its field's width, but QGIS and databases do not.
    if field.width and all(len(str(each)) <= field.width for each in present):
        qgis_field.setLength(field.width)
    return qgis_field, [each if each is None or convert is None else convert(each) for each in values]


def fitted_to(field: QgsField, value: Any) -> Any:
    """Return a value for a field of an existing layer. Raise ValueError if its provider would cut or empty it."""
    if _plain(value) is None:
        return value
    if isinstance(value, QByteArray) and field.type() != _QT.QByteArray:
        raise ValueError("it is binary data")
    if field.type() == _QT.QString and isinstance(value, list | dict):
        value = as_text(_plain(value))
    # QGIS wraps an integer that is too large around.
    if field.type() == _QT.Int and isinstance(value, int) and not -(2**31) <= value < 2**31:
        raise ValueError(f"{value} is too large")
    if isinstance(value, list | dict) and _FIELD_TYPES.get(field.type()) == "JSON":
        return value
    return field.convertCompatible(value)


def wkb_type(table: Table) -> Qgis.WkbType:
    return _WKB_TYPES[table.geometry_type]


def as_features(table: Table, multipart: bool, database: bool) -> tuple[QgsFields, Iterator[QgsFeature]]:
    """Return a table's fields and rows, for a temporary layer or else for a `database`."""
    fields = QgsFields()
    columns = []
    for name in table.columns:
        field, values = _qt_column(name, table.field_of(name), table.values(name), database)
        fields.append(field)
        columns.append(values)
    geometries = as_multipolygons(table.geometries) if multipart else table.geometries
    shapes = np.where(shapely.is_empty(geometries), None, shapely.to_wkb(geometries, flavor="iso"))

    def features() -> Iterator[QgsFeature]:
        for wkb, *values in zip(shapes, *columns, strict=True):
            feature = QgsFeature(fields)
            if wkb:
                geometry = QgsGeometry()
                geometry.fromWkb(wkb)
                feature.setGeometry(geometry)
            feature.setAttributes(values)
            yield feature

    return fields, features()
