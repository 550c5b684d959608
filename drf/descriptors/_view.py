"""A picture with its sites, and the sums over them that descriptor families share."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_matrix

from ..arrays import dilate, reduce_cells
from ..encoder.encoder import Encoder
from ..imagery.ortho import Picture
from ..sites.supports import SCALES, Cut

Shared = TypeVar("Shared")
#: The number of bins in a band's brightness histogram. Set by judgement.
LEVELS = 16
#: The share of red, green and blue in grey (ITU-R BT.601). Near-infrared has none.
_LUMA_WEIGHTS = (0.299, 0.587, 0.114, 0)
#: Grey is computed for this many rows at a time, so that the temporary arrays stay in the cache.
_STRIP_ROWS = 32
#: Atoms of at least this many pixels across are subsampled, which leaves them 2 × 2 samples or more.
_MIN_SUBSAMPLED_SIDE = 4


class View:
    """A picture with its sites, from which descriptor families take statistics that leave no-data out.

    Each statistic is a list with one array per scale: the site itself, and then ever wider neighbourhoods of it.
    `learned` has, by family, what that family learned in training, such as the vocabulary of `words`.
    """

    def __init__(
        self, picture: Picture, cut: Cut, learned: Mapping[str, np.ndarray], encoder: Encoder | None = None
    ) -> None:
        self.picture = picture
        self.cut = cut
        self.learned = learned
        self.encoder = encoder
        planes = np.moveaxis(picture.pixels, 2, 0)
        self.bands = dict(zip(("red", "green", "blue", "nir"), planes, strict=False))
        self._shared: dict[object, Any] = {}

    def shared(self, compute: Callable[["View"], Shared]) -> Shared:
        """Return `compute(self)`, which is computed only once however many families ask for it."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        return self._shared[compute]

    @cached_property
    def step(self) -> int:
        """The distance in pixels between the samples of `subsampled`."""
        side = self.cut.atom_side
        return 2 if side >= _MIN_SUBSAMPLED_SIDE and side % 2 == 0 else 1

    @cached_property
    def subsampled(self) -> "View":
        """The same sites with one pixel in `step` each way, which is enough for the colours of large sites."""
        samples = np.s_[:: self.step, :: self.step]
        # Each band is made contiguous, since the families read one band at a time.
        planes = np.ascontiguousarray(np.moveaxis(self.picture.pixels[samples], 2, 0))
        picture = Picture(np.moveaxis(planes, 0, 2), self.picture.valid[samples])
        cut = replace(self.cut, atom_of_pixels=self.cut.atom_of_pixels[samples])
        return View(picture, cut, self.learned)

    @cached_property
    def grey(self) -> np.ndarray:
        """The brightness of each pixel, from 0 to 255."""
        weights = np.array(_LUMA_WEIGHTS[: len(self.bands)], np.float32)
        pixels = self.picture.pixels
        strips = (pixels[top : top + _STRIP_ROWS] for top in range(0, len(pixels), _STRIP_ROWS))
        return np.vstack([strip.astype(np.float32) @ weights for strip in strips])

    @cached_property
    def _excluded(self) -> np.ndarray | None:
        """A mask of no-data and of the pixels next to it, whose gradients would see it. None if all is valid."""
        return None if self.picture.valid.all() else dilate(~self.picture.valid, 1)

    @cached_property
    def _atoms(self) -> np.ndarray:
        """Each pixel's atom, flattened. Excluded pixels go to one extra atom, whose sums are dropped."""
        atoms = self.cut.atom_of_pixels.astype(np.intp)
        if self._excluded is not None:
            atoms[self._excluded] = self.cut.atom_count
        return atoms.ravel()

    def _pool(self, per_atom: np.ndarray) -> list[np.ndarray]:
        """Return sums per site, shaped (sites, k), from k sums per atom."""
        per_atom = per_atom.astype(np.float32).reshape(self.cut.atom_count, -1)
        return [self.cut.pool(per_atom, scale) for scale in range(SCALES)]

    def _sums(self, values: np.ndarray) -> list[np.ndarray]:
        """Return the sums of a value per pixel: (sites, 1)."""
        if self.cut.lattice is None:
            per_atom = np.bincount(self._atoms, values.ravel(), self.cut.atom_count + 1)
            return self._pool(per_atom[:-1])
        if self._excluded is not None:
            values = values * ~self._excluded
        atom_side = len(values) // self.cut.lattice[0]
        return self._pool(reduce_cells(np.add, values, atom_side))

    @cached_property
    def counts(self) -> list[np.ndarray]:
        """The number of pixels that are not excluded: (sites, 1)."""
        return self._sums(np.ones(self.picture.valid.shape, np.float32))

    def histograms(self, bin_of_pixels: np.ndarray, bins: int, weights: np.ndarray | None = None) -> list[np.ndarray]:
        """Return the pixels, or their `weights`, in each bin, divided by the number of pixels: (sites, bins)."""
        index = self._atoms * bins
        index += bin_of_pixels.ravel()
        if weights is not None:
            weights = weights.ravel()
        length = (self.cut.atom_count + 1) * bins
        sums = self._pool(np.bincount(index, weights, length)[:-bins])
        return [total / np.maximum(count, 1) for total, count in zip(sums, self.counts, strict=True)]

    def means(self, values: np.ndarray) -> list[np.ndarray]:
        """Return each site's mean of a value per pixel."""
        sums = self._sums(values)
        return [(total / np.maximum(count, 1))[:, 0] for total, count in zip(sums, self.counts, strict=True)]

    def cell_means(self, values: np.ndarray, side: int) -> np.ndarray:
        """Return each site's mean, at the finest scale, of values shaped (rows, columns, k) for cells of `side`."""
        rows, columns = (np.arange(length) // side for length in self.picture.valid.shape)
        cell_of_pixels = (rows[:, None] * values.shape[1] + columns).ravel()
        per_cell = values.reshape(-1, values.shape[2])
        ones = np.ones(len(cell_of_pixels), np.float32)
        shared_pixels = csr_matrix((ones, (self._atoms, cell_of_pixels)), (self.cut.atom_count + 1, len(per_cell)))
        return self.cut.pool(shared_pixels[:-1] @ per_cell, 0) / np.maximum(self.counts[0], 1)

    def moments(self, values: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each site's mean and standard deviation of a value per pixel."""
        values = values.astype(np.float32)
        moments = []
        for mean, mean_square in zip(self.means(values), self.means(values * values), strict=True):
            variance = np.maximum(mean_square - mean * mean, 0)
            moments.append((mean, np.sqrt(variance)))
        return moments


def level_shares(view: View) -> dict[str, list[np.ndarray]]:
    """Return, per band and scale, the share of pixels at each of `LEVELS` brightnesses: (LEVELS, sites)."""
    shares = {}
    for name, band in view.subsampled.bands.items():
        histograms = view.subsampled.histograms(band // (256 // LEVELS), LEVELS)
        shares[name] = [np.ascontiguousarray(histogram.T) for histogram in histograms]
    return shares
