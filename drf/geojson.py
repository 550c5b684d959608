"""What GDAL leaves out or rewrites when it reads GeoJSON: ids, dates, times and values of mixed types."""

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


def _restored(field: Field, values: Sequence[Any]) -> tuple[Field, list[Any]]:
    if field.type == "JSON":
        return field, [None if each is None else json.dumps(each, ensure_ascii=False) for each in values]
    if all(each is None or re.fullmatch(_ISO_8601[field.type], str(each)) for each in values):
        return field, list(values)
    return replace(field, type="TEXT"), list(values)


def _id_column(ids: Sequence[Any]) -> tuple[Field, list[Any]]:
    if all(each is None or (type(each) is int and abs(each) < 2**63) for each in ids):
        return Field("INTEGER", is_id=True), list(ids)
    return Field("TEXT", is_id=True), [None if each is None else str(each) for each in ids]


def with_stored_values(table: Table, features: Sequence[dict[str, Any]]) -> Table:
    """Return what GDAL read, corrected by the stored feature of each row."""
    if len(features) != len(table):
        return table
    properties = [each.get("properties") or {} for each in features]
    columns = dict(table.columns)
    fields = {name: table.field_of(name) for name in columns}
    for name, field in fields.items():
        if field.type in ("JSON", *_ISO_8601) and any(name in each for each in properties):
            fields[name], values = _restored(field, [each.get(name) for each in properties])
            columns[name] = object_column(values)
    ids = [each.get("id") for each in features]
    if any(each is not None for each in ids):
        if not any("id" in each for each in properties):
            columns.pop("id", None)  # GDAL's own field for ids that are text
        (name,) = kept_names(["id"], columns)
        fields[name], values = _id_column(ids)
        columns = {name: object_column(values)} | columns
    return replace(table, columns=columns, fields=fields)
