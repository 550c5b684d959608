"""The absolute direction of the strongest edges. It suits photographs taken from the ground, not orthophotos."""

import numpy as np

from ._view import View
from .orientation import orientations


def describe(view: View) -> dict[str, np.ndarray]:
    """Return, per scale, 0 where the strongest edges are vertical, rising to 1 where they are horizontal."""
    columns = {}
    for scale, directions in enumerate(view.shared(orientations), 1):
        columns[f"upright_{scale}"] = np.abs(np.sin(directions.peaks[0]))
    return columns
