"""Restoring what GDAL drops or rewrites when it reads GeoJSON: ids, dates, times, long integers and mixed types.

The file is parsed a second time as plain JSON, and each of GDAL's rows is matched to its feature by its first vertex.
"""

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

#: x and y, or () for a feature without a geometry.
Vertex = tuple[float, ...]
#: A feature as it is stored, with only the first vertex of its geometry.
Feature = dict[str, Any]

#: GDAL reports this CRS as soon as one vertex has a height. Few formats hold it, so `WGS84` is used in its place.
WGS84_WITH_HEIGHTS = "EPSG:4979"
WGS84 = "EPSG:4326"
#: The field types whose values GDAL reads unchanged, each with its Python type.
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
    first_points = map(tuple, points[firsts].tolist())
    vertices = dict(zip(rows[firsts].tolist(), first_points, strict=True))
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


def _vertex_of(feature: Feature) -> Vertex:
    return tuple(feature.get("geometry", ()))


def in_order_of(table: Table, keys: Sequence[int], features: Sequence[Feature]) -> list[Feature]:
    """Return the feature of each row. GDAL gives the rows of some files in the order of their ids, its `keys`."""
    by_id: dict[tuple[Vertex, str], int] = {}
    for number, feature in enumerate(features):
        stored_id = feature.get("id", _properties(feature).get("id"))
        by_id.setdefault((_vertex_of(feature), repr(stored_id)), number)
    vertices = _first_vertices(table.geometries)
    numbers = [by_id.get((vertex, repr(key))) for vertex, key in zip(vertices, keys, strict=True)]
    # Features that no id matched go to the remaining rows with the same first vertex, in the file's order.
    unmatched: defaultdict[Vertex, deque[Feature]] = defaultdict(deque)
    for number in sorted(set(range(len(features))).difference(numbers)):
        unmatched[_vertex_of(features[number])].append(features[number])

    def next_at(vertex: Vertex) -> Feature:
        return unmatched[vertex].popleft() if unmatched[vertex] else {}

    return [
        next_at(vertex) if number is None else features[number]
        for number, vertex in zip(numbers, vertices, strict=True)
    ]


def _rows_match(table: Table, features: Sequence[Feature]) -> bool:
    """Return whether the rows are those features, judged by what GDAL reads exactly. The file may have changed."""
    if not all(features) or _first_vertices(table.geometries) != list(map(_vertex_of, features)):
        return False
    for name in table.columns:
        exact_type = _READ_EXACTLY.get(table.field_of(name).type)
        stored_values = (_properties(each).get(name) for each in features)
        pairs = zip(table.values(name), stored_values, strict=True)
        if any(type(stored) is exact_type and read != stored for read, stored in pairs):
            return False
    return True


def _infer_type(field: Field, values: list[Any]) -> tuple[Field, list[Any]]:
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
        # A 64-bit float holds every integer below 2**53.
        field_type = "REAL" if types <= {int, float} and largest < 2**53 else "MIXED"
    return replace(field, type=field_type), values


def typed_column(values: list[Any]) -> tuple[Field, np.ndarray]:
    """Return JSON values as a column of a `Table`."""
    field, typed = _infer_type(Field("TEXT"), values)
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
    field, values = _infer_type(Field("TEXT", is_id=True), ids)
    return replace(table, columns={name: object_column(values)} | columns, fields={**table.fields, name: field})


def with_stored_values(table: Table, features: Sequence[Feature]) -> Table:
    """Return what GDAL read, corrected by the stored feature of each row."""
    if not _rows_match(table, features):
        return table
    properties = list(map(_properties, features))
    columns = dict(table.columns)
    fields = {name: table.field_of(name) for name in columns}
    for name, field in fields.items():
        if any(name in each for each in properties):
            fields[name], values = _infer_type(field, [each.get(name) for each in properties])
            columns[name] = object_column(values)
    return with_stored_ids(replace(table, columns=columns, fields=fields), features)
