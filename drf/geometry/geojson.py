"""What GDAL drops or rewrites when it reads GeoJSON: ids, dates, times, long integers and values of mixed types."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ..arrays import first_of_runs
from .tables import Field, Table, kept_names, object_column

#: Its x and y, or nothing.
Vertex = tuple[float, ...]
#: A feature as it is stored, with only the first vertex of its geometry.
Feature = dict[str, Any]

#: GDAL names the first system as soon as one vertex has a height. Few formats hold it, and the second serves as well.
WGS84_WITH_HEIGHTS = "EPSG:4979"
WGS84 = "EPSG:4326"
_READ_EXACTLY = {"TEXT": str, "MEDIUMINT": int}
_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"\d\d:\d\d:\d\d(\.\d{1,3})?"
#: The spellings that keep their type. Others stay the text that they were.
_ISO_8601 = {"DATE": _DATE, "TIME": _TIME, "DATETIME": rf"{_DATE}T{_TIME}(Z|[+-]\d\d:\d\d)?"}


def is_geojson(file: str) -> bool:
    return Path(file).suffix.lower() in (".geojson", ".json") and Path(file).is_file()


def _first_vertex(geometry: Any) -> Vertex:
    if isinstance(geometry, dict):
        return _first_vertex(geometry.get("coordinates") or geometry.get("geometries"))
    if not isinstance(geometry, list) or not geometry:
        return ()
    if isinstance(geometry[0], list | dict):
        return next(filter(None, map(_first_vertex, geometry)), ())
    return tuple(geometry[:2])


def _first_vertices(geometries: np.ndarray) -> list[Vertex]:
    points, rows = shapely.get_coordinates(geometries, return_index=True)
    firsts = first_of_runs(rows)
    vertices = dict(zip(rows[firsts].tolist(), map(tuple, points[firsts].tolist()), strict=True))
    return [vertices.get(row, ()) for row in range(len(geometries))]


def parse_features(text: bytes | str) -> list[Feature]:
    """Return the features of a collection, or a single one. There are none if the text is not strict JSON."""

    def with_one_vertex(members: dict[str, Any]) -> dict[str, Any]:
        if members.get("type") != "Feature" or "geometry" not in members:
            return members
        return members | {"geometry": list(_first_vertex(members["geometry"]))}

    try:
        top = json.loads(text, object_hook=with_one_vertex)
    except ValueError:
        return []
    features = [top] if top.get("type") == "Feature" else top.get("features", [])
    return [each for each in features if isinstance(each, dict) and each.get("type") == "Feature"]


def _properties(feature: Feature) -> dict[str, Any]:
    return feature.get("properties") or {}


def _place(feature: Feature) -> Vertex:
    return tuple(feature.get("geometry", ()))


def in_order_of(table: Table, keys: Sequence[int], features: Sequence[Feature]) -> list[Feature]:
    """Return the feature of each row. GDAL gives the rows of some files in the order of their ids, its `keys`."""
    by_id: dict[tuple[Vertex, str], int] = {}
    for number, feature in enumerate(features):
        by_id.setdefault((_place(feature), repr(feature.get("id", _properties(feature).get("id")))), number)
    places = _first_vertices(table.geometries)
    numbers = [by_id.get((place, repr(key))) for place, key in zip(places, keys, strict=True)]
    # The other features go to the other rows at their place, in the file's order.
    others: defaultdict[Vertex, deque[Feature]] = defaultdict(deque)
    for number in sorted(set(range(len(features))).difference(numbers)):
        others[_place(features[number])].append(features[number])

    def next_at(place: Vertex) -> Feature:
        return others[place].popleft() if others[place] else {}

    return [
        next_at(place) if number is None else features[number] for number, place in zip(numbers, places, strict=True)
    ]


def _agree(table: Table, features: Sequence[Feature]) -> bool:
    """Whether the rows are those features, judged by what GDAL reads exactly. The file may have been replaced."""
    if not all(features) or _first_vertices(table.geometries) != list(map(_place, features)):
        return False
    for name in table.columns:
        exact = _READ_EXACTLY.get(table.field_of(name).type)
        stored = (_properties(each).get(name) for each in features)
        pairs = zip(table.values(name), stored, strict=True)
        if any(type(value) is exact and shown != value for shown, value in pairs):
            return False
    return True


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


def typed_column(values: list[Any]) -> tuple[Field, np.ndarray]:
    """Return JSON values as a column of a `Table`."""
    field, typed = _restored(Field("TEXT"), values)
    return field, object_column(typed)


def with_stored_ids(table: Table, features: Sequence[Feature]) -> Table:
    """Return what GDAL read, with a column for the `id` member of each row's feature."""
    ids = [each.get("id") for each in features]
    if all(each is None for each in ids):
        return table
    columns = dict(table.columns)
    if not any("id" in _properties(each) for each in features):
        columns.pop("id", None)  # GDAL's own field for ids that are text
    (name,) = kept_names(["id"], columns)
    field, values = _restored(Field("TEXT", is_id=True), ids)
    return replace(table, columns={name: object_column(values)} | columns, fields={**table.fields, name: field})


def with_stored_values(table: Table, features: Sequence[Feature]) -> Table:
    """Return what GDAL read, corrected by the stored feature of each row."""
    if not _agree(table, features):
        return table
    properties = list(map(_properties, features))
    columns = dict(table.columns)
    fields = {name: table.field_of(name) for name in columns}
    for name, field in fields.items():
        if any(name in each for each in properties):
            fields[name], values = _restored(field, [each.get(name) for each in properties])
            columns[name] = object_column(values)
    return with_stored_ids(replace(table, columns=columns, fields=fields), features)
