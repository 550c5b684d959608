"""Labels that mark only some of the structures. The starting model says where the others may be."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..arrays import dilate
from .examples import Example
from .sampling import surroundings

_RING = 4
#: In pixels: how much ground around a label of another kind than buildings is taken as background.
_SURROUNDINGS = 16


def are_buildings(examples: list[Example], found: list[np.ndarray]) -> bool:
    """Whether the labels outline what the starting model finds, and not other things or parts of roofs."""
    pairs = list(zip(examples, found, strict=True))
    inside = np.concatenate([seen[(each.instances > 0) & each.known] for each, seen in pairs])
    around = np.concatenate(
        [seen[dilate(each.instances > 0, _RING) & (each.instances == 0) & each.ground] for each, seen in pairs]
    )
    return bool(inside.sum() > 0.2 * len(inside) and around.sum() < 0.85 * len(around))


def with_background(example: Example, found: np.ndarray | None, far: bool) -> Example:
    """Adds the ground that is safe to learn as background. `found` is None for labels that are not buildings.

    That is the ground beside the labels, and with `far` all that is clear of buildings too.
    """
    if found is None:
        return replace(example, known=example.known | surroundings(example, _SURROUNDINGS * (1 + 2 * far)))
    components, count = ndimage.label(found)
    labelled = np.bincount(components[example.instances > 0], minlength=count + 1)
    # A component that a label covers for the most part is that building, drawn too large, and not a neighbour.
    unlabelled = found & (labelled < 0.7 * np.bincount(components.ravel()))[components]
    known = example.known | (surroundings(example, _RING) & ~unlabelled)
    return replace(example, known=known | (example.ground & ~dilate(unlabelled, _RING)) if far else known)
