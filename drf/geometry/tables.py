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
    #: Of the columns that came from a layer. The others' types follow from their arrays.
    fields: Mapping[str, Field] = field(default_factory=dict)
    #: How many rows of a layer had a geometry that could not be read.
    unreadable: int = 0

    def __len__(self) -> int:
        return len(self.geometries)

    def __getitem__(self, rows: np.ndarray | slice) -> "Table":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Table(self.geometries[rows], columns, None if self.origins is None else self.origins[rows], self.fields)

    def field_of(self, name: str) -> Field:
        dtype = self.columns[name].dtype
        whole = "INTEGER" if dtype.itemsize > 4 else "MEDIUMINT"
        return self.fields.get(name) or Field({"b": "BOOLEAN", "i": whole, "f": "REAL"}.get(dtype.kind, "TEXT"))

    def values(self, name: str) -> list[Any]:
        """Return a column as Python values, with None for null."""
        column = self.columns[name]
        return (np.ma.masked_where(np.isnan(column), column) if column.dtype.kind == "f" else column).tolist()

    @property
    def geometry_type(self) -> str:
        """GDAL's name for the type of layer that holds all the rows."""
        shapes = self.geometries[shapely.get_num_coordinates(self.geometries) > 0]
        types = set(shapely.get_type_id(shapes).tolist()) - {shapely.GeometryType.POLYGON}
        if types - {shapely.GeometryType.MULTIPOLYGON}:
            return "Unknown"
        return ("MultiPolygon" if types else "Polygon") + (" Z" if shapely.has_z(shapes).any() else "")

    def value_counts(self, column: str, values: Sequence[str]) -> dict[str, int]:
        return {value: int((self.columns[column] == value).sum()) for value in values}

    @classmethod
    def concatenate(cls, tables: Iterable["Table"]) -> "Table":
        """One or more tables with the same columns, end to end."""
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
    return Table(geometries, {}, unreadable=int((shapely.is_missing(geometries) & wkb.astype(bool)).sum()))


def check_readable(source: Table | None, output: str) -> None:
    """Refuse to copy the rows of a layer if some would lose their geometry."""
    if source is not None and source.unreadable:
        raise DrfError(
            f"{source.unreadable:,} features of the input have a geometry that cannot be read, such as a ring that "
            f"is not closed, and would lose it in {output}. Repair them first."
        )


def kept_names(kept: Sequence[str], ours: Iterable[str]) -> list[str]:
    """Names for an input's fields beside ours, and beside the two that a GeoPackage takes for itself.

    >>> kept_names(["name", "Status", "Name"], ["status"])
    ['name', 'Status_in', 'Name_in']
    """
    taken, names = {"fid", "geom", *(name.casefold() for name in ours)}, []
    for name in kept:
        while name.casefold() in taken:
            name += "_in"
        taken.add(name.casefold())
        names.append(name)
    return names


def with_attributes(table: Table, source: Table | None, reserved: Iterable[str] = ()) -> Table:
    """Return `table`, after the attributes of the rows of `source` that it came from."""
    if source is None:
        return table
    origins = np.full(len(table), -1) if table.origins is None else table.origins
    names = dict(zip(source.columns, kept_names(list(source.columns), [*table.columns, *reserved]), strict=True))
    # An origin of -1 takes the null at the end.
    kept = {new: object_column([*source.values(old), None])[origins] for old, new in names.items()}
    return replace(
        table, columns=kept | table.columns, fields={new: source.field_of(old) for old, new in names.items()}
    )


def _read_back(file: IO[bytes], names: Sequence[str], count: int, multipart: bool) -> Iterator[Table]:
    batch: list[Table] = []
    for left in reversed(range(count)):
        ends, data = np.load(file).tolist(), np.load(file).tobytes()
        wkb = np.array([data[start:end] for start, end in zip([0, *ends], ends, strict=False)], object)
        geometries = as_multipolygons(shapely.from_wkb(wkb)) if multipart else shapely.from_wkb(wkb)
        batch.append(Table(geometries, {name: np.load(file) for name in names}))
        if not left or sum(map(len, batch)) >= _ROWS_PER_BATCH:
            yield Table.concatenate(batch)
            batch = []


@contextmanager
def spool_tables(tables: Iterable[Table]) -> Iterator[Iterator[Table]]:
    """Run `tables` to its end into a temporary file, then give its rows back in batches of bounded size.

    If any row is a multipolygon, all come back as such, so that the first batch tells the layer's type.
    """
    with tempfile.TemporaryFile(buffering=0) as file:
        count, names, multipart = 0, [], False
        for table in tables:
            multipart |= table.geometry_type == "MultiPolygon"
            count, names, wkb = count + 1, list(table.columns), shapely.to_wkb(table.geometries)
            ends, data = np.cumsum([len(each) for each in wkb], dtype=int), np.frombuffer(b"".join(wkb), np.uint8)
            try:
                for array in (ends, data, *table.columns.values()):
                    np.save(file, array, allow_pickle=False)
            except OSError as error:
                raise DrfError(f"Cannot write to {tempfile.gettempdir()}: {error}. Free some space there.") from error
        file.seek(0)
        yield _read_back(file, names, count, multipart)
