"""Skipping plainly empty ground.

A tiny network, the scout, picks the patches around which the main network runs. A gate is a logistic classifier on
one of the main network's layers. It drops more patches, so that the finest layers run on little but the buildings.
Skipped ground reads as zeros, as does the ground beyond a picture's edge.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import dilate
from .architecture import PATCH, Layer, strides
from .passes import apply, forward, outputs, touched_tiles
from .tiles import Tiles

#: The log-odds of a building or an outline on skipped ground: a probability of 0.0003, which stands for 0.
SKIPPED_LOG_ODDS = -8
#: How far around the scout's patches the way down runs. With 3, stretches of pier and road passed for roofs.
_CONTEXT_PATCHES = 5


@dataclass(frozen=True, eq=False)
class Shortcuts:
    """The scout and the gates give log-odds per patch, shifted so that a patch is kept from 0 up."""

    scout: tuple[Layer, ...]
    scout_weights: list[np.ndarray]
    #: A 1 × 1 kernel and a bias, by the number of the layer that they read.
    gates: dict[int, tuple[np.ndarray, np.ndarray]]

    def scouted(self, pixels: np.ndarray, caution: float = 0) -> np.ndarray:
        """Return a mask of the patches that may hold a building, and of their neighbours."""
        log_odds = forward(self.scout, self.scout_weights, pixels)[..., 0]
        return dilate(log_odds > -caution, 1)

    def forward(
        self,
        layers: Sequence[Layer],
        weights: Sequence[np.ndarray],
        pixels: np.ndarray,
        needed: np.ndarray,
        caution: float = 0,
    ) -> Tiles:
        """Return the last layer's output on those of the `needed` patches that the scout and the gates keep.

        `caution` lowers their threshold by so many log-odds, so that they keep more.
        """
        needed = needed & self.scouted(pixels, caution)
        cell_sides = strides(layers)
        wanted = dilate(needed, _CONTEXT_PATCHES)
        for number, tiles in enumerate(outputs(layers, weights, pixels, wanted)):
            if number in self.gates:
                kernel, bias = self.gates[number]
                gate = Layer(1, size=1, fold=PATCH // cell_sides[number])
                log_odds = Tiles.blank(wanted.shape, 1, tiles.values.dtype, touched_tiles(wanted, PATCH))
                apply(gate, tiles, kernel, bias, log_odds)
                # In place, since `outputs` reads this mask again before each layer.
                wanted &= needed & (log_odds.planes()[0] > -caution)
        tiles.values[:, :, 0] = SKIPPED_LOG_ODDS  # tile 0 stands for all skipped tiles
        return tiles
