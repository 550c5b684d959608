"""Polygons in memory, as a job's input and as its result."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time
from typing import Any

import numpy as np
import shapely

from ..errors import DrfError
from ..geometry.geojson import typed_column
from ..geometry.ground import Crs, Shapes
from ..geometry.tables import Field, Table, object_column, with_attributes
from ..jobs.host import Layer
from .crs import parse_crs

#: What messages call an input that has no file.
_NAME = "the polygons given"


class Result(dict[str, float]):
    """A job's figures by name. If the job was given no `output`, it also holds the layer.

    It has `__geo_interface__`, so it serves as the next job's input, and for
    `geopandas.GeoDataFrame.from_features(result, crs=result.crs)`.

    Attributes
    ----------
    polygons : numpy.ndarray of shapely.Geometry
    columns : dict of str to list
        The values of each field, with None for null.
    crs : str or None
        The polygons' CRS, as WKT.
    """

    polygons: np.ndarray
    columns: dict[str, list[Any]]
    crs: str | None

    def hold(self, tables: Iterable[Table], crs: Crs | None, source: Table | None) -> int:
        """Keep batches of rows, with their attributes in `source`, and return their number."""
        batches = [with_attributes(table, source) for table in tables]
        self.polygons = np.concatenate([batch.geometries for batch in batches])
        self.columns = {}
        for name in batches[0].columns:
            self.columns[name] = [value for batch in batches for value in _decoded_values(batch, name)]
        self.crs = crs.wkt if crs else None
        return len(self.polygons)

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        features = [
            {
                "type": "Feature",
                "geometry": None if polygon is None else polygon.__geo_interface__,
                "properties": dict(zip(self.columns, values, strict=True)),
            }
            for polygon, *values in zip(self.polygons, *self.columns.values(), strict=True)
        ]
        return {"type": "FeatureCollection", "features": features}


def _decoded_values(table: Table, name: str) -> list[Any]:
    values = table.values(name)
    if table.field_of(name).type == "JSON":
        return [text and json.loads(text) for text in values]
    return values


def _rows(given: Any) -> Iterator[tuple[shapely.Geometry | None, Mapping[str, Any]]]:
    """Yield the geometry and the properties of each feature."""
    if given is None or isinstance(given, shapely.Geometry):
        yield given, {}
        return
    given = getattr(given, "__geo_interface__", given)
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise TypeError(f"{given!r:.60} is no geometry")
    if not isinstance(given, Mapping):
        for each in given:
            yield from _rows(each)
    elif given["type"] == "FeatureCollection":
        yield from _rows(given["features"])
    elif given["type"] == "Feature":
        geometry, _ = next(_rows(given["geometry"]))
        yield geometry, given.get("properties") or {}
    else:
        yield shapely.geometry.shape(given), {}


def _as_json(value: Any) -> Any:
    """Return a property's value as one of JSON's types. NaN becomes null, and an unknown type becomes text."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float) and math.isnan(value):
        return None
    return value if value is None or isinstance(value, str | int | float | list | dict) else str(value)


def _column(values: list[Any]) -> tuple[Field, np.ndarray]:
    if set(map(type, values)) - {type(None)} == {bytes}:
        return Field("BLOB"), object_column(values)
    return typed_column(list(map(_as_json, values)))


def layer_of(given: Any, attributes: bool) -> Layer:
    """Return Shapely geometries, or anything with `__geo_interface__`, as a layer in the CRS of their `crs`, if any."""
    try:
        rows = list(_rows(given))
    except (TypeError, LookupError, ValueError, AttributeError, shapely.errors.ShapelyError) as error:
        raise DrfError(
            f"Cannot read {_NAME} ({error}). Give a path, Shapely geometries, or something with __geo_interface__."
        ) from error
    geometries = object_column([geometry for geometry, _ in rows])
    names = dict.fromkeys(name for _, properties in rows for name in properties) if attributes else {}
    columns = {}
    fields = {}
    for name in names:
        field, values = _column([properties.get(name) for _, properties in rows])
        fields[str(name)] = field
        columns[str(name)] = values
    shapes = Shapes(geometries, parse_crs(getattr(given, "crs", None)), _NAME)
    return Layer(shapes, Table(geometries, columns, fields=fields))
