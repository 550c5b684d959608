"""The crops that the encoder's head learns from, and those that it is judged on."""

from collections.abc import Iterator
from functools import cache

import cv2
import numpy as np

from drf.imagery.ortho import GREY

from .. import scenes
from ..augmentations import compress, recolour, refocus, reroof, wither
from ..crops import SceneCrops
from ..scenes import NO_DATA, VALIDATION, Scene

#: The side of a crop, in pixels of the working grid.
SIDE = 512
FINEST_GRID_M = 0.2
COARSEST_GRID_M = 0.5
#: A token covers 16 pixels, so the grid is finer than the imagery by this factor, to show small buildings.
ENLARGEMENT = 4 / 3

#: The shares favour sharp imagery whose labels follow the roofs.
SCENES = tuple(
    Scene(f"train/{name}", share, trust, party_walls, FINEST_GRID_M)
    for name, share, trust, party_walls in (
        ("inria", 0.28, 0.95, False),
        ("pardubice", 0.12, 0.6, True),
        ("boston", 0.09, 0.6, False),
        ("molndal", 0.085, 0.7, True),
        ("hot", 0.06, 0.9, True),
        ("accra", 0.055, 0.8, False),
        ("spacenet2", 0.055, 0.9, False),
        ("cologne", 0.05, 0.8, False),
        ("banepa", 0.03, 0.9, True),
        ("chateaugiron", 0.04, 0.5, False),
        ("rio", 0.015, 0.4, False),
        ("tartu", 0.015, 0.3, False),
        ("usgs-negatives", 0.07, 1.0, False),
        ("forest-luxembourg", 0.015, 1.0, False),
        ("harbour", 0.015, 1.0, False),
        ("forest-us", 0.005, 1.0, False),
    )
)


def grid_for(native: float) -> float:
    """Return the working grid for imagery with pixels of `native` metres."""
    return float(np.clip(native / ENLARGEMENT, FINEST_GRID_M, COARSEST_GRID_M))


@cache
def scene_grid(scene: Scene) -> float:
    if not scene.cached("size").exists():
        scenes.cache(scene)
    return grid_for(float(np.load(scene.cached("native"))))


@cache
def _sampler(scene: Scene) -> SceneCrops:
    return SceneCrops(scene, taught=False)


def training_crop(rng: np.random.Generator) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the index of a random scene, and the augmented pixels and building numbers of a crop from it."""
    shares = np.array([scene.share for scene in SCENES])
    index = int(rng.choice(len(SCENES), p=shares / shares.sum()))
    grid = scene_grid(SCENES[index])
    pixels, numbers, _ = _sampler(SCENES[index]).cut(rng, SIDE, grid)
    if SCENES[index].trust >= 0.8 and rng.random() < 0.08:
        reroof(pixels, numbers, rng)
    if rng.random() < 0.12:
        wither(pixels, rng)
    for change, share in ((recolour, 0.6), (refocus, 0.5), (compress, 0.15)):
        if rng.random() < share:
            pixels = change(pixels, rng)
    pixels[numbers == NO_DATA] = GREY
    return index, pixels, numbers


def validation_crops(index: int, most: int) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield unchanged crops down a scene's validation strip, with the numbers outside the strip unknown."""
    scene = SCENES[index]
    scale = scene_grid(scene) / float(np.load(scene.cached("size")))
    pixels = np.load(scene.cached("pixels"))
    numbers = np.load(scene.cached("numbers"))
    pixels[numbers == NO_DATA] = GREY
    first, last = (round(share * numbers.shape[1]) for share in VALIDATION)
    numbers[:, :first] = NO_DATA
    numbers[:, last:] = NO_DATA
    reach = SIDE * scale
    left = (first + last - reach) / 2
    tops = np.arange(0, len(numbers) - reach / 2, reach)
    for top in tops[:: -(-len(tops) // most)]:
        matrix = np.array([[scale, 0, left], [0, scale, top]])
        options = {"M": matrix, "dsize": (SIDE, SIDE)}
        yield (
            index,
            cv2.warpAffine(pixels, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderValue=(GREY,) * 3, **options),
            cv2.warpAffine(numbers, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP, borderValue=NO_DATA, **options),
        )
