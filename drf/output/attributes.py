"""Fitting attributes to a format without changing them: what it has no type for becomes text, or is refused."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import DrfError
from ..geometry.tables import Field, Table, as_text, object_column
from .formats import CSV, GEOJSON, GML, KML, SHAPEFILE, LayerFormat

#: The longest text that a Shapefile's dBASE table holds.
SHAPEFILE_TEXT_BYTES = 254
#: A Shapefile's numbers are 24 characters with 15 decimals, and GDAL reads over 18 digits as a real.
_SHAPEFILE_DECIMALS = 15
_SHAPEFILE_WIDTH = 24
_SHAPEFILE_DIGITS = 18
#: A real that a Shapefile rounds by more than this share is written as text. Set by judgement.
_REAL_TOLERANCE = 1e-9
#: A spreadsheet takes a value that starts so for a formula.
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@]")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")
_SECONDS = re.compile(r"(?<=\d\d:\d\d:\d\d)(\.\d+)?")


def _shapefile_holds_real(value: float) -> bool:
    written = f"{value:.{_SHAPEFILE_DECIMALS}f}"[:_SHAPEFILE_WIDTH]
    return math.isfinite(value) and math.isclose(float(written), value, rel_tol=_REAL_TOLERANCE)


def _survives_as_text(value: float) -> bool:
    """Return whether a real has no more than the 15 digits that GDAL writes."""
    return float(f"{value:.15g}") == value


#: By driver and field type: which numbers a format holds, where that is not all.
_HOLDS: dict[tuple[str, str], Callable[[Any], bool]] = {
    (SHAPEFILE.driver, "INTEGER"): lambda value: len(str(value)) <= _SHAPEFILE_DIGITS,
    (SHAPEFILE.driver, "REAL"): _shapefile_holds_real,
    (GEOJSON.driver, "REAL"): math.isfinite,
    (KML.driver, "INTEGER"): lambda value: abs(value) < 2**31,
}


def spreadsheet_safe(text: str) -> str:
    """Return text that a spreadsheet will not run.

    >>> spreadsheet_safe("=1+1"), spreadsheet_safe("a=1")
    ("'=1+1", 'a=1')
    """
    return f"'{text}" if _FORMULA.match(text) else text


def _map_non_null(change: Callable[[Any], Any], values: Sequence[Any]) -> list[Any]:
    return [None if value is None else change(value) for value in values]


def _with_milliseconds(moment: str) -> str:
    """Return a date and time as a GeoPackage spells it."""
    return _SECONDS.sub(lambda match: (match[0] or ".").ljust(4, "0"), moment, count=1)


def _unsupported_content(texts: Sequence[str], format: LayerFormat, encoding: str) -> str:
    """Return what a format cannot hold among some texts, or nothing."""
    if format in (KML, GML) and any(map(_NOT_IN_XML.search, texts)):
        return "control characters"
    try:
        longest = max((len(text.encode(encoding)) for text in texts), default=0)
    except UnicodeEncodeError as error:
        return f"the character {error.object[error.start]!r} in the encoding {encoding}"
    if format == SHAPEFILE and longest > SHAPEFILE_TEXT_BYTES:
        return f"text of over {SHAPEFILE_TEXT_BYTES} bytes"
    return ""


def _fit_column(field: Field, values: list[Any], format: LayerFormat) -> tuple[Field, list[Any]]:
    """Return a column in a type that the format holds without loss."""
    if field.type == "MIXED" and format != GEOJSON:
        field = replace(field, type="TEXT")
        values = _map_non_null(as_text, values)
    if field.type == "REAL" and format.schema and not all(map(_survives_as_text, filter(None, values))):
        return replace(field, type="DECIMAL"), _map_non_null(as_text, values)
    if field.type == "TEXT" and format == CSV:
        return field, _map_non_null(spreadsheet_safe, values)
    holds = _HOLDS.get((format.driver, field.type))
    out_of_range = holds is not None and not all(holds(value) for value in values if value is not None)
    lacks_type = field.type in format.as_text or (field.type == "BLOB" and not format.holds_blobs)
    if out_of_range or lacks_type:
        return replace(field, type="TEXT", width=0), _map_non_null(as_text, values)
    if field.type == "DATETIME":
        return field, _map_non_null(_with_milliseconds, values)
    if format == KML and field.type == "INTEGER":
        return replace(field, type="MEDIUMINT"), values
    return field, values


def declare_decimals(draft: Path, format: LayerFormat, fields: Mapping[str, Field]) -> None:
    """Declare the DECIMAL fields of a written file as reals. GDAL was given them as text, to keep every digit."""
    # KML keeps a name in an element of its own.
    types = [field.type for name, field in fields.items() if format != KML or name.casefold() != "name"]
    if format.schema is None or "DECIMAL" not in types:
        return
    file = draft.with_suffix(format.schema.ending)
    # The declarations are at the odd positions. Ours are the last, after any that the driver adds.
    parts = re.split(format.schema.declaration, file.read_bytes())
    for from_end, field_type in enumerate(reversed(types)):
        if field_type == "DECIMAL":
            parts[-2 - 2 * from_end] = format.schema.real
    file.write_bytes(b"".join(parts))


def fit_attributes(source: Table, format: LayerFormat, encoding: str, output: str) -> Table:
    """Return `source` with types that a format holds. `output` names the file in a refusal."""
    columns = {}
    fields = {}
    for name in source.columns:
        field = source.field_of(name)
        values = source.values(name)
        binary = field.type == "BLOB" and any(value is not None for value in values)
        field, values = _fit_column(field, values, format)
        texts = [value for value in (name, *values) if isinstance(value, str)]
        if binary and not format.holds_blobs:
            unsupported = "binary data"
        else:
            unsupported = _unsupported_content(texts, format, encoding)
        if unsupported:
            raise DrfError(
                f"{output} cannot hold {unsupported}, which the field '{name}' has. "
                "Use a GeoPackage, or drop the field."
            )
        written = spreadsheet_safe(name) if format == CSV else name
        columns[written] = object_column(values)
        fields[written] = field
    return Table(source.geometries, columns, fields=fields)
