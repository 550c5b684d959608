"""Users' label layers: which polygons are structures, which are background, and which say nothing."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..errors import DrfError
from ..geometry.ground import Crs, Shapes
from ..geometry.polygons import has_polygons
from ..geometry.tables import Table
from ..options import COLUMN, LABEL, ROW

POSITIVE, NEGATIVE, UNKNOWN = 1, 0, -1


@dataclass(frozen=True)
class Labels:
    shapes: Shapes
    #: POSITIVE, NEGATIVE or UNKNOWN, per polygon.
    classes: np.ndarray
    #: A site grid: its squares only say which sites touch a structure, and nothing about other ground.
    coarse: bool = False
    #: Of a site grid in which only buildings count: the sites that are marked as other structure.
    others: np.ndarray | None = None


def _comparable(value: object) -> str | float | None:
    """So that 1, 1.0, True and "1" are one value. None for an empty one."""
    text = "" if value is None or value is np.ma.masked else str(value).strip().casefold()
    try:
        number = float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text or None
    return None if math.isnan(number) else number


def choose_labels(
    table: Table, crs: Crs | None, name: str, field: str | None = None, positive: Collection[object] = ()
) -> Labels:
    """Without a field, every polygon is a structure. With one, those whose value is in `positive`, or is not 0."""
    coarse = {ROW, COLUMN, LABEL} <= set(table.columns)
    if coarse:
        field, positive = field or LABEL, positive or [1]
    shapes = Shapes(table.geometries, crs, name)
    if not has_polygons(table.geometries):
        raise DrfError(f"There are no polygons in {name}. Draw some structures first.")
    if not field:
        if positive:
            raise DrfError("Positive values need a field to look them up in. Choose one.")
        return Labels(shapes, np.full(len(table), POSITIVE))
    if field not in table.columns:
        raise DrfError(f"{name} has no field '{field}'. It has: {', '.join(table.columns) or 'none'}.")
    values, wanted = [_comparable(each) for each in table.columns[field]], {_comparable(each) for each in positive}
    if not wanted and len(kinds := set(values) - {None}) > 1 and any(isinstance(each, str) for each in kinds):
        listed = ", ".join(sorted(map(str, kinds))[:10])
        raise DrfError(f"Say which values of '{field}' mean a structure (POSITIVE). It holds: {listed}.")
    classes = np.array([UNKNOWN if each is None else each in wanted if wanted else each != 0 for each in values], int)
    if POSITIVE not in classes:
        seen = ", ".join(sorted({str(each) for each in table.columns[field]})[:10])
        raise DrfError(
            f"The labels hold one class only: none in {name} is positive. Its field '{field}' holds: {seen}."
        )
    return Labels(shapes, classes, coarse, np.equal(np.array(values, object), 2) if coarse and wanted == {1} else None)
