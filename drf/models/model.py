"""What all kinds of model have in common."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..field.field import Field
from ..geometry.windows import Window
from ..imagery.grid import SITE_GRID, GridRule
from ..imagery.ortho import Picture
from ..imagery.radiometry import RGB
from ..outlines.proposals import FEATURES

#: A generous limit, which only serves to catch a damaged file.
_MAX_WEIGHT = 1e6


@dataclass(frozen=True)
class Card:
    """What a model file says besides its potentials: the input that it needs, how to score objects, and credits."""

    grid: GridRule = SITE_GRID
    channels: tuple[str, ...] = RGB
    #: Weights on an object's `FEATURES` that give the log-odds of its being a real structure.
    #: By default, that confidence is its mean probability.
    confidence: tuple[float, ...] = tuple(float(name == "log-odds") for name in FEATURES)
    #: Objects with less confidence than this are dropped.
    least_confidence: float = 0.0
    #: Weights that give the log-odds of an object's being one whole building. Without any, no regions are merged.
    merging: tuple[float, ...] = ()
    #: Whether it finds buildings, which are expected to have right angles.
    buildings: bool = True
    #: What the model learned from.
    credits: str = ""

    def __post_init__(self) -> None:
        if not (0 <= self.least_confidence < 1 and isinstance(self.credits, str) and isinstance(self.buildings, bool)):
            raise ValueError("its card is out of range")
        if self.channels not in (RGB, (*RGB, "nir")):
            raise ValueError("it asks for unknown bands")
        for weights in (self.confidence, self.merging or self.confidence):
            if len(weights) != len(FEATURES) or not all(abs(weight) < _MAX_WEIGHT for weight in weights):
                raise ValueError("its object scores are wrong")


@dataclass(frozen=True)
class Layout:
    """How a raster must be cut into pictures for a model. All lengths are in working pixels."""

    #: The side of the cells that its sites are made of.
    cell: int
    #: Pictures start and end on multiples of this.
    unit: int
    #: The context needed around a block.
    margin: int
    #: The side of a block, without that margin.
    block: int


class Model(Protocol):
    """Anything that turns a picture into a random field, and can be stored in a model file."""

    @property
    def kind(self) -> str: ...

    @property
    def card(self) -> Card: ...

    @property
    def layout(self) -> Layout: ...

    def field(self, picture: Picture, shift: float = 0.0, core: Window | None = None) -> Field:
        """Return the picture's field, with `shift` log-odds added to the association.

        `core` is the window of the picture that the caller will use. Outside it, the model may report background.
        """

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return settings that JSON can hold, and named arrays. The class's `from_parts` is the inverse."""
