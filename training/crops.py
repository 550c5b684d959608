"""Random, augmented training crops on the working grid."""

import cv2
import numpy as np
from scipy import ndimage

from drf.arrays import enlarge
from drf.imagery.ortho import GREY
from drf.network.targets import targets

from .augmentations import lower_the_sun, raze, recolour, refocus, reroof, wither
from .scenes import NO_DATA, SCENES, VALIDATION, Scene

PIXEL_SIZE = 0.5
CELL = 16
LARGE_ROOF_M2 = 1500


class SceneCrops:
    """Cuts crops from one scene, most often where there are buildings, and never from its validation strip."""

    def __init__(self, scene: Scene, taught: bool) -> None:
        self.scene = scene
        self.pixels = np.load(scene.cached("pixels"), mmap_mode="r")
        self.numbers = np.load(scene.cached("numbers"))
        self.size = float(np.load(scene.cached("size")))
        self.teacher = np.load(scene.cached("teacher"), mmap_mode="r") if taught and scene.trust < 1 else None
        first, last = (round(share * self.numbers.shape[1]) for share in VALIDATION)
        self.numbers[:, first:last] = NO_DATA
        cells = self.numbers[CELL // 2 :: CELL, CELL // 2 :: CELL]
        valid = cells != NO_DATA
        built = valid & (cells > 0)
        large = built & (np.bincount(cells.ravel())[cells] * (CELL * self.size) ** 2 > LARGE_ROOF_M2)
        near = ndimage.maximum_filter(built, 7)
        odds = valid * ndimage.uniform_filter(valid.astype(float), 9).clip(0) ** 2 * (1 + 2 * near + 6 * large)
        if scene.trust == 1:  # no buildings here, so dwell on what might pass for one: ships, piers, rocks
            green = self.pixels[CELL // 2 :: CELL, CELL // 2 :: CELL, 1].astype(float)
            odds *= 3 + ndimage.uniform_filter(np.abs(ndimage.laplace(green)) * ndimage.binary_erosion(valid), 3).clip(
                0
            )
        self.columns, self.cumulative = cells.shape[1], np.cumsum(odds)

    def cut(
        self, rng: np.random.Generator, side: int, pixel_size: float = PIXEL_SIZE
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        cell = int(np.searchsorted(self.cumulative, rng.random() * self.cumulative[-1]))
        centre = (np.array(divmod(cell, self.columns)[::-1]) + rng.random(2)) * CELL
        zoom = np.exp(rng.normal(0, 0.15) if rng.random() < 0.9 else rng.uniform(-0.7, 0.4))
        angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.7 else rng.integers(4) * np.pi / 2
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = turn * [rng.choice([-1, 1]), np.exp(rng.normal(0, 0.05))] * zoom * pixel_size / self.size
        corner = centre - linear @ [side / 2, side / 2]

        def warp(array: np.ndarray, matrix: np.ndarray, shape: int, flags: int, border: int = 0) -> np.ndarray:
            return cv2.warpAffine(array, matrix, (shape, shape), flags=flags | cv2.WARP_INVERSE_MAP, borderValue=border)

        to_scene = np.column_stack([linear, corner])
        pixels = warp(self.pixels, to_scene, side, cv2.INTER_LINEAR)
        numbers = warp(self.numbers, to_scene, side, cv2.INTER_NEAREST, NO_DATA)
        if self.teacher is None:
            return pixels, numbers, None
        # The teacher's cells are sites of 1 m; it gives cover and the chance of an outline in any direction.
        to_teacher = np.column_stack([2 * linear, corner + linear @ [0.5, 0.5] + 0.5]) * self.size - [0, 0, 0.5]
        steps = [np.zeros(2), to_teacher[:, 0] / 2, to_teacher[:, 1] / 2]
        views = [
            warp(self.teacher, to_teacher + np.outer(step, [0, 0, 1]), side // 2, cv2.INTER_LINEAR) for step in steps
        ]
        return pixels, numbers, np.stack([views[0][..., 0], views[1][..., 1], views[2][..., 1]], -1) / np.float32(255)


class Crops:
    """Batches of network input, targets and weights from all scenes. `taught` mixes in the teacher's labels."""

    def __init__(self, taught: bool, seed: int, mild: bool = False) -> None:
        self.scenes = [SceneCrops(scene, taught) for scene in SCENES if taught or scene.trust]
        self.shares = np.array([each.scene.share for each in self.scenes])
        #: The shares of the usual augmentation: of colour and sharpness, and of roofs, grass and shadows.
        self.camera, self.scenery = (0.5 if mild else 1.0), (0.4 if mild else 1.0)
        self.rng = np.random.default_rng(seed)

    def batch(self, count: int, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rng = self.rng
        chosen = [self.scenes[i] for i in rng.choice(len(self.scenes), count, p=self.shares / self.shares.sum())]
        pixels, numbers, taught = zip(*(each.cut(rng, side) for each in chosen), strict=True)
        known = np.stack(numbers) != NO_DATA
        for each, image, labels, soft in zip(chosen, pixels, numbers, taught, strict=True):
            if soft is not None and each.scene.trust >= 0.7 and rng.random() < 0.12 * self.scenery:
                reroof(image, labels, rng)
            if soft is not None and each.scene.trust >= 0.5 and rng.random() < 0.25:
                raze(image, labels, soft, rng)
            if soft is not None and rng.random() < 0.22 * self.scenery:
                wither(image, rng)
            if soft is not None and rng.random() < 0.15 * self.scenery:
                lower_the_sun(image, enlarge(soft[..., 0] > 0.5, 2), rng)
        for change in (recolour, refocus):
            pixels = tuple(change(each, rng) if rng.random() < self.camera else each for each in pixels)
        images = np.stack(pixels)
        images[~known] = GREY
        wanted, weights = targets(np.stack(numbers) * known, known)
        for each, soft, target, weight in zip(chosen, taught, wanted, weights, strict=True):
            if not each.scene.party_walls:
                weight[..., 1:] *= 1 - 0.7 * ((target[..., :1] == 1) & (target[..., 1:] == 0))
            if soft is not None:
                target += (1 - each.scene.trust) * (soft - target)
        return images, wanted, weights
