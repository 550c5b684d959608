"""Models whose potentials come from the convolutional network."""

from collections.abc import Callable, Sequence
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
from ..network.passes import backward, forward, outputs
from ..network.shortcuts import Shortcuts
from ..network.tiles import Tiles, grid_shape
from ..sites.graph import lattice
from .model import Card, Layout

#: The side of a block in pixels: four windows. Larger blocks spend less time on margins, and need more memory.
_BLOCK = 1024
#: How far the shortcuts' threshold falls for each log-odds that is added to the association. Set by judgement.
_CAUTION_PER_SHIFT = 2
#: A generous limit on the strength and the offset, which only serves to catch a damaged file.
_MAX_LOG_ODDS = 100

#: Takes a network's outputs, shaped (rows, columns, outputs), and returns a loss's gradient for them.
LossGradient = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class NetworkModel:
    """A `Model` whose network gives each site's association, and the probability of an outline on each edge."""

    card: Card
    layers: tuple[Layer, ...]
    #: Each layer's kernel and bias in turn.
    weights: list[np.ndarray]
    #: The coupling of an edge that certainly lies on no outline.
    strength: float
    #: An edge counts as a wall if its probability of an outline is higher than this.
    wall: float
    #: Added to the association: the operating point.
    offset: float = 0.0
    #: The scout and the gates, which are valid for these weights only. Without them, no ground is skipped.
    shortcuts: Shortcuts | None = None

    kind = "network"
    layout = Layout(cell=SITE, unit=STRIDE, margin=CONTEXT, block=_BLOCK)

    @cached_property
    def _winograd_weights(self) -> list[np.ndarray]:
        """The weights, with the 3 × 3 kernels transformed once for all blocks."""
        return [winograd_kernel(weight) for weight in self.weights]

    def outputs(self, picture: Picture, shift: float = 0.0, core: Window | None = None) -> Tiles:
        """Return the last layer's output, which is valid until the thread runs a network again."""
        if self.shortcuts:
            needed = _patches_needed(picture, core)
            return self.shortcuts.forward(self.layers, self._winograd_weights, picture.pixels, needed, caution(shift))
        *_, last = outputs(self.layers, self._winograd_weights, picture.pixels)
        return last

    def differentiate(self, picture: Picture, loss_gradient: LossGradient) -> list[np.ndarray]:
        """Return the gradient of a loss for each of `weights`."""
        tape: list[Tiles] = []
        logits = forward(self.layers, self.weights, picture.pixels, tape)
        return backward(self.layers, self.weights, picture.pixels, tape, loss_gradient(logits))

    def field(self, picture: Picture, shift: float = 0.0, core: Window | None = None) -> Field:
        shift += self.offset
        last = self.outputs(picture, shift, core)
        # The outputs become potentials in place, while they are tiles and so fewer than in the dense image.
        values = last.values.reshape(-1, OUTPUTS)
        values[:, 0] += shift
        for outline in values.T[1:]:
            outline[:] = self.strength * sigmoid(-outline)
        association, east, south = last.planes(self.layers[-1].unfold)
        sites = lattice(association.shape, SITE)
        coupling = np.append(east[:, :-1], south[:-1])
        wall_coupling = self.strength * (1 - self.wall)
        return Field(sites, association.ravel(), coupling, wall_coupling)

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings: dict[str, Any] = {
            "layers": [asdict(layer) for layer in self.layers],
            "strength": self.strength,
            "wall": self.wall,
            "offset": self.offset,
        }
        arrays = name_arrays("", self.weights)
        if self.shortcuts:
            settings["scout"] = [asdict(layer) for layer in self.shortcuts.scout]
            settings["gates"] = list(self.shortcuts.gates)
            gate_weights = [array for gate in self.shortcuts.gates.values() for array in gate]
            arrays |= name_arrays("scout", self.shortcuts.scout_weights)
            arrays |= name_arrays("gate", gate_weights)
        return settings, arrays

    @classmethod
    def from_parts(cls, card: Card, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> "NetworkModel":
        """Return the model that `to_parts` took apart. Raise ValueError if the parts do not fit together."""
        layers, weights = _read_network(settings["layers"], (SITE, OUTPUTS), card, arrays, "")
        strength = float(settings["strength"])
        wall = float(settings["wall"])
        offset = float(settings["offset"])
        if not (0 <= strength < _MAX_LOG_ODDS and 0 < wall < 1 and abs(offset) < _MAX_LOG_ODDS):
            raise ValueError("its field's settings are out of range")
        shortcuts = _read_shortcuts(layers, card, settings, arrays) if "scout" in settings else None
        return cls(card, layers, weights, strength, wall, offset, shortcuts)


def caution(shift: float) -> float:
    """Return by how many log-odds to lower the threshold for skipping ground, when `shift` is added to the association.

    A low threshold asks for faint structures, which are the likeliest to be skipped.
    """
    return _CAUTION_PER_SHIFT * max(0, shift)


def _patches_needed(picture: Picture, core: Window | None) -> np.ndarray:
    """Return a mask of the patches in `core` that have any data, and of their neighbours."""
    whole = Window(0, 0, *picture.valid.shape)
    in_core = (core or whole).in_cells(PATCH).slices(whole)
    needed = np.zeros(grid_shape(whole.shape, PATCH), bool)
    if picture.valid.all():
        needed[in_core] = True
    else:
        needed[in_core] = reduce_cells(np.logical_or, picture.valid, PATCH)[in_core]
    return dilate(needed, 1)


def name_arrays(prefix: str, arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Return the arrays by their names in a model file: the prefix and a number."""
    return {f"{prefix}{number}": array for number, array in enumerate(arrays)}


def read_arrays(arrays: dict[str, np.ndarray], prefix: str, shapes: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    """Return the list that `name_arrays` was given, after checking its shapes."""
    found = [arrays[f"{prefix}{number}"] for number in range(len(shapes))]
    if [array.shape for array in found] != list(shapes):
        raise ValueError("its weights do not fit its layers")
    return found


def _read_network(
    stored_layers: list[dict[str, Any]], ending: tuple[int, int], card: Card, arrays: dict[str, np.ndarray], prefix: str
) -> tuple[tuple[Layer, ...], list[np.ndarray]]:
    """Return the checked layers and weights of the main network or the scout. `ending` is as in `check_layers`."""
    layers = tuple(Layer(**layer) for layer in stored_layers)
    check_layers(layers, ending)
    shapes: list[tuple[int, ...]] = []
    for kernel_shape in kernel_shapes(layers, len(card.channels)):
        bias_shape = kernel_shape[3:]
        shapes += [kernel_shape, bias_shape]
    return layers, read_arrays(arrays, prefix, shapes)


def _read_shortcuts(
    layers: tuple[Layer, ...], card: Card, settings: dict[str, Any], arrays: dict[str, np.ndarray]
) -> Shortcuts:
    """Return the checked scout and gates for the main network's `layers`."""
    gated_layers = settings["gates"]
    cell_sides = strides(layers)
    if not all(0 <= number < len(layers) - 1 and cell_sides[number] <= PATCH for number in gated_layers):
        raise ValueError("its gates do not fit its layers")
    shapes: list[tuple[int, ...]] = []
    for number in gated_layers:
        values_per_patch = layers[number].width * (PATCH // cell_sides[number]) ** 2
        shapes += [(1, 1, values_per_patch, 1), (1,)]
    gate_weights = read_arrays(arrays, "gate", shapes)
    kernels_and_biases = zip(gate_weights[::2], gate_weights[1::2], strict=True)
    gates = dict(zip(gated_layers, kernels_and_biases, strict=True))
    scout, scout_weights = _read_network(settings["scout"], (PATCH, 1), card, arrays, "scout")
    return Shortcuts(scout, scout_weights, gates)
