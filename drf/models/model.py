"""What all kinds of model have in common."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..field.field import Field
from ..geometry.windows import Window
from ..imagery.ortho import Picture
from ..imagery.radiometry import RGB
from ..outlines.proposals import FEATURES


@dataclass(frozen=True)
class Card:
    #: Of the working grid, in metres.
    pixel_size: float = 0.5
    channels: tuple[str, ...] = RGB
    #: Weights on an object's `FEATURES` that give the log-odds of its being right. By default, its mean probability.
    confidence: tuple[float, ...] = tuple(float(name == "log-odds") for name in FEATURES)
    #: Objects with less confidence than this are dropped.
    least_confidence: float = 0.0
    #: Weights that give the log-odds of its being one whole building. Without any, no regions are merged.
    merging: tuple[float, ...] = ()
    #: What the model learned from.
    credits: str = ""

    def __post_init__(self) -> None:
        if not (0.01 <= self.pixel_size <= 100 and 0 <= self.least_confidence < 1 and isinstance(self.credits, str)):
            raise ValueError("its card is out of range")
        if self.channels not in (RGB, (*RGB, "nir")):
            raise ValueError("it asks for unknown bands")
        for weights in (self.confidence, self.merging or self.confidence):
            if len(weights) != len(FEATURES) or not all(abs(each) < 1e6 for each in weights):
                raise ValueError("its object scores are wrong")


@dataclass(frozen=True)
class Layout:
    """How a model wants its pictures cut, in working pixels."""

    #: The side of the cells that its sites are made of.
    cell: int
    #: Pictures start and end on multiples of this.
    unit: int
    #: The context needed around a block.
    margin: int
    block: int


class Model(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def card(self) -> Card: ...

    @property
    def layout(self) -> Layout: ...

    def field(self, picture: Picture, shift: float = 0.0, core: Window | None = None) -> Field:
        """With `shift` added to the association. Away from `core`, in the picture's pixels, it may be left empty."""

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Settings that JSON can hold, and named arrays. The kind's `from_parts` is the inverse."""
