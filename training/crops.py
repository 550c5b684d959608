"""Crops of the packed scenes on a working grid, with the targets that a network learns from them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from drf.imagery.grid import GridRule
from drf.network.architecture import SITE
from drf.network.targets import targets

from . import augmentations
from .scenes import DOUBTFUL, ENCODER_GRID, GREY, NO_DATA, SCENES, VALIDATION, Scene

#: Pixels, targets and weights.
Example = tuple[np.ndarray, np.ndarray, np.ndarray]

#: Crops are centred on cells of this many label pixels.
CELL = 32
LARGE_ROOF_M2 = 1500
#: A building under this area counts more, up to `MOST_WEIGHT` times. Without it, sheds are missed.
SMALL_BUILDING_M2 = 100
MOST_WEIGHT = 4.0
#: Where a scene's labels merge attached buildings, "no outline" inside a building counts this much.
MERGED_WEIGHT = 0.3
#: The teacher's buildings, as hard labels, count this much against its probabilities.
LEAST_TRUST = 0.3
#: That of the best labels. Scenes without buildings get no larger share than those.
MOST_TRUST = 0.85
#: From this many stored pixels per pixel of the crop, bilinear sampling would alias.
ALIASING_SCALE = 1.35


@dataclass
class Crop:
    pixels: np.ndarray
    numbers: np.ndarray
    #: The teacher's probability of a building per site, in 255ths.
    cover: np.ndarray | None


class SceneCrops:
    """Cuts crops from one scene, most often where there are buildings, and never from its validation strip."""

    def __init__(self, scene: Scene, taught: bool) -> None:
        self.scene = scene
        self.pixels = scene.picture("pixels")
        taught = taught and scene.is_taught
        self.numbers = scene.numbers("corrected" if taught else "labels")
        self.cover = scene.picture("cover") if taught else None
        first, last = (round(share * self.numbers.shape[1]) for share in VALIDATION)
        self.numbers[:, first:last] = NO_DATA
        self.cell_m = CELL * scene.extent_m[0] / self.numbers.shape[1]
        sites = self.numbers[::SITE, ::SITE]
        self.areas_m2 = np.bincount(sites[sites > 0], minlength=NO_DATA + 1) * (SITE * self.cell_m / CELL) ** 2
        self.weights = np.sqrt(SMALL_BUILDING_M2 / self.areas_m2.clip(1)).clip(1, MOST_WEIGHT).astype(np.float32)
        self.weights[[0, DOUBTFUL, NO_DATA]] = 1
        odds = self._odds()
        self.columns = odds.shape[1]
        self.cumulative = np.cumsum(odds)

    def _odds(self) -> np.ndarray:
        """Return how likely each cell is to be the centre of a crop."""
        cells = self.numbers[CELL // 2 :: CELL, CELL // 2 :: CELL]
        valid = cells != NO_DATA
        built = (cells > 0) & (cells < DOUBTFUL)
        large = built & (self.areas_m2[cells] > LARGE_ROOF_M2)
        near = ndimage.maximum_filter(built, 7)
        odds = valid * ndimage.uniform_filter(valid.astype(float), 9).clip(0) ** 2 * (1 + 2 * near + 6 * large)
        if self.scene.trust == 1:  # no buildings here, so dwell on what might pass for one: ships, piers, rocks
            green = cv2.resize(self.pixels[..., 1], cells.shape[::-1], interpolation=cv2.INTER_NEAREST)
            contrast = np.abs(ndimage.laplace(green.astype(float))) * ndimage.binary_erosion(valid)
            odds *= 25 + ndimage.uniform_filter(contrast, 3).clip(0, 40) ** 2
        return odds

    def _warp(self, values: np.ndarray, centre: np.ndarray, axes: np.ndarray, side: int, kernel: int) -> np.ndarray:
        """Resample an array of the whole scene onto a square, whose `centre` and sides, `axes`, are in metres."""
        per_metre = np.divide(values.shape[1::-1], self.scene.extent_m)
        linear = per_metre[:, None] * axes / side
        corner = per_metre * centre - 0.5 - linear @ np.full(2, (side - 1) / 2)
        outside = NO_DATA if values is self.numbers else 0
        matrix = np.column_stack([linear, corner])
        return cv2.warpAffine(values, matrix, (side, side), flags=kernel | cv2.WARP_INVERSE_MAP, borderValue=outside)

    def cut(self, rng: np.random.Generator, side: int, grid_m: float) -> Crop:
        """Return a crop at a random place, turned, mirrored and somewhat scaled."""
        cell = int(np.searchsorted(self.cumulative, rng.random() * self.cumulative[-1]))
        centre = (np.array(divmod(cell, self.columns)[::-1]) + rng.random(2)) * self.cell_m
        pixel_m = grid_m * np.exp(rng.normal(0, 0.15) if rng.random() < 0.88 else rng.uniform(-0.7, 0.6))
        angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.75 else rng.integers(4) * np.pi / 2
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        axes = turn * [rng.choice([-1, 1]), np.exp(rng.normal(0, 0.06))] * pixel_m * side
        if pixel_m * self.pixels.shape[1] / self.scene.extent_m[0] > ALIASING_SCALE:
            doubled = self._warp(self.pixels, centre, axes, 2 * side, cv2.INTER_LINEAR)
            pixels = cv2.resize(doubled, (side, side), interpolation=cv2.INTER_AREA)
        else:
            pixels = self._warp(self.pixels, centre, axes, side, cv2.INTER_LINEAR)
        crop = Crop(pixels, self._warp(self.numbers, centre, axes, side, cv2.INTER_NEAREST), None)
        if self.cover is not None:
            crop.cover = self._warp(self.cover, centre, axes, side // SITE, cv2.INTER_LINEAR)
        return crop

    def example(self, crop: Crop) -> Example:
        """Return a crop's pixels with its targets and weights."""
        cv2.copyTo(np.full_like(crop.pixels, GREY), (crop.numbers == NO_DATA).view(np.uint8), crop.pixels)
        known = crop.numbers < DOUBTFUL
        wanted, weights = targets(crop.numbers * known, known)
        if not self.scene.party_walls:
            inside = wanted[..., 0] == 1
            for outline in (1, 2):
                weights[..., outline][inside & (wanted[..., outline] == 0)] *= MERGED_WEIGHT
        # The ring of sites around a small building counts as much as it does, or it would be drawn too large.
        weights[..., 0] *= cv2.dilate(self.weights[crop.numbers[::SITE, ::SITE]], None)
        if crop.cover is not None:
            doubt = 1 - max(self.scene.trust, LEAST_TRUST)
            wanted[..., 0] += doubt * (crop.cover / np.float32(255) - wanted[..., 0])
        return crop.pixels, wanted, weights


