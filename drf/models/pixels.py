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
    """Where a model finds structures in a picture small enough to be taken in one piece."""
    field = model.field(picture.padded(model.layout.unit), -float(logit(threshold)))
    return sites_to_pixels(field, infer(field), picture)


def sites_to_pixels(field: Field, labels: np.ndarray, picture: Picture) -> np.ndarray:
    rows, columns = picture.valid.shape
    return enlarge(field.sites.paint(labels), field.sites.cell)[:rows, :columns] & picture.valid
