"""Labels that mark only some of the structures. The starting model says where the others may be."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..arrays import dilate
from .examples import Example
from .sampling import surroundings

# These numbers were set by judgement.
#: In pixels: the width of the buffer around a building. Around a labelled one, it is taken as background.
_BUILDING_BUFFER = 4
#: In pixels: the same around a label that is not a building.
_OTHER_BUFFER = 16
#: In pixels: that buffer when distant background is asked for.
_FAR_OTHER_BUFFER = 48
#: Labels are buildings only if the starting model finds more than this share of their area.
_MIN_FOUND_INSIDE = 0.2
#: It must also find less than this share of their buffers. Otherwise they are things on roofs, such as solar panels.
_MAX_FOUND_AROUND = 0.85
#: A found component with this share under labels is a labelled building drawn too large, and not its neighbour.
_MIN_LABELLED_SHARE = 0.7


def are_buildings(examples: list[Example], found: list[np.ndarray]) -> bool:
    """Return whether the labels outline buildings, and not other things or parts of roofs.

    `found` holds, per example, a mask of the pixels that the starting model takes for buildings.
    """
    inside_parts = []
    around_parts = []
    for example, mask in zip(examples, found, strict=True):
        buffer = dilate(example.instances > 0, _BUILDING_BUFFER) & (example.instances == 0) & example.ground
        inside_parts.append(mask[example.known_structures])
        around_parts.append(mask[buffer])
    inside = np.concatenate(inside_parts)
    around = np.concatenate(around_parts)
    return bool(inside.sum() > _MIN_FOUND_INSIDE * len(inside) and around.sum() < _MAX_FOUND_AROUND * len(around))


def with_background(example: Example, found: np.ndarray | None, far: bool) -> Example:
    """Return the example with the ground beside its labels marked as known background.

    `found` masks the buildings that the starting model finds, and is None if the labels are not buildings.
    `far` adds distant background: all ground that is clear of unlabelled buildings, or without `found` a wider buffer.
    """
    if found is None:
        reach = _FAR_OTHER_BUFFER if far else _OTHER_BUFFER
        return replace(example, known=example.known | surroundings(example, reach))
    components, count = ndimage.label(found)
    area = np.bincount(components.ravel())
    labelled_area = np.bincount(components[example.instances > 0], minlength=count + 1)
    lacks_label = labelled_area < _MIN_LABELLED_SHARE * area
    unlabelled_buildings = found & lacks_label[components]
    background = surroundings(example, _BUILDING_BUFFER) & ~unlabelled_buildings
    if far:
        background |= example.ground & ~dilate(unlabelled_buildings, _BUILDING_BUFFER)
    return replace(example, known=example.known | background)
