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

SHAPEFILE_TEXT_BYTES = 254
#: A Shapefile's numbers are 24 characters with 15 decimals, and GDAL reads over 18 digits as a real.
_SHAPEFILE_DECIMALS = 15
_SHAPEFILE_WIDTH = 24
_SHAPEFILE_DIGITS = 18
#: A real that a Shapefile rounds by more than this share is written as text.
_REAL_TOLERANCE = 1e-9
#: A spreadsheet takes a cell that starts so for a formula.
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@]")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")
_SECONDS = re.compile(r"(?<=\d\d:\d\d:\d\d)(\.\d+)?")


def _shapefile_holds_real(value: float) -> bool:
    written = f"{value:.{_SHAPEFILE_DECIMALS}f}"[:_SHAPEFILE_WIDTH]
    return math.isfinite(value) and math.isclose(float(written), value, rel_tol=_REAL_TOLERANCE)


def _survives_as_text(value: float) -> bool:
    """Whether a real has no more than the 15 digits that GDAL writes."""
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


def _each(change: Callable[[Any], Any], values: Sequence[Any]) -> list[Any]:
    return [None if value is None else change(value) for value in values]


def _with_milliseconds(moment: str) -> str:
    """Return a date and time as a GeoPackage spells it."""
    return _SECONDS.sub(lambda match: (match[0] or ".").ljust(4, "0"), moment, count=1)


def _obstacle(texts: Sequence[str], format: LayerFormat, encoding: str) -> str:
    """Return what a format cannot hold among some texts, or nothing."""
    if format in (KML, GML) and any(map(_NOT_IN_XML.search, texts)):
        return "control characters"
    try:
        longest = max((len(text.encode(encoding)) for text in texts), default=0)
    except UnicodeEncodeError as error:
        return f"the character {error.object[error.start]!r} in the encoding {encoding}"
    return (
        f"text of over {SHAPEFILE_TEXT_BYTES} bytes" if format == SHAPEFILE and longest > SHAPEFILE_TEXT_BYTES else ""
    )


def _fitted(field: Field, values: list[Any], format: LayerFormat) -> tuple[Field, list[Any]]:
    if field.type == "MIXED" and format != GEOJSON:
        field, values = replace(field, type="TEXT"), _each(as_text, values)
    if field.type == "REAL" and format.schema and not all(map(_survives_as_text, filter(None, values))):
        return replace(field, type="DECIMAL"), _each(as_text, values)
    if field.type == "TEXT" and format == CSV:
        return field, _each(spreadsheet_safe, values)
    holds = _HOLDS.get((format.driver, field.type))
    unheld = holds is not None and not all(holds(value) for value in values if value is not None)
    if unheld or field.type in format.as_text or (field.type == "BLOB" and not format.holds_blobs):
        return replace(field, type="TEXT", width=0), _each(as_text, values)
    if field.type == "DATETIME":
        return field, _each(_with_milliseconds, values)
    return (replace(field, type="MEDIUMINT") if (format, field.type) == (KML, "INTEGER") else field), values


def declare_decimals(draft: Path, format: LayerFormat, fields: Mapping[str, Field]) -> None:
    """Declare the DECIMAL fields of a written file as reals. GDAL was given them as text, to keep every digit."""
    # KML keeps a name in an element of its own.
    types = [field.type for name, field in fields.items() if format != KML or name.casefold() != "name"]
    if format.schema is None or "DECIMAL" not in types:
        return
    file = draft.with_suffix(format.schema.ending)
    # The declarations are at the odd positions.
    parts = re.split(format.schema.declaration, file.read_bytes())
    for from_end, field_type in enumerate(reversed(types)):
        if field_type == "DECIMAL":
            parts[-2 - 2 * from_end] = format.schema.real
    file.write_bytes(b"".join(parts))


def fit_attributes(source: Table, format: LayerFormat, encoding: str, output: str) -> Table:
    """Return `source` with types that a format holds. `output` names the file in a refusal."""
    columns, fields = {}, {}
    for name in source.columns:
        field, values = source.field_of(name), source.values(name)
        binary = field.type == "BLOB" and any(value is not None for value in values)
        field, values = _fitted(field, values, format)
        texts = [value for value in (name, *values) if isinstance(value, str)]
        obstacle = "binary data" if binary and not format.holds_blobs else _obstacle(texts, format, encoding)
        if obstacle:
            raise DrfError(
                f"{output} cannot hold {obstacle}, which the field '{name}' has. Use a GeoPackage, or drop the field."
            )
        written = spreadsheet_safe(name) if format == CSV else name
        columns[written], fields[written] = object_column(values), field
    return Table(source.geometries, columns, fields=fields)
