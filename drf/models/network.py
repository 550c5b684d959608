"""Models whose potentials come from the convolutional network."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import dilate, reduce_cells, sigmoid
from ..field.field import Field
from ..geometry.windows import Window
from ..imagery.ortho import Picture
from ..network.architecture import CONTEXT, OUTPUTS, PATCH, SITE, STRIDE, Layer, check_layers, kernel_shapes, strides
from ..network.convolution import winograd_kernel
from ..network.passes import outputs
from ..network.shortcuts import Shortcuts
from ..network.tiles import grid_shape
from ..sites.graph import lattice
from .model import Card, Layout


@dataclass(frozen=True, eq=False)
class NetworkModel:
    card: Card
    layers: tuple[Layer, ...]
    weights: list[np.ndarray]
    #: The coupling of an edge that certainly lies on no outline.
    strength: float
    #: The probability of an outline from which an edge counts as a wall.
    wall: float
    #: Added to the association: the operating point.
    offset: float = 0.0
    #: They hold for these weights only. Without any, every layer runs on all ground.
    shortcuts: Shortcuts | None = None

    kind = "network"
    layout = Layout(cell=SITE, unit=STRIDE, margin=CONTEXT, block=1792)

    @cached_property
    def _prepared(self) -> list[np.ndarray]:
        return [winograd_kernel(each) for each in self.weights]

    def field(self, picture: Picture, shift: float = 0.0, core: Window | None = None) -> Field:
        shift += self.offset
        if self.shortcuts:
            # Faint structures, which a low threshold asks for, are the hardest for the shortcuts to see.
            needed, caution = _patches_needed(picture, core), 2 * max(0, shift)
            last = self.shortcuts.forward(self.layers, self._prepared, picture.pixels, needed, caution)
        else:
            *_, last = outputs(self.layers, self._prepared, picture.pixels)
        # While the outputs are still tiles, of which there are few: strength · σ(-outline).
        values = last.values.reshape(-1, OUTPUTS)
        values[:, 0] += shift
        for outline in values.T[1:]:
            outline[:] = self.strength * sigmoid(-outline)
        association, east, south = last.planes(self.layers[-1].unfold)
        coupling = np.append(east[:, :-1], south[:-1])
        return Field(lattice(association.shape, SITE), association.ravel(), coupling, self.strength * (1 - self.wall))

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings: dict[str, Any] = {"layers": [asdict(layer) for layer in self.layers]}
        settings |= {"strength": self.strength, "wall": self.wall, "offset": self.offset}
        arrays = _named("", self.weights)
        if short := self.shortcuts:
            settings |= {"scout": [asdict(layer) for layer in short.scout], "gates": list(short.gates)}
            arrays |= _named("scout", short.scout_weights)
            arrays |= _named("gate", [part for gate in short.gates.values() for part in gate])
        return settings, arrays

    @classmethod
    def from_parts(cls, card: Card, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> "NetworkModel":
        layers, weights = _network(settings["layers"], (SITE, OUTPUTS), card, arrays, "")
        strength, wall, offset = (float(settings[name]) for name in ("strength", "wall", "offset"))
        if not (0 <= strength < 100 and 0 < wall < 1 and abs(offset) < 100):
            raise ValueError("its field's settings are out of range")
        shortcuts = _shortcuts(layers, card, settings, arrays) if "scout" in settings else None
        return cls(card, layers, weights, strength, wall, offset, shortcuts)


def _patches_needed(picture: Picture, core: Window | None) -> np.ndarray:
    """Those with any data in `core`, and those next to them."""
    whole = Window(0, 0, *picture.valid.shape)
    needed, inner = np.zeros(grid_shape(whole.shape, PATCH), bool), (core or whole).in_cells(PATCH).slices(whole)
    needed[inner] = picture.valid.all() or reduce_cells(np.logical_or, picture.valid, PATCH)[inner]
    return dilate(needed, 1)


def _named(prefix: str, arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{prefix}{number}": array for number, array in enumerate(arrays)}


def _shaped(arrays: dict[str, np.ndarray], prefix: str, shapes: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    """The inverse of `_named`."""
    found = [arrays[f"{prefix}{number}"] for number in range(len(shapes))]
    if [each.shape for each in found] != list(shapes):
        raise ValueError("its weights do not fit its layers")
    return found


def _network(
    described: list[dict[str, Any]], ending: tuple[int, int], card: Card, arrays: dict[str, np.ndarray], prefix: str
) -> tuple[tuple[Layer, ...], list[np.ndarray]]:
    layers = tuple(Layer(**layer) for layer in described)
    check_layers(layers, ending)
    shapes = [part for shape in kernel_shapes(layers, len(card.channels)) for part in (shape, shape[3:])]
    return layers, _shaped(arrays, prefix, shapes)


def _shortcuts(
    layers: tuple[Layer, ...], card: Card, settings: dict[str, Any], arrays: dict[str, np.ndarray]
) -> Shortcuts:
    numbers, cells = settings["gates"], strides(layers)
    if not all(0 <= number < len(layers) - 1 and cells[number] <= PATCH for number in numbers):
        raise ValueError("its gates do not fit its layers")
    inputs = [layers[number].width * (PATCH // cells[number]) ** 2 for number in numbers]
    gates = _shaped(arrays, "gate", [part for width in inputs for part in ((1, 1, width, 1), (1,))])
    scout = _network(settings["scout"], (PATCH, 1), card, arrays, "scout")
    return Shortcuts(*scout, dict(zip(numbers, zip(gates[::2], gates[1::2], strict=True), strict=True)))
