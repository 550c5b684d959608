"""Results as plain columns, and a spool that keeps them on disk until a job has succeeded."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO, Any

import numpy as np
import shapely

from ..errors import DrfError
from .polygons import as_multipolygons

#: The spool gives rows back in batches of about this many, which bounds memory. Not tuned.
_ROWS_PER_BATCH = 20_000


@dataclass(frozen=True)
class Field:
    """What a column holds, and how its layer described it."""

    #: GeoPackage's name: BOOLEAN, MEDIUMINT (32 bits), INTEGER (64), REAL, TEXT, BLOB, DATE or DATETIME.
    #: Or else TIME, JSON, DECIMAL (the digits of a real, as text) or MIXED (GeoJSON's values of several types).
    #: Dates and times are ISO 8601 text, and the lists and objects of a JSON field are JSON text.
    type: str
    width: int = 0
    alias: str = ""
    comment: str = ""
    #: It is the `id` member of GeoJSON features, not one of their properties.
    is_id: bool = False


@dataclass(frozen=True)
class Table:
    geometries: np.ndarray
    #: None, NaN and masked values are written as null.
    columns: dict[str, np.ndarray]
    #: Per row, the input feature whose attributes it keeps, or -1. None if it keeps none.
    origins: np.ndarray | None = None
    #: The descriptions of the columns that came from a layer. The others' types follow from their arrays.
    fields: Mapping[str, Field] = field(default_factory=dict)
    #: How many rows of a layer had a geometry that could not be read.
    unreadable: int = 0

    def __len__(self) -> int:
        return len(self.geometries)

    def __getitem__(self, rows: np.ndarray | slice) -> "Table":
        columns = {name: values[rows] for name, values in self.columns.items()}
        origins = None if self.origins is None else self.origins[rows]
        return Table(self.geometries[rows], columns, origins, self.fields)

    def field_of(self, name: str) -> Field:
        """Return a column's description: its layer's, or else one that follows from its array."""
        dtype = self.columns[name].dtype
        integer_type = "INTEGER" if dtype.itemsize > 4 else "MEDIUMINT"
        type_by_kind = {"b": "BOOLEAN", "i": integer_type, "f": "REAL"}
        return self.fields.get(name) or Field(type_by_kind.get(dtype.kind, "TEXT"))

    def values(self, name: str) -> list[Any]:
        """Return a column as Python values, with None for null."""
        column = self.columns[name]
        if column.dtype.kind == "f":
            column = np.ma.masked_where(np.isnan(column), column)
        return column.tolist()

    @property
    def geometry_type(self) -> str:
        """GDAL's name for the type of layer that holds all the rows."""
        shapes = self.geometries[shapely.get_num_coordinates(self.geometries) > 0]
        types = set(shapely.get_type_id(shapes).tolist()) - {shapely.GeometryType.POLYGON}
        if types - {shapely.GeometryType.MULTIPOLYGON}:
            return "Unknown"
        name = "MultiPolygon" if types else "Polygon"
        return f"{name} Z" if shapely.has_z(shapes).any() else name

    def value_counts(self, column: str, values: Sequence[str]) -> dict[str, int]:
        return {value: int((self.columns[column] == value).sum()) for value in values}

    @classmethod
    def concatenate(cls, tables: Iterable["Table"]) -> "Table":
        """Join one or more tables with the same columns, end to end."""
        parts = list(tables)
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        return cls(np.concatenate([part.geometries for part in parts]), columns)


def object_column(values: Sequence[object]) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def as_text(value: object) -> str:
    """Return a value for a text field.

    >>> as_text("a"), as_text(0.5), as_text(["a", None])
    ('a', '0.5', '["a", null]')
    """
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict | bool) else str(value)


def parse_wkb(wkb: np.ndarray) -> Table:
    """Return a layer's geometries, as a table without columns."""
    geometries = shapely.from_wkb(wkb, on_invalid="ignore")
    unreadable = shapely.is_missing(geometries) & wkb.astype(bool)
    return Table(geometries, {}, unreadable=int(unreadable.sum()))


def check_readable(source: Table | None, output: str) -> None:
    """Refuse to copy the rows of a layer if some would lose their geometry."""
    if source is not None and source.unreadable:
        raise DrfError(
            f"{source.unreadable:,} features of the input have a geometry that cannot be read, such as a ring that "
            f"is not closed, and would lose it in {output}. Repair them first."
        )


def kept_names(kept: Sequence[str], ours: Iterable[str]) -> list[str]:
    """Return names for an input's fields that clash neither with `ours`, nor with a GeoPackage's own two.

    >>> kept_names(["name", "Status", "Name"], ["status"])
    ['name', 'Status_in', 'Name_in']
    """
    taken = {"fid", "geom", *(name.casefold() for name in ours)}
    names = []
    for name in kept:
        while name.casefold() in taken:
            name += "_in"
        taken.add(name.casefold())
        names.append(name)
    return names


def with_attributes(table: Table, source: Table | None, reserved: Iterable[str] = ()) -> Table:
    """Return `table`, with the attributes of the rows of `source` that it came from in front of its own."""
    if source is None:
        return table
    origins = np.full(len(table), -1) if table.origins is None else table.origins
    new_names = kept_names(list(source.columns), [*table.columns, *reserved])
    columns = {}
    fields = {}
    for old, new in zip(source.columns, new_names, strict=True):
        # An origin of -1 takes the null at the end.
        columns[new] = object_column([*source.values(old), None])[origins]
        fields[new] = source.field_of(old)
    return replace(table, columns=columns | table.columns, fields=fields)


def _read_back(file: IO[bytes], names: Sequence[str], count: int, multipart: bool) -> Iterator[Table]:
    """Yield the rows of `count` spooled tables, joined into batches."""
    batch: list[Table] = []
    for remaining in reversed(range(count)):
        ends = np.load(file).tolist()
        data = np.load(file).tobytes()
        wkb = np.array([data[start:end] for start, end in zip([0, *ends], ends, strict=False)], object)
        geometries = shapely.from_wkb(wkb)
        if multipart:
            geometries = as_multipolygons(geometries)
        batch.append(Table(geometries, {name: np.load(file) for name in names}))
        if not remaining or sum(map(len, batch)) >= _ROWS_PER_BATCH:
            yield Table.concatenate(batch)
            batch = []


@contextmanager
def spool_tables(tables: Iterable[Table]) -> Iterator[Iterator[Table]]:
    """Run `tables` to its end into a temporary file, then give its rows back in batches of bounded size.

    If any row is a multipolygon, all come back as such, so that the first batch tells the layer's type.
    """
    with tempfile.TemporaryFile(buffering=0) as file:
        count = 0
        names = []
        multipart = False
        for table in tables:
            multipart |= table.geometry_type == "MultiPolygon"
            count += 1
            names = list(table.columns)
            # A table is stored as the end of each geometry's WKB, all that WKB, and then each column.
            wkb = shapely.to_wkb(table.geometries)
            ends = np.cumsum([len(each) for each in wkb], dtype=int)
            data = np.frombuffer(b"".join(wkb), np.uint8)
            try:
                for array in (ends, data, *table.columns.values()):
                    np.save(file, array, allow_pickle=False)
            except OSError as error:
                raise DrfError(f"Cannot write to {tempfile.gettempdir()}: {error}. Free some space there.") from error
        file.seek(0)
        yield _read_back(file, names, count, multipart)
