"""Layers with attributes that are easily altered, written and read without the product."""

import json
import sqlite3
from contextlib import closing

import pyogrio.raw
import shapely

from tests.helpers import town_box

BOXES = [town_box(20 * number, 0, 20 * number + 12, 9) for number in range(3)]
#: By declared type.
STORED = {
    "INTEGER": [617700169958293503, None, -(2**63) + 1],
    "MEDIUMINT": [0, None, -5],
    "BOOLEAN": [1, None, 0],
    "REAL": [0.1 + 0.2, None, 1e-300],
    "TEXT": ["Žďár 東京 <&> \"'\n", None, ""],
    "BLOB": [b"\x00\xff\x10", None, b"\x00"],
    "DATE": ["2020-02-29", None, "1601-01-01"],
    "DATETIME": ["2020-01-01T10:00:00.250+05:30", None, "2020-06-01T10:00:00.000Z"],
}
PROPERTIES = [
    {"whole": 617700169958293503, "tags": ["a", "b"], "numbers": [1, 2**60], "nested": {"a": [1, None]}},
    {"whole": None, "tags": None, "numbers": None, "nested": None},
    {"whole": 1, "tags": ["ž"], "numbers": [3], "nested": {"b": "ž"}},
]
MORE_PROPERTIES = [
    {"seen": "2020-01-01T10:00:00+05:00", "day": "2020-02-29", "text": "[1]", "real": 0.1 + 0.2, "yes": True},
    {"seen": None, "day": None, "text": None, "real": None, "yes": None},
    {"seen": "2020-01-01T10:00:00", "day": "2021-03-01", "text": "007", "real": 1e-300, "yes": False},
]


def geopackage(path, types):
    """A layer whose columns are written in SQL, so that no library has had a say in them."""
    wkb = shapely.to_wkb(BOXES)
    options = {"layer": "rows", "geometry_type": "Polygon", "crs": "EPSG:32633", "SPATIAL_INDEX": "NO"}
    pyogrio.raw.write(path, wkb, [], [], **options)
    with closing(sqlite3.connect(path)) as database, database:
        for declared in types:
            database.execute(f"ALTER TABLE rows ADD COLUMN a_{declared} {declared}")
            database.executemany(
                f"UPDATE rows SET a_{declared} = ? WHERE fid = ?", zip(STORED[declared], [1, 2, 3], strict=True)
            )
    return path


def stored(path, column):
    with closing(sqlite3.connect(path)) as database:
        return [value for (value,) in database.execute(f"SELECT {column} FROM {path.stem} ORDER BY fid")]


def geojson(path, properties, ids=(None,) * 3, geometries=None):
    geometries = geometries or [shapely.box(15 + n / 1000, 50, 15.0002 + n / 1000, 50.0001) for n in range(3)]
    features = [
        {"type": "Feature", "properties": row, "geometry": shape and shape.__geo_interface__}
        | ({} if id is None else {"id": id})
        for row, id, shape in zip(properties, ids, geometries, strict=True)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), "utf-8")
    return path


def features_in(path):
    return json.loads(path.read_text("utf-8"))["features"]


def properties_in(path, names):
    return [{name: each["properties"][name] for name in names} for each in features_in(path)]
