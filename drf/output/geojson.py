"""Writing rows as GeoJSON features. GDAL would round some reals, fill in missing ids and turn numbers into text."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import shapely

from ..geometry.tables import Table

_encode = json.JSONEncoder(ensure_ascii=False).encode


def _geometry_texts(table: Table) -> list[str]:
    texts = shapely.to_geojson(table.geometries)
    texts[shapely.get_num_coordinates(table.geometries) == 0] = "null"
    # Before version 3.12, GEOS leaves out the heights.
    with_heights = shapely.has_z(table.geometries)
    texts[with_heights] = [_encode(each.__geo_interface__) for each in table.geometries[with_heights]]
    return texts.tolist()


def _feature_texts(table: Table) -> Iterator[str]:
    columns = {name: table.values(name) for name in table.columns}
    ids = [None] * len(table)
    for name, field in table.fields.items():
        if field.type == "JSON":
            columns[name] = [text and json.loads(text) for text in columns[name]]
        if field.is_id:
            ids = columns.pop(name)
    for key, geometry, *values in zip(ids, _geometry_texts(table), *columns.values(), strict=True):
        id_member = "" if key is None else f'"id": {_encode(key)}, '
        properties = _encode(dict(zip(columns, values, strict=True)))
        yield f'{{"type": "Feature", {id_member}"properties": {properties}, "geometry": {geometry}}}'


def fill(path: Path, tables: Iterable[Table]) -> int:
    """Add rows to the empty collection that GDAL has written, which names the CRS. Return their number."""
    members = json.loads(path.read_bytes())
    del members["features"]
    count = 0
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(_encode(members).removesuffix("}") + ', "features": [')
        for table in tables:
            for feature in _feature_texts(table):
                file.write(f",\n{feature}" if count else f"\n{feature}")
                count += 1
        file.write("\n]}\n")
    return count
