"""A picture with its sites, and the sums over them that descriptor families share."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ..arrays import dilate
from ..imagery.ortho import Picture
from ..sites.supports import SCALES, Cut

Shared = TypeVar("Shared")
LEVELS = 16


class View:
    """Methods that sum return one array per scale, and leave no-data out."""

    def __init__(self, picture: Picture, cut: Cut, learned: Mapping[str, np.ndarray]) -> None:
        self.picture, self.cut, self.learned = picture, cut, learned
        self.bands = dict(zip(("red", "green", "blue", "nir"), np.moveaxis(picture.pixels, 2, 0), strict=False))
        self._shared: dict[object, Any] = {}

    def shared(self, compute: Callable[["View"], Shared]) -> Shared:
        """`compute(self)`, worked out once however many families ask."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        return self._shared[compute]

    @cached_property
    def step(self) -> int:
        return 2 if self.cut.atom_side >= 4 else 1

    @cached_property
    def thinned(self) -> "View":
        """One pixel in `step` each way, which is plenty for the colours of large sites."""
        taken = np.s_[:: self.step, :: self.step]
        planes = np.ascontiguousarray(np.moveaxis(self.picture.pixels[taken], 2, 0))
        picture = Picture(np.moveaxis(planes, 0, 2), self.picture.valid[taken])
        return View(picture, replace(self.cut, atom_of_pixels=self.cut.atom_of_pixels[taken]), self.learned)

    @cached_property
    def grey(self) -> np.ndarray:
        red, green, blue = (self.bands[name].astype(np.float32) for name in ("red", "green", "blue"))
        return 0.299 * red + 0.587 * green + 0.114 * blue

    @cached_property
    def _atoms(self) -> np.ndarray:
        """No-data, and the pixels whose filters reach it, go to a spare atom."""
        atoms = self.cut.atom_of_pixels.astype(np.intp)
        if not self.picture.valid.all():
            atoms[dilate(~self.picture.valid, 1)] = self.cut.atoms
        return atoms.ravel()

    def _pooled(self, index: np.ndarray, weights: np.ndarray | None, bins: int) -> list[np.ndarray]:
        sums = np.bincount(index, None if weights is None else weights.ravel(), (self.cut.atoms + 1) * bins)
        per_atom = sums[:-bins].astype(np.float32).reshape(-1, bins)
        return [self.cut.pool(per_atom, scale) for scale in range(SCALES)]

    @cached_property
    def counts(self) -> list[np.ndarray]:
        return self._pooled(self._atoms, None, 1)

    def histograms(self, bin_of_pixels: np.ndarray, bins: int, weights: np.ndarray | None = None) -> list[np.ndarray]:
        """The weight in each bin, per pixel of the site: (sites, bins)."""
        index = self._atoms * bins
        index += bin_of_pixels.ravel()
        sums = self._pooled(index, weights, bins)
        return [each / np.maximum(count, 1) for each, count in zip(sums, self.counts, strict=True)]

    def moments(self, values: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """The mean and the standard deviation."""
        values = values.astype(float)
        sums, squares = (self._pooled(self._atoms, each, 1) for each in (values, values * values))
        means = [
            (np.hstack(pair) / np.maximum(count, 1)).T for *pair, count in zip(sums, squares, self.counts, strict=True)
        ]
        return [(mean, np.sqrt(np.maximum(square - mean * mean, 0))) for mean, square in means]


def level_shares(view: View) -> dict[str, list[np.ndarray]]:
    """Per band and scale, the share of pixels at each of `LEVELS` brightnesses: (LEVELS, sites)."""
    thinned = view.thinned
    return {
        name: [np.ascontiguousarray(each.T) for each in thinned.histograms(band // (256 // LEVELS), LEVELS)]
        for name, band in thinned.bands.items()
    }
