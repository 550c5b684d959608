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

# The classes of a polygon: a structure, background, or not labelled.
POSITIVE = 1
NEGATIVE = 0
UNKNOWN = -1

# Two of the labels in a site grid, as in `options.SITE_CLASSES`.
_BUILDING = 1
_OTHER_STRUCTURE = 2
#: An error message lists at most this many of a field's values.
_MAX_LISTED = 10


@dataclass(frozen=True)
class Labels:
    """A layer's polygons, each with its class."""

    shapes: Shapes
    #: POSITIVE, NEGATIVE or UNKNOWN, per polygon.
    classes: np.ndarray
    #: Whether it is a site grid, whose squares only say which sites touch a structure, and nothing about other ground.
    is_site_grid: bool = False
    #: For a site grid in which only buildings are positive: a mask of the sites marked as other structure.
    others: np.ndarray | None = None


def _comparable(value: object) -> str | float | None:
    """Return an attribute in a form in which 1, 1.0, True and "1" are equal, or None if it is empty."""
    if value is None or value is np.ma.masked:
        return None
    text = str(value).strip().casefold()
    try:
        number = float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text or None
    return None if math.isnan(number) else number


def _class_of(value: str | float | None, positive_values: Collection[object]) -> int:
    if value is None:
        return UNKNOWN
    is_positive = value in positive_values if positive_values else value != 0
    return POSITIVE if is_positive else NEGATIVE


def choose_labels(
    table: Table, crs: Crs | None, name: str, field: str | None = None, positive: Collection[object] = ()
) -> Labels:
    """Classify the polygons of a layer, which error messages call `name`.

    Without a `field`, every polygon is a structure. With one, the structures are those whose value is in `positive`,
    or, if that is empty, is not 0. A site grid is recognised by its fields, and by default its buildings are positive.
    """
    is_site_grid = {ROW, COLUMN, LABEL} <= set(table.columns)
    if is_site_grid:
        field = field or LABEL
        positive = positive or [_BUILDING]
    shapes = Shapes(table.geometries, crs, name)
    if not has_polygons(table.geometries):
        raise DrfError(f"There are no polygons in {name}. Draw some structures first.")
    if not field:
        if positive:
            raise DrfError("Positive values need a field to look them up in. Choose one.")
        return Labels(shapes, np.full(len(table), POSITIVE))
    if field not in table.columns:
        raise DrfError(f"{name} has no field '{field}'. It has: {', '.join(table.columns) or 'none'}.")

    values = [_comparable(value) for value in table.columns[field]]
    positive_values = {_comparable(value) for value in positive}
    if not positive_values:
        distinct = set(values) - {None}
        if len(distinct) > 1 and any(isinstance(value, str) for value in distinct):
            listed = ", ".join(sorted(map(str, distinct))[:_MAX_LISTED])
            raise DrfError(f"Say which values of '{field}' mean a structure (POSITIVE). It holds: {listed}.")
    classes = np.array([_class_of(value, positive_values) for value in values], int)
    if POSITIVE not in classes:
        texts = {str(value) for value in table.columns[field]}
        listed = ", ".join(sorted(texts)[:_MAX_LISTED])
        raise DrfError(
            f"The labels hold one class only: none in {name} is positive. Its field '{field}' holds: {listed}."
        )
    others = None
    if is_site_grid and positive_values == {_BUILDING}:
        others = np.equal(np.array(values, object), _OTHER_STRUCTURE)
    return Labels(shapes, classes, is_site_grid, others)
