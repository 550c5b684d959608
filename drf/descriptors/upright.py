"""The absolute direction of the strongest edges. It suits photographs taken from the ground, not orthophotos."""

import numpy as np

from ._view import View
from .orientation import orientations


def describe(view: View) -> dict[str, np.ndarray]:
    return {
        f"upright_{scale}": np.abs(np.sin(each.peaks[0])) for scale, each in enumerate(view.shared(orientations), 1)
    }
