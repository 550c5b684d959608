"""Results as plain columns, and a spool that keeps them on disk until a job has succeeded."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np
import shapely

from .errors import DrfError

_ROWS_PER_BATCH = 20_000


@dataclass(frozen=True)
class Table:
    geometries: np.ndarray
    #: NaN and masked values are written as null.
    columns: dict[str, np.ndarray]
    #: Per row, the input feature whose attributes it keeps, or -1. None if it keeps none.
    origins: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.geometries)

    def __getitem__(self, rows: np.ndarray | slice) -> "Table":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Table(self.geometries[rows], columns, None if self.origins is None else self.origins[rows])

    @property
    def multipart(self) -> bool:
        return bool((shapely.get_type_id(self.geometries) == shapely.GeometryType.MULTIPOLYGON).any())

    @property
    def shapes(self) -> int:
        """How many rows have a geometry."""
        return int((shapely.get_num_coordinates(self.geometries) > 0).sum())

    def tally(self, column: str, values: Sequence[str]) -> dict[str, int]:
        return {value: int((self.columns[column] == value).sum()) for value in values}

    @classmethod
    def joined(cls, tables: Iterable["Table"]) -> "Table":
        """One or more tables with the same columns, end to end."""
        parts = list(tables)
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        return cls(np.concatenate([part.geometries for part in parts]), columns)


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


def _read_back(file: IO[bytes], names: Sequence[str], count: int) -> Iterator[Table]:
    batch: list[Table] = []
    for left in reversed(range(count)):
        ends, data = np.load(file).tolist(), np.load(file).tobytes()
        wkb = np.array([data[start:end] for start, end in zip([0, *ends], ends, strict=False)], object)
        batch.append(Table(shapely.from_wkb(wkb), {name: np.load(file) for name in names}))
        if not left or sum(map(len, batch)) >= _ROWS_PER_BATCH:
            yield Table.joined(batch)
            batch = []


@contextmanager
def spooled(tables: Iterable[Table]) -> Iterator[Iterator[Table]]:
    """Run `tables` to its end into a temporary file, then give its rows back in batches of bounded size."""
    with tempfile.TemporaryFile(buffering=0) as file:
        count, names = 0, []
        for table in tables:
            count, names, wkb = count + 1, list(table.columns), shapely.to_wkb(table.geometries)
            ends, data = np.cumsum([len(each) for each in wkb], dtype=int), np.frombuffer(b"".join(wkb), np.uint8)
            try:
                for array in (ends, data, *table.columns.values()):
                    np.save(file, array, allow_pickle=False)
            except OSError as error:
                raise DrfError(f"Cannot write to {tempfile.gettempdir()}: {error}. Free some space there.") from error
        file.seek(0)
        yield _read_back(file, names, count)
