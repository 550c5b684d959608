"""Correct a scene's labels by the teacher's view: move them onto their roofs, and add the buildings that they lack.

All arrays of numbers here are on the encoder's working grid. The levels were set by eye, on the training scenes.
"""

import cv2
import numpy as np
from scipy import ndimage

from drf.network.architecture import SITE

from .scenes import DOUBTFUL, NO_DATA, Scene

#: What a move must gain, per pixel moved and per pixel of the building's width. It keeps labels in place in doubt.
MOVE_COST = 0.1
#: Labels that are trusted this much gain no building and lose none.
TRUSTED = 0.8
#: Mean probabilities: under the first a label shows no roof, and over the others a roof is likely, or sure.
UNSEEN = 0.2
LIKELY = 0.68
SURE = 0.8
#: A building of the teacher's counts as labelled when labels cover this share of it.
LABELLED_SHARE = 0.15
SMALLEST_BUILDING_M2 = 5


def moved_onto_roofs(numbers: np.ndarray, cover: np.ndarray, reach: int) -> np.ndarray:
    """Move each group of touching buildings, by at most `reach` pixels, to where `cover` (in 255ths) fits it best."""
    built = (numbers > 0) & (numbers < DOUBTFUL)
    count, groups, boxes, _ = cv2.connectedComponentsWithStats(built.view(np.uint8))
    padded = cv2.copyMakeBorder(cover, *[reach] * 4, cv2.BORDER_REPLICATE)
    moved = np.zeros(padded.shape, np.uint16)
    distances = np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1])
    for group in range(1, count):
        left, top, width, height, area = boxes[group]
        here = np.s_[top : top + height, left : left + width]
        inside = groups[here] == group
        around = padded[top : top + height + 2 * reach, left : left + width + 2 * reach]
        fit = cv2.matchTemplate(around, inside.view(np.uint8), cv2.TM_CCORR) / 255
        fit -= MOVE_COST * np.sqrt(area) * distances
        down, across = np.unravel_index(fit.argmax(), fit.shape)
        moved[top + down : top + down + height, left + across : left + across + width][inside] = numbers[here][inside]
    return moved[reach : reach + len(numbers), reach : reach + numbers.shape[1]].copy()


def teachers_buildings(cover: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """Return a number per site for each building that the teacher sees, split along its outlines."""
    found = cover > 127
    _, cores = cv2.connectedComponents((found & (outline < 128)).view(np.uint8), connectivity=4)
    buildings = cores.astype(np.float32)
    for _ in range(3):  # an outline is up to three sites wide
        np.copyto(buildings, cv2.dilate(buildings, None), where=found & (buildings == 0))
    # A shed may be all outline.
    _, sheds = cv2.connectedComponents((found & (buildings == 0)).view(np.uint8))
    return np.where(sheds > 0, sheds + cores.max(), buildings.astype(np.int32))


def _means(numbers: np.ndarray, values: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of `values` for each number, and each number's count."""
    used = numbers > 0
    counts = np.bincount(numbers[used], minlength=size)
    return np.bincount(numbers[used], values[used], size) / counts.clip(1), counts


def _enlarged(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, None, fx=SITE, fy=SITE, interpolation=cv2.INTER_NEAREST)


def corrected(scene: Scene, numbers: np.ndarray, cover: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """Return a scene's corrected building numbers. `cover` and `outline` are the teacher's, per site, in 255ths."""
    pixel_m = scene.extent_m[0] / numbers.shape[1]
    fine_cover = cv2.resize(cover, numbers.shape[::-1], interpolation=cv2.INTER_LINEAR)
    result = moved_onto_roofs(numbers, fine_cover, round(scene.offset_m / pixel_m))
    labelled = result[::SITE, ::SITE]

    buildings = teachers_buildings(cover, outline)
    size = buildings.max() + 1
    probability, sites = _means(buildings, cover / np.float32(255), size)
    share_labelled, _ = _means(buildings, labelled > 0, size)
    missing = (share_labelled < LABELLED_SHARE) & (sites * (SITE * pixel_m) ** 2 >= SMALLEST_BUILDING_M2)
    new_numbers = np.zeros(size, np.uint16)
    if scene.trust >= TRUSTED:
        new_numbers[missing & (probability > SURE)] = DOUBTFUL
    else:
        new_numbers[missing & (probability > LIKELY)] = DOUBTFUL
        added = missing & (probability > SURE)
        new_numbers[added] = (labelled.max() + 1 + np.arange(added.sum())).clip(max=DOUBTFUL)
        unseen = _means(labelled, cover / np.float32(255), NO_DATA + 1)[0] < UNSEEN
        unseen[0] = False
        result[unseen[result]] = DOUBTFUL
    # The numbers are spread by a site, and then cut to the finer cover, so that outlines have no steps of a site.
    additions = _enlarged(new_numbers[np.where(buildings > 0, buildings, ndimage.maximum_filter(buildings, 3))])
    np.copyto(result, additions, where=(result == 0) & (fine_cover > 127))
    result[numbers == NO_DATA] = NO_DATA
    return result
