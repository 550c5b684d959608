"""Fit the gates: from a hidden layer's output on a patch, whether the finished network finds anything there."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from drf.field.learning import newton
from drf.network.architecture import PATCH, strides
from drf.progress import SILENT

from .crops import Crops
from .scenes import default_grid
from .torch_network import DEVICE, Network, as_input, fold, per_patch

#: 720 crops of 256 px, which give 180,000 patches.
SIDE = 256
CROPS_PER_BATCH = 12
BATCHES = 60
#: The precision of the prior on a gate's weights. Not tuned.
RIDGE = 10


@torch.no_grad()
def fit_gates(network: Network, numbers: Iterable[int]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Return a kernel and a bias that give log-odds, for each of the layers with these numbers."""
    cell_sides = strides(network.layers)
    features: dict[int, list[Tensor]] = {number: [] for number in numbers}
    found = []
    batches = Crops(default_grid, taught=True).batches(0, CROPS_PER_BATCH, SIDE)
    for pixels, _, _ in islice(batches, BATCHES):
        outputs = network.eval().outputs(as_input(torch.from_numpy(pixels).to(DEVICE)).float())
        found.append(per_patch(outputs[-1]).flatten().cpu() > 0)
        for number, rows in features.items():
            patches = fold(outputs[number], PATCH // cell_sides[number])
            rows.append(patches.permute(0, 2, 3, 1).flatten(0, 2).cpu())
    gates = {}
    for number, rows in features.items():
        design = nn.functional.pad(torch.cat(rows), (0, 1), value=1).numpy()
        start = np.zeros(design.shape[1])
        fitted = newton(start, design, torch.cat(found).numpy(), start + RIDGE, SILENT).astype(np.float32)
        gates[number] = fitted[:-1].reshape(1, 1, -1, 1), fitted[-1:]
    return gates
