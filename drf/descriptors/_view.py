"""A picture with its sites, and the sums over them that descriptor families share."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ..arrays import dilate, reduce_cells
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
        return 2 if self.cut.atom_side >= 4 and self.cut.atom_side % 2 == 0 else 1

    @cached_property
    def thinned(self) -> "View":
        """One pixel in `step` each way, which is plenty for the colours of large sites."""
        taken = np.s_[:: self.step, :: self.step]
        planes = np.ascontiguousarray(np.moveaxis(self.picture.pixels[taken], 2, 0))
        picture = Picture(np.moveaxis(planes, 0, 2), self.picture.valid[taken])
        return View(picture, replace(self.cut, atom_of_pixels=self.cut.atom_of_pixels[taken]), self.learned)

    @cached_property
    def grey(self) -> np.ndarray:
        weights = np.array([0.299, 0.587, 0.114, 0][: len(self.bands)], np.float32)
        return np.vstack(
            [
                self.picture.pixels[top : top + 32].astype(np.float32) @ weights
                for top in range(0, len(self.picture.pixels), 32)
            ]
        )

    @cached_property
    def _spoiled(self) -> np.ndarray | None:
        """No-data, and the pixels whose filters reach it."""
        return None if self.picture.valid.all() else dilate(~self.picture.valid, 1)

    @cached_property
    def _atoms(self) -> np.ndarray:
        """Spoiled pixels go to a spare atom."""
        atoms = self.cut.atom_of_pixels.astype(np.intp)
        if self._spoiled is not None:
            atoms[self._spoiled] = self.cut.atoms
        return atoms.ravel()

    def _pooled(self, per_atom: np.ndarray) -> list[np.ndarray]:
        per_atom = per_atom.astype(np.float32).reshape(self.cut.atoms, -1)
        return [self.cut.pool(per_atom, scale) for scale in range(SCALES)]

    def _sums(self, values: np.ndarray) -> list[np.ndarray]:
        if self.cut.lattice is None:
            return self._pooled(np.bincount(self._atoms, values.ravel(), self.cut.atoms + 1)[:-1])
        values = values if self._spoiled is None else values * ~self._spoiled
        return self._pooled(reduce_cells(np.add, values, len(values) // self.cut.lattice[0]))

    @cached_property
    def counts(self) -> list[np.ndarray]:
        return self._sums(np.ones(self.picture.valid.shape, np.float32))

    def histograms(self, bin_of_pixels: np.ndarray, bins: int, weights: np.ndarray | None = None) -> list[np.ndarray]:
        """The weight in each bin, per pixel of the site: (sites, bins)."""
        index = self._atoms * bins
        index += bin_of_pixels.ravel()
        sums = self._pooled(
            np.bincount(index, None if weights is None else weights.ravel(), (self.cut.atoms + 1) * bins)[:-bins]
        )
        return [each / np.maximum(count, 1) for each, count in zip(sums, self.counts, strict=True)]

    def means(self, values: np.ndarray) -> list[np.ndarray]:
        sums = self._sums(values)
        return [(each / np.maximum(count, 1))[:, 0] for each, count in zip(sums, self.counts, strict=True)]

    def moments(self, values: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """The mean and the standard deviation."""
        values = values.astype(np.float32)
        pairs = zip(self.means(values), self.means(values * values), strict=True)
        return [(mean, np.sqrt(np.maximum(square - mean * mean, 0))) for mean, square in pairs]


def level_shares(view: View) -> dict[str, list[np.ndarray]]:
    """Per band and scale, the share of pixels at each of `LEVELS` brightnesses: (LEVELS, sites)."""
    thinned = view.thinned
    return {
        name: [np.ascontiguousarray(each.T) for each in thinned.histograms(band // (256 // LEVELS), LEVELS)]
        for name, band in thinned.bands.items()
    }
