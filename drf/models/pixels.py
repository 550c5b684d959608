"""Where a model finds structures in a small picture, as a mask of pixels."""

from collections.abc import Callable

import numpy as np

from ..arrays import enlarge, logit
from ..field.field import Field
from ..field.inference import min_cut
from ..imagery.ortho import Picture
from .model import Model


def found_pixels(
    model: Model, picture: Picture, threshold: float = 0.5, infer: Callable[[Field], np.ndarray] = min_cut
) -> np.ndarray:
    """Return a mask of the pixels that a model labels as structure, in a picture small enough to need no blocks."""
    shift = -float(logit(threshold))
    field = model.field(picture.padded(model.layout.unit), shift)
    return sites_to_pixels(field, infer(field), picture)


def sites_to_pixels(field: Field, labels: np.ndarray, picture: Picture) -> np.ndarray:
    """Return a label per site as a mask of the picture's pixels, without padding, and false on no-data."""
    rows, columns = picture.valid.shape
    padded = enlarge(field.sites.paint(labels), field.sites.cell)
    return padded[:rows, :columns] & picture.valid
