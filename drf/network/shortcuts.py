"""Skipping plainly empty ground.

A tiny network, the scout, picks the patches around which the real one runs. Gates after some of the real one's layers
then drop the patches where those see nothing, so that the finest layers run on little more than the buildings.
Skipped ground reads as zeros, as does the ground beyond a picture's edge.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import dilate
from .architecture import CONTEXT, PATCH, Layer, strides
from .passes import apply, forward, outputs, touched_tiles
from .tiles import Tiles

#: The log-odds of a building or an outline on skipped ground.
_EMPTY = -8


@dataclass(frozen=True, eq=False)
class Shortcuts:
    """The scout and the gates give log-odds per patch, shifted so that a patch is kept from 0 up."""

    scout: tuple[Layer, ...]
    scout_weights: list[np.ndarray]
    #: A 1 × 1 kernel and a bias, by the number of the layer that they read.
    gates: dict[int, tuple[np.ndarray, np.ndarray]]

    def scouted(self, pixels: np.ndarray, caution: float = 0) -> np.ndarray:
        """The patches that may hold a building, and those next to them."""
        return dilate(forward(self.scout, self.scout_weights, pixels)[..., 0] > -caution, 1)

    def forward(
        self,
        layers: Sequence[Layer],
        weights: Sequence[np.ndarray],
        pixels: np.ndarray,
        needed: np.ndarray,
        caution: float = 0,
    ) -> Tiles:
        """The last layer's output on the `needed` patches. `caution` is in log-odds, and keeps more of them."""
        needed, cells = needed & self.scouted(pixels, caution), strides(layers)
        # Without its surroundings, a stretch of road looks like a roof. `needed` has one ring of them already.
        wanted = dilate(needed, CONTEXT // PATCH - 1)
        for number, tiles in enumerate(outputs(layers, weights, pixels, wanted)):
            if number in self.gates:
                patches = Tiles.blank(wanted.shape, 1, tiles.values.dtype, touched_tiles(wanted, PATCH))
                apply(Layer(1, size=1, fold=PATCH // cells[number]), tiles, *self.gates[number], patches)
                wanted &= needed & (patches.planes()[0] > -caution)
        tiles.values[:, :, 0] = _EMPTY
        return tiles
