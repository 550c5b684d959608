"""The formats that outputs can have, and what each can hold. Only the standard library, so that QGIS starts fast."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import DrfError


@dataclass(frozen=True)
class Schema:
    """Where a text format declares the types of its fields."""

    #: Of the file that holds the declarations.
    ending: str
    #: A pattern whose one group is the type of a field.
    declaration: bytes
    #: The name of the type for reals.
    real: bytes


@dataclass(frozen=True)
class LayerFormat:
    title: str
    #: GDAL's name for it, and the options with which it creates a layer.
    driver: str
    options: Mapping[str, str] = field(default_factory=dict)
    #: The field types that it lacks, or would alter. Their values are written as text.
    as_text: tuple[str, ...] = ()
    holds_blobs: bool = False
    #: Field names that it takes for itself.
    reserved: tuple[str, ...] = ()
    #: The endings of files that belong to it, and would misdescribe the next layer of that name.
    sidecars: tuple[str, ...] = ()
    #: What a whole file ends in, apart from spaces.
    last_bytes: bytes = b""
    schema: Schema | None = None


_TEMPORAL = ("DATE", "TIME", "DATETIME")

GEOPACKAGE = LayerFormat(
    "GeoPackage", "GPKG", as_text=("TIME",), holds_blobs=True, sidecars=(".gpkg-wal", ".gpkg-shm", ".gpkg-journal")
)
SPATIALITE = LayerFormat(
    "SpatiaLite",
    "SQLite",
    {"LAUNDER": "NO", "FID": "fid", "GEOMETRY_NAME": "geom"},
    as_text=("TIME",),
    holds_blobs=True,
    reserved=("ogc_fid",),
    sidecars=(".sqlite-wal", ".sqlite-shm", ".sqlite-journal"),
)
SHAPEFILE = LayerFormat(
    "Shapefile",
    "ESRI Shapefile",
    as_text=("TIME", "DATETIME", "JSON"),
    sidecars=(".dbf", ".shx", ".prj", ".cpg", ".qix", ".sbn", ".sbx", ".qpj"),
)
GEOJSON = LayerFormat("GeoJSON", "GeoJSON", as_text=_TEMPORAL, last_bytes=b"]}")
# Its index would put the rows in another order.
FLATGEOBUF = LayerFormat(
    "FlatGeobuf", "FlatGeobuf", {"SPATIAL_INDEX": "NO"}, as_text=("DATE", "TIME"), holds_blobs=True
)
GML = LayerFormat(
    "GML",
    "GML",
    as_text=("TIME", "DATETIME", "JSON"),
    reserved=("gml_id",),
    sidecars=(".xsd", ".gfs"),
    last_bytes=b"FeatureCollection>",
    schema=Schema(".xsd", rb'(?<=restriction base="xs:)(\w+)', b"decimal"),
)
# A Parquet column has one time zone for all rows.
PARQUET = LayerFormat("Parquet", "Parquet", as_text=("TIME", "DATETIME"), holds_blobs=True)
# KML's own elements. Viewers show its description as HTML.
KML = LayerFormat(
    "KML",
    "KML",
    as_text=(*_TEMPORAL, "JSON"),
    reserved=("description", "timestamp", "begin", "end", "extrude", "visibility", "icon"),
    last_bytes=b"</kml>",
    schema=Schema(".kml", rb'(?<=" type=")(\w+)(?="></SimpleField>)', b"float"),
)
DXF = LayerFormat("DXF", "DXF", sidecars=(".prj",), last_bytes=b"EOF")
# Unless the names are quoted, GDAL takes a header with a name such as 2020 for a row.
CSV = LayerFormat(
    "CSV",
    "CSV",
    {"GEOMETRY": "AS_WKT", "GEOMETRY_NAME": "WKT", "CREATE_CSVT": "YES", "STRING_QUOTING": "ALWAYS"},
    as_text=(*_TEMPORAL, "JSON"),
    reserved=("WKT",),
    sidecars=(".prj", ".csvt"),
    schema=Schema(".csvt", rb"([^,\s]+)", b"Real"),
)

#: By ending: the formats of every interface.
COMMON_FORMATS = {
    ".gpkg": GEOPACKAGE,
    ".shp": SHAPEFILE,
    ".geojson": GEOJSON,
    ".json": GEOJSON,
    ".fgb": FLATGEOBUF,
    ".kml": KML,
    ".dxf": DXF,
    ".csv": CSV,
}
#: With those that only QGIS's GDAL writes.
ALL_FORMATS = {**COMMON_FORMATS, ".sqlite": SPATIALITE, ".gml": GML, ".parquet": PARQUET}
#: The formats that hold several layers, of which an output replaces only its own.
DATABASES = (".gpkg", ".sqlite")


def layer_format(path: Path, formats: Mapping[str, LayerFormat]) -> LayerFormat:
    if path.suffix.lower() not in formats:
        raise DrfError(f"Cannot tell the format of {path}. End its name with {', '.join(formats)}.")
    return formats[path.suffix.lower()]


def check_ending(path: str | Path | None, endings: Collection[str]) -> None:
    """Refuse a name whose ending promises another format than the file will have."""
    if path and Path(path).suffix.lower() not in ("", *endings):
        raise DrfError(f"Cannot write {path} in the format that its ending says. End it with {' or '.join(endings)}.")
