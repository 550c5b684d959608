"""From a picture to labelled cells: the model's field, and its minimum cut."""

import numpy as np

from ..arrays import logit, reduce_cells
from ..field.inference import min_cut
from ..geometry.windows import Window
from ..imagery.ortho import Picture
from ..models.model import Model
from ..outlines.cells import CellImages


def label_cells(
    model: Model, picture: Picture, usable: np.ndarray, threshold: float, core: Window | None = None
) -> CellImages:
    """Return the most probable labelling of a picture. Only cells whose pixels are all `usable` can be found.

    `core` is the part of the picture whose labels are needed. The rest is context.
    """
    cell = model.layout.cell
    no_data = ~reduce_cells(np.logical_and, usable, cell)
    # Brightness is a cell's mean green, summed in the smallest type that cannot overflow.
    green = picture.pixels[..., 1].astype(np.min_scalar_type(255 * cell**2))
    brightness = (reduce_cells(np.add, green, cell) // cell**2).astype(np.uint8)
    if no_data.all():
        return CellImages(~no_data, ~no_data, np.full(no_data.shape, np.nan, np.float32), brightness)
    # The threshold enters the field as an offset on the association, which the log-odds returned leave out.
    threshold_log_odds = logit(threshold)
    field = model.field(picture, -float(threshold_log_odds), core)
    per_cell = field.sites.paint
    found = per_cell(min_cut(field)) & ~no_data
    log_odds = per_cell(field.association) + np.float32(threshold_log_odds)
    log_odds[no_data] = np.nan
    return CellImages(found, per_cell(field.on_walls()), log_odds, brightness)
