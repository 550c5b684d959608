"""Fitting the shortcuts to a trained network, so that they skip next to nothing of what it finds."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..arrays import reduce_cells
from ..field.learning import newton
from ..models.network import NetworkModel
from ..network.architecture import PATCH, SITE, Layer, strides
from ..network.passes import forward, outputs
from ..network.shortcuts import Shortcuts
from ..progress import SILENT

#: The scout, and each gate, may skip these shares of the patches in which the network finds something. On the
#: validation strips that costs 0.001 of IoU.
_SCOUT_SKIPPED_SHARE = 0.004
_GATE_SKIPPED_SHARE = 0.001
#: The precision of the prior on a gate's weights. Not tuned.
_RIDGE = 10


def _per_patch(planes: np.ndarray, cells: int) -> np.ndarray:
    """Return a layer's output as a gate reads it: a row per patch of `cells` × `cells`."""
    channels, rows, columns = planes.shape
    patches = planes.reshape(channels, rows // cells, cells, columns // cells, cells).transpose(1, 3, 2, 4, 0)
    return patches.reshape(-1, cells * cells * channels)


def _threshold(log_odds: np.ndarray, share: float) -> np.float32:
    """Return the threshold, from the log-odds of the patches that should be kept. It is never above even odds."""
    return np.float32(min(0, np.quantile(log_odds, share)))


def with_shortcuts(
    model: NetworkModel,
    scout: tuple[Layer, ...],
    scout_weights: Sequence[np.ndarray],
    gated_layers: Collection[int],
    pictures: Sequence[np.ndarray],
) -> NetworkModel:
    """Return the model with new gates and a new threshold for the scout, or with none if it finds nothing.

    `pictures` are pixels with sides that are multiples of the network's stride.
    """
    cell_sides = strides(model.layers)
    features: dict[int, list[np.ndarray]] = {number: [] for number in gated_layers}
    found_parts = []
    scouted_parts = []
    for pixels in pictures:
        for number, tiles in enumerate(outputs(model.layers, model.weights, pixels)):
            if number in features:
                features[number].append(_per_patch(tiles.planes(), PATCH // cell_sides[number]))
        association = tiles.planes(SITE)[0] + model.offset
        found_parts.append(reduce_cells(np.maximum, association, PATCH // SITE).ravel() > 0)
        # The scout keeps the neighbours of its patches too.
        scouted_parts.append(ndimage.maximum_filter(forward(scout, scout_weights, pixels)[..., 0], 3).ravel())
    found = np.concatenate(found_parts)
    if not found.any():
        return replace(model, shortcuts=None)

    gates = {}
    for number, rows in features.items():
        design = np.pad(np.vstack(rows), [(0, 0), (0, 1)], constant_values=1)
        start = np.zeros(design.shape[1])
        fitted = newton(start, design, found, start + _RIDGE, SILENT).astype(np.float32)
        gates[number] = (
            fitted[:-1].reshape(1, 1, -1, 1),
            fitted[-1:] - _threshold(design[found] @ fitted, _GATE_SKIPPED_SHARE),
        )
    *other_weights, last_bias = scout_weights
    last_bias = last_bias - _threshold(np.concatenate(scouted_parts)[found], _SCOUT_SKIPPED_SHARE)
    return replace(model, shortcuts=Shortcuts(scout, [*other_weights, last_bias], gates))