def augment(crop: Crop, trust: float, rng: np.random.Generator) -> None:
    if trust == 1 and rng.random() < 0.1:
        augmentations.make_blank(crop.pixels, crop.numbers, rng)
    if rng.random() < 0.3:  # some pictures stay as they are, since most real ones are ordinary
        return
    if trust >= 0.8 and rng.random() < 0.15:
        augmentations.repaint_roofs(crop.pixels, crop.numbers, rng)
    if trust >= 0.5 and rng.random() < 0.08:
        augmentations.add_glare(crop.pixels, crop.numbers, rng)
    if crop.cover is None and trust >= 0.5 and rng.random() < 0.5:
        augmentations.open_courtyards(crop.pixels, crop.numbers, rng)
    if trust >= 0.5 and rng.random() < 0.1:
        augmentations.remove_buildings(crop.pixels, crop.numbers, crop.cover, rng)
    if rng.random() < 0.1:
        augmentations.cast_shadows(crop.pixels, crop.numbers, rng)
    for change, share in (
        (augmentations.false_colour, 0.07),
        (augmentations.wither, 0.17),
        (augmentations.recolour, 0.9),
        (augmentations.refocus, 0.55),
        (augmentations.add_grain, 0.35),
        (augmentations.compress, 0.35),
    ):
        if rng.random() < share:
            crop.pixels = change(crop.pixels, rng)


class Crops:
    """Examples from all scenes. `taught` takes the labels that the teacher has corrected, and its probabilities."""

    def __init__(self, grid: GridRule, taught: bool, strictness: float = 1.5) -> None:
        """Unless it is taught, a scene's share is scaled by its trust to the power of `strictness`."""
        self.grid = grid
        scenes = [scene for scene in SCENES if scene.trust or (taught and scene.is_taught)]
        with ThreadPoolExecutor() as pool:
            self.scenes = list(pool.map(lambda scene: SceneCrops(scene, taught), scenes))
        # Until they are corrected, loose labels would teach their offsets and their gaps.
        trusts = [1 if each.cover is not None else min(each.scene.trust, MOST_TRUST) for each in self.scenes]
        shares = np.array([scene.share for scene in scenes]) * np.power(trusts, strictness)
        self.shares = shares / shares.sum()

    def example(self, rng: np.random.Generator, side: int) -> Example:
        source = self.scenes[rng.choice(len(self.scenes), p=self.shares)]
        grid_m = self.grid.metres(source.scene.native_m)
        if rng.random() < 0.25:  # users may choose any grid, and the default network also runs on the head's
            grid_m = rng.uniform(ENCODER_GRID.finest, ENCODER_GRID.coarsest)
        crop = source.cut(rng, side, grid_m)
        augment(crop, source.scene.trust, rng)
        return source.example(crop)

    def batches(self, seed: int, count: int, side: int) -> Iterator[list[np.ndarray]]:
        """Yield stacked examples without end."""
        rng = np.random.default_rng(seed)
        while True:
            examples = [self.example(rng, side) for _ in range(count)]
            yield [np.stack(part) for part in zip(*examples, strict=True)]
