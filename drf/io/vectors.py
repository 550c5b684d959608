"""Reading vector files through pyogrio."""

import json
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.errors
import pyogrio.raw

from ..errors import DrfError
from ..geometry.geojson import WGS84, WGS84_WITH_HEIGHTS, in_order_of, is_geojson, parse_features, with_stored_values
from ..geometry.ground import Crs, Shapes
from ..geometry.layer_files import check_shapefile, crs_beside_dxf, split_layer
from ..geometry.tables import Field, Table, object_column, parse_wkb
from .crs import parse_crs

_FAILURES = (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError)
#: By GDAL's subtype, or else its type. All else is text.
_FIELD_TYPES = {
    "OFSTBoolean": "BOOLEAN",
    "OFSTJSON": "JSON",
    "OFTInteger": "MEDIUMINT",
    "OFTInteger64": "INTEGER",
    "OFTReal": "REAL",
    "OFTBinary": "BLOB",
    "OFTDate": "DATE",
    "OFTTime": "TIME",
    "OFTDateTime": "DATETIME",
}
#: Formats whose rows have a key that is none of their fields.
_FORMATS_WITH_KEY = (".gpkg", ".sqlite", ".gdb")
#: A FlatGeobuf file starts with this many magic bytes. Its header's length follows, in 4 bytes.
_FLATGEOBUF_MAGIC_BYTES = 8


class _LiteralPath(str):
    """A path that pyogrio hands to GDAL as it is.

    It cuts any other at "!" and ";", as if it were a URL, unless it starts with GDAL's own "/vsi".
    """

    def startswith(self, prefix: Any, *bounds: Any) -> bool:
        return prefix == "/vsi" or super().startswith(prefix, *bounds)

    def __str__(self) -> str:
        return self


def _address(file: str) -> str:
    """Return the name under which pyogrio opens exactly this file."""
    if not Path(file).exists():
        return file
    path = Path(file).absolute()
    return f"/vsizip/{path}" if file.lower().endswith(".zip") else _LiteralPath(path)


def stored_crs(file: str | Path, reported: str | None) -> str | None:
    """Correct the CRS that pyogrio reports. In FlatGeobuf, it takes UTM in feet for the EPSG code in metres."""
    if reported == WGS84_WITH_HEIGHTS and is_geojson(str(file)):
        return WGS84
    if Path(file).suffix.lower() != ".fgb" or not Path(file).is_file():
        return reported or crs_beside_dxf(file)
    with Path(file).open("rb") as opened:
        opened.seek(_FLATGEOBUF_MAGIC_BYTES)
        header_length = int.from_bytes(opened.read(4), "little")
        header = opened.read(header_length)
    wkt = re.search(rb"(?<=\0)PROJCRS\[[^\0]*", header)
    return wkt[0].decode() if wkt else reported


def _choose_layer(file: str) -> str:
    """Return the name of the file's only layer with geometries."""
    names = [name for name, geometry_type in pyogrio.list_layers(_address(file)) if geometry_type]
    if len(names) != 1:
        raise DrfError(f"{file} has {len(names)} layers ({', '.join(names)}). Name one: '{file}|layername=NAME'.")
    return names[0]


def _restore_integers(values: np.ndarray, dtype: str, name: str, address: str, layer: str) -> np.ndarray:
    """Undo pyogrio's turning of integers and booleans into reals when some are null."""
    null = np.isnan(values)
    exact = np.ma.array(np.zeros(len(values), dtype), mask=null)
    if (np.abs(values[~null]) < 2**53).all():
        exact[~null] = values[~null]
    else:
        # A 64-bit float has lost digits of these, so they are read again without the nulls.
        where = '"' + name.replace('"', '""') + '" IS NOT NULL'
        *_, arrays = pyogrio.raw.read(address, layer=layer, columns=[name], where=where, read_geometry=False)
        exact[~null] = arrays[0]
    return exact


def _read(file: str, layer: str, attributes: bool) -> tuple[Table, Crs | None]:
    address = _address(file)
    options: dict[str, Any] = {"ARRAY_AS_STRING": True} if is_geojson(file) else {}
    if Path(file).suffix.lower() == ".csv":
        options["encoding"] = "UTF-8"  # pyogrio would take the system's, which on Windows is another
    meta, keys, wkb, arrays = pyogrio.raw.read(
        address, layer=layer, columns=None if attributes else [], return_fids=True, datetime_as_string=True, **options
    )
    table = parse_wkb(wkb)
    columns = {}
    fields = {}
    if attributes and Path(file).suffix.lower() in _FORMATS_WITH_KEY:
        key_name = pyogrio.read_info(address, layer=layer)["fid_column"] or "fid"
        columns[key_name] = keys
    for number, (name, values) in enumerate(zip(meta["fields"], arrays, strict=True)):
        dtype = str(meta["dtypes"][number])
        ogr_type = meta["ogr_types"][number]
        field_type = _FIELD_TYPES.get(meta["ogr_subtypes"][number]) or _FIELD_TYPES.get(ogr_type, "TEXT")
        if ogr_type.endswith("List"):
            field_type = "JSON"
            values = object_column([None if each is None else json.dumps(each.tolist()) for each in values])
        elif field_type == "TIME":
            values = object_column([each and each.isoformat() for each in values])
        elif values.dtype.kind == "f" and field_type != "REAL":
            values = _restore_integers(values, dtype, name, address, layer)
        columns[name] = values
        fields[name] = Field(field_type)
    table = replace(table, columns=columns, fields=fields)
    if attributes and is_geojson(file):
        features = parse_features(Path(file).read_bytes())
        table = with_stored_values(table, in_order_of(table, keys.tolist(), features))
    return table, parse_crs(stored_crs(file, meta["crs"]))


def read_table(path: str | Path, attributes: bool = True) -> tuple[Table, Crs | None]:
    """Return the rows and the CRS of a layer. `path` may end in `|layername=NAME`."""
    file, layer = split_layer(path)
    check_shapefile(file)
    try:
        with warnings.catch_warnings():
            # The standard wants times in UTC, but GDAL reads their zone as it is.
            warnings.filterwarnings("ignore", "Non-conformant content .* successfully parsed")
            return _read(file, layer or _choose_layer(file), attributes)
    except (*_FAILURES, ValueError) as error:
        raise DrfError(f"Cannot read {path} as a vector layer: {error}") from error


def read_shapes(path: str | Path) -> Shapes:
    table, crs = read_table(path, attributes=False)
    return Shapes(table.geometries, crs, str(path))
