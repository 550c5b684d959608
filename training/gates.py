"""Fit the gates: from a hidden layer's output on a patch, whether the finished network finds anything there."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from drf.field.learning import newton
from drf.network.architecture import PATCH, strides
from drf.progress import SILENT

from .crops import Crops
from .fit import as_input
from .torch_network import Network, fold, per_patch

_SIDE, _BATCH, _BATCHES = 256, 12, 60


@torch.no_grad()
def fit_gates(network: Network, numbers: Iterable[int]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """A kernel and a bias that give log-odds, for each of some layers."""
    crops, cells, found = Crops(True, 0), strides(network.layers), []
    features: dict[int, list[Tensor]] = {number: [] for number in numbers}
    for _ in range(_BATCHES):
        outputs = network.eval().outputs(as_input(crops.batch(_BATCH, _SIDE)[0]).float())
        found.append(per_patch(outputs[-1]).flatten() > 0)
        for number, rows in features.items():
            rows.append(fold(outputs[number], PATCH // cells[number]).permute(0, 2, 3, 1).flatten(0, 2))
    gates = {}
    for number, rows in features.items():
        design = nn.functional.pad(torch.cat(rows), (0, 1), value=1).numpy()
        start = np.zeros(design.shape[1])
        fitted = newton(start, design, torch.cat(found).numpy(), start + 10, SILENT).astype(np.float32)
        gates[number] = fitted[:-1].reshape(1, 1, -1, 1), fitted[-1:]
    return gates
