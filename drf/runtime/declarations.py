"""How an option and a job are declared, and how a given value is checked. It must load on a bare Python 3.9."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from numbers import Real
from typing import Any

from ..errors import DrfError


class Kind(Enum):
    # What each interface opens in its own way.
    RASTER = auto()
    LAYER = auto()
    EXTENT = auto()
    CRS = auto()
    LAYER_OUTPUT = auto()
    # Paths.
    FILE = auto()
    FOLDER = auto()
    RASTER_OUTPUT = auto()
    FILE_OUTPUT = auto()
    FOLDER_OUTPUT = auto()
    # Plain values.
    NUMBER = auto()
    INTEGER = auto()
    SWITCH = auto()
    CHOICE = auto()
    CHOICES = auto()
    TEXT = auto()
    FIELD = auto()
    VALUES = auto()
    BANDS = auto()


PATHS = (Kind.FILE, Kind.FOLDER, Kind.RASTER_OUTPUT, Kind.FILE_OUTPUT, Kind.FOLDER_OUTPUT)


@dataclass(frozen=True)
class Option:
    """A keyword in Python, a flag of the command and a parameter in QGIS."""

    name: str
    kind: Kind
    #: Its label, with the unit in brackets.
    title: str
    help: str = ""
    default: Any = None
    choices: tuple[str, ...] = ()
    #: The range of a number. With `exclusive`, its ends are outside it.
    least: float = 0
    most: float = math.inf
    exclusive: bool = False
    #: The endings that a file may have.
    endings: tuple[str, ...] = ()
    #: Given by position, in Python and on the command line.
    positional: bool = False
    required: bool = False
    #: Its name in QGIS, where that is not `name` in capitals.
    qgis_name: str = ""
    in_qgis: bool = True
    #: In QGIS's dialog: whether it is under "Advanced", and whether an optional output starts switched on.
    advanced: bool = False
    created_by_default: bool = False

    @property
    def key(self) -> str:
        """The name of its parameter in QGIS."""
        return self.qgis_name or self.name.upper()

    @property
    def flag(self) -> str:
        return self.name if self.positional else "--" + self.name.replace("_", "-")

    @property
    def range(self) -> str:
        """A number's range, in words."""
        if self.most < math.inf and self.exclusive:
            return f"between {self.least:g} and {self.most:g}"
        if self.most < math.inf:
            return f"from {self.least:g} to {self.most:g}"
        return f"above {self.least:g}" if self.exclusive else f"of at least {self.least:g}"

    @property
    def description(self) -> str:
        """The title and the help, with the choices, the range and the default."""
        sentences = [f"{self.title}.", self.help]
        if self.choices:
            how_many = "One" if self.kind is Kind.CHOICE else "Any"
            sentences.append(f"{how_many} of {', '.join(self.choices)}.")
        if self.kind in (Kind.NUMBER, Kind.INTEGER):
            sentences.append(f"A number {self.range}.")
        if self.default is not None and self.kind is not Kind.SWITCH:
            sentences.append(f"Default: {', '.join(map(str, as_list(self.default)))}.")
        return " ".join(filter(None, sentences))


@dataclass(frozen=True)
class Figure:
    """A number that a job returns."""

    name: str
    title: str
    #: What QGIS reports if the job does not return it.
    default: float | None = None


@dataclass(frozen=True)
class Job:
    """A function in Python, a command, and an algorithm in QGIS. Its code is `drf.jobs.NAME.NAME`."""

    name: str
    title: str
    #: Its group in the Toolbox. A job without one is not in QGIS.
    group: str | None
    #: Paragraphs with QGIS's simple HTML. The first is the summary.
    help: str
    options: tuple[Option, ...]
    figures: tuple[Figure, ...] = ()

    @property
    def paragraphs(self) -> list[str]:
        return [" ".join(paragraph.split()) for paragraph in self.help.split("\n\n")]

    @property
    def command(self) -> str:
        return self.name.replace("_", "-")


def as_list(value: Any) -> list[Any]:
    """Return the items of a collection, of text with commas between them, or of a single value.

    >>> as_list("12"), as_list("1, 2"), as_list(12), as_list((1, 2))
    (['12'], ['1', '2'], [12], [1, 2])
    """
    if isinstance(value, str):
        return [each.strip() for each in value.split(",") if each.strip()]
    return list(value) if isinstance(value, Iterable) else [value]


def _checked_number(option: Option, value: Any, label: str) -> float:
    whole = option.kind is Kind.INTEGER
    if isinstance(value, Real) and math.isfinite(value):
        number = float(value)
        inside = option.least < number < option.most if option.exclusive else option.least <= number <= option.most
        if inside and (number.is_integer() or not whole):
            return int(number) if whole else number
    raise DrfError(f"{label} must be a {'whole number' if whole else 'number'} {option.range}, not {value!r}.")


def _checked_numbers(value: Any, count: int, label: str, meaning: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, as_list(value)))
    except (TypeError, ValueError):
        numbers = ()
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise DrfError(f"{label} must be {count} numbers, {meaning}, not {value!r}.")
    return numbers


def _checked_choice(option: Option, value: Any, refusal: str) -> str:
    if not (isinstance(value, str) and value in option.choices):
        raise DrfError(f"{refusal} {value!r}. Choose among {', '.join(option.choices)}.")
    return value


def _checked_bands(value: Any, label: str) -> tuple[int, ...]:
    numbers = _checked_numbers(value, 3, label, "those of the red, green and blue bands")
    if not all(number.is_integer() for number in numbers):
        raise DrfError(f"{label} must be whole numbers, not {value!r}.")
    return tuple(map(int, numbers))


def check_value(option: Option, value: Any, label: str) -> Any:
    """Return a value in the form that jobs take. A refusal calls the option `label`."""
    kind = option.kind
    if kind in (Kind.NUMBER, Kind.INTEGER):
        return _checked_number(option, value, label)
    if kind is Kind.CHOICE:
        return _checked_choice(option, value, f"{label} cannot be")
    if kind is Kind.CHOICES:
        refusal = f"There is no {option.name.removesuffix('s')}"
        return tuple(_checked_choice(option, each, refusal) for each in as_list(value))
    if kind is Kind.SWITCH:
        return bool(value)
    if kind is Kind.VALUES:
        return tuple(as_list(value))
    if kind is Kind.EXTENT:
        return _checked_numbers(value, 4, label, "xmin, ymin, xmax and ymax")
    if kind is Kind.BANDS:
        return _checked_bands(value, label)
    if kind in PATHS and not isinstance(value, (str, os.PathLike)):
        raise DrfError(f"{label} must be a path, not {value!r}.")
    return value
