"""Models whose potentials come from the convolutional network."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..field.field import Field
from ..imagery.ortho import Picture
from ..network.architecture import SITE, STRIDE, Layer, check, kernel_shapes
from ..network.passes import forward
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

    kind = "network"
    layout = Layout(cell=SITE, unit=STRIDE, margin=64, block=1792)

    def field(self, picture: Picture) -> Field:
        return self.field_of(forward(self.layers, self.weights, picture.pixels))

    def field_of(self, outputs: np.ndarray) -> Field:
        association, east, south = np.moveaxis(outputs, 2, 0)
        sites = lattice(association.shape, SITE)
        # strength · σ(-outline), in place, since these are the largest arrays outside the network.
        coupling = np.empty(sites.edges.shape[1], np.float32)
        np.multiply(east[:, :-1], -0.5, out=coupling[: east[:, :-1].size].reshape(east[:, :-1].shape))
        np.multiply(south[:-1], -0.5, out=coupling[east[:, :-1].size :].reshape(south[:-1].shape))
        np.tanh(coupling, out=coupling)
        coupling += 1
        coupling *= self.strength / 2
        return Field(sites, (association + np.float32(self.offset)).ravel(), coupling, self.strength * (1 - self.wall))

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings = {"strength": self.strength, "wall": self.wall, "offset": self.offset}
        arrays = {str(number): array for number, array in enumerate(self.weights)}
        return {"layers": [asdict(layer) for layer in self.layers], **settings}, arrays

    @classmethod
    def from_parts(cls, card: Card, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> "NetworkModel":
        layers = tuple(Layer(**layer) for layer in settings["layers"])
        check(layers)
        weights = [arrays[str(number)] for number in range(2 * len(layers))]
        shapes = [part for shape in kernel_shapes(layers, len(card.channels)) for part in (shape, shape[3:])]
        strength, wall, offset = (float(settings[name]) for name in ("strength", "wall", "offset"))
        if [each.shape for each in weights] != shapes or not (
            0 <= strength < 100 and 0 < wall < 1 and abs(offset) < 100
        ):
            raise ValueError("its weights do not fit its layers")
        return cls(card, layers, weights, strength, wall, offset)
