"""What GDAL leaves out or rewrites when it reads GeoJSON: ids, dates, times, long integers and values of mixed types."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .tables import Field, Table, kept_names, object_column

_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"\d\d:\d\d:\d\d(\.\d{1,3})?"
#: The spellings that keep their type. Others stay the text that they were.
_ISO_8601 = {"DATE": _DATE, "TIME": _TIME, "DATETIME": rf"{_DATE}T{_TIME}(Z|[+-]\d\d:\d\d)?"}


def is_geojson(file: str) -> bool:
    return Path(file).suffix.lower() in (".geojson", ".json") and Path(file).is_file()


def stored_features(file: str) -> list[dict[str, Any]]:
    """Return the id and properties of each feature, in the file's order. There are none if it is not strict JSON."""

    def without_coordinates(members: dict[str, Any]) -> dict[str, Any]:
        return members | {"geometry": None} if members.get("type") == "Feature" and "properties" in members else members

    try:
        top = json.loads(Path(file).read_bytes(), object_hook=without_coordinates)
    except ValueError:
        return []
    return [each for each in top.get("features", [top]) if isinstance(each, dict) and each.get("type") == "Feature"]


def _restored(field: Field, values: list[Any]) -> tuple[Field, list[Any]]:
    """Return the type that holds the stored values of a property as they are, and those values."""
    present = [each for each in values if each is not None]
    types = set(map(type, present))
    largest = max((abs(each) for each in present if type(each) is int), default=0)
    if not types:
        field_type = field.type
    elif types <= {list, dict}:
        field_type = "JSON"
        values = [None if each is None else json.dumps(each, ensure_ascii=False) for each in values]
    elif types == {str}:
        temporal = field.type in _ISO_8601 and all(re.fullmatch(_ISO_8601[field.type], each) for each in present)
        field_type = field.type if temporal else "TEXT"
    elif types == {bool}:
        field_type = "BOOLEAN"
    elif types == {int} and largest < 2**63:
        field_type = "MEDIUMINT" if largest < 2**31 else "INTEGER"
    else:
        field_type = "REAL" if types <= {int, float} and largest < 2**53 else "MIXED"
    return replace(field, type=field_type), values


def with_stored_values(table: Table, features: Sequence[dict[str, Any]]) -> Table:
    """Return what GDAL read, corrected by the stored feature of each row."""
    if len(features) != len(table):
        return table
    properties = [each.get("properties") or {} for each in features]
    columns = dict(table.columns)
    fields = {name: table.field_of(name) for name in columns}
    for name, field in fields.items():
        if any(name in each for each in properties):
            fields[name], values = _restored(field, [each.get(name) for each in properties])
            columns[name] = object_column(values)
    ids = [each.get("id") for each in features]
    if any(each is not None for each in ids):
        if not any("id" in each for each in properties):
            columns.pop("id", None)  # GDAL's own field for ids that are text
        (name,) = kept_names(["id"], columns)
        fields[name], values = _restored(Field("TEXT", is_id=True), ids)
        columns = {name: object_column(values)} | columns
    return replace(table, columns=columns, fields=fields)
