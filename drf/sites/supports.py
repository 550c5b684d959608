"""Spatial supports: ways to cut a picture into sites, and to sum values over them at three scales."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix, identity

from ..arrays import enlarge
from ..errors import DrfError
from ..options import SUPPORTS
from ..runtime.requirements import require
from .graph import Sites, lattice, regions

#: The number of neighbourhoods, of growing size, that each site is described at, as in Kumar and Hebert's papers.
SCALES = 3
#: In pixels. That of patches is the papers', and the others were set by judgement.
_DEFAULT_SIZES = {"patches": 16, "pixels": 4, "slic": 8, "felzenszwalb": 8}

# Settings for scikit-image's segmentations, set by judgement.
#: How much SLIC favours square superpixels over evenly coloured ones.
_SLIC_COMPACTNESS = 15
#: SLIC's rounds of k-means: half of its default.
_SLIC_ITERATIONS = 5
#: Felzenszwalb's `scale`, per pixel of the site size. The higher, the larger the segments.
_FELZENSZWALB_SCALE = 5
#: The Gaussian blur before that segmentation, in pixels.
_FELZENSZWALB_SIGMA = 0.5
#: The smallest segment is a typical site's area divided by this.
_FELZENSZWALB_MIN_AREA_DIVISOR = 3


@dataclass(frozen=True)
class Cut:
    """A picture cut into sites, with the means to sum pixel values over them.

    Neighbourhoods overlap, so values are first summed per atom: a small cell, or a superpixel. Each pixel lies in one
    atom, and each neighbourhood is made of whole atoms.
    """

    sites: Sites
    #: The number of each pixel's atom: (rows, columns).
    atom_of_pixels: np.ndarray
    #: How many atoms there are.
    atom_count: int
    #: About how many pixels an atom measures across.
    atom_side: int
    #: Takes sums shaped (atoms, k) and a scale from 0, and returns sums shaped (sites, k).
    pool: Callable[[np.ndarray, int], np.ndarray]
    #: The rows and columns of atoms, if they are equal squares, which can be summed much faster.
    lattice: tuple[int, int] | None = None


@dataclass(frozen=True)
class Support:
    """A way to cut pictures into sites. `pixels` is `patches` with a stride of 1."""

    name: str
    #: In pixels: the side of the smallest patch, or of a typical superpixel.
    size: int
    #: In pixels: from one patch to the next.
    stride: int

    def __post_init__(self) -> None:
        if self.name not in SUPPORTS:
            raise DrfError(f"There is no support '{self.name}'. Choose {', '.join(SUPPORTS)}.")
        integers = isinstance(self.size, int) and isinstance(self.stride, int)
        if not (integers and 2 <= self.size <= 64 and 1 <= self.stride <= 64):
            raise DrfError("A site's size must be 2 to 64 pixels, and its stride 1 to 64.")

    @classmethod
    def from_name(cls, name: str = SUPPORTS[0], size: int | None = None, stride: int | None = None) -> "Support":
        """Return a support with defaults filled in. Only `patches` takes a stride, which is by default its size."""
        if size is None:
            size = _DEFAULT_SIZES.get(name, 0)
        if name != "patches":
            stride = 1
        elif stride is None:
            stride = size
        return cls(name, size, stride)

    @property
    def superpixels(self) -> bool:
        return self.name in ("slic", "felzenszwalb")

    @property
    def spacing(self) -> int:
        """About how many pixels apart the sites are."""
        return self.size if self.superpixels else self.stride

    def cut(self, pixels: np.ndarray) -> Cut:
        """Cut a picture, shaped (rows, columns, bands), into sites."""
        if not self.superpixels:
            return _cut_patches(pixels, self.size, self.stride)
        segment = _slic if self.name == "slic" else _felzenszwalb
        return _cut_superpixels(segment(pixels[..., :3], self.size), self.size)


def _slic(colours: np.ndarray, size: int) -> np.ndarray:
    """Return the number of each pixel's SLIC superpixel."""
    segmentation = require("skimage.segmentation")
    # SLIC rescales colours to their range. One pixel of pure green makes that range 0 to 255 in every block.
    full_range = colours.copy()
    full_range[0, 0] = (0, 255, 0)
    count = max(1, colours[..., 0].size // size**2)
    return segmentation.slic(
        full_range, count, compactness=_SLIC_COMPACTNESS, max_num_iter=_SLIC_ITERATIONS, start_label=0
    )


def _felzenszwalb(colours: np.ndarray, size: int) -> np.ndarray:
    """Return the number of each pixel's Felzenszwalb segment, with large segments cut into squares.

    Otherwise a whole meadow would be one site, whose descriptors would depend on how much of it a block holds.
    """
    segments = require("skimage.segmentation").felzenszwalb(
        colours,
        scale=_FELZENSZWALB_SCALE * size,
        sigma=_FELZENSZWALB_SIGMA,
        min_size=size**2 // _FELZENSZWALB_MIN_AREA_DIVISOR,
    )
    square_side = 2 * size
    is_large = np.bincount(segments.ravel()) > 2 * square_side**2
    square_rows, square_columns = np.indices(segments.shape) // square_side
    # Numbered from 1 in large segments, and 0 elsewhere.
    squares = (1 + square_rows * segments.shape[1] + square_columns) * is_large[segments]
    _, numbers = np.unique(squares * segments.size + segments, return_inverse=True)
    return numbers.reshape(segments.shape)


def _cut_patches(pixels: np.ndarray, size: int, stride: int) -> Cut:
    """Return a lattice of sites, `stride` pixels apart. Their scales are patches of 1, 2 and 4 times `size`."""
    common_divisor = math.gcd(size, stride)
    # Atoms of half that side keep every patch centred on its site.
    atom_side = common_divisor if common_divisor % 2 else common_divisor // 2
    atom_rows = pixels.shape[0] // atom_side
    atom_columns = pixels.shape[1] // atom_side
    site_rows = pixels.shape[0] // stride
    site_columns = pixels.shape[1] // stride
    sites = lattice((site_rows, site_columns), stride)

    def coverage(site_count: int, atom_count: int, scale: int) -> csr_matrix:
        """Return a matrix shaped (sites, atoms), with 1 where a site's patch covers an atom, along one axis."""
        patch_side = size * 2**scale
        first_pixels = np.arange(site_count)[:, None] * stride + (stride - patch_side) // 2
        covered = first_pixels // atom_side + np.arange(patch_side // atom_side)
        inside = (covered >= 0) & (covered < atom_count)
        ones = np.ones(inside.sum(), np.float32)
        return csr_matrix((ones, (inside.nonzero()[0], covered[inside])), (site_count, atom_count))

    down = [coverage(site_rows, atom_rows, scale) for scale in range(SCALES)]
    across = [coverage(site_columns, atom_columns, scale) for scale in range(SCALES)]

    def pool(values: np.ndarray, scale: int) -> np.ndarray:
        """Sum down the rows, and then across the columns."""
        sums = down[scale] @ values.reshape(atom_rows, -1)
        sums = sums.reshape(site_rows, atom_columns, -1).swapaxes(0, 1)
        sums = across[scale] @ sums.reshape(atom_columns, -1)
        sums = sums.reshape(site_columns, site_rows, -1).swapaxes(0, 1)
        return sums.reshape(sites.count, -1)

    atom_count = atom_rows * atom_columns
    atom_numbers = np.arange(atom_count, dtype=np.int32).reshape(atom_rows, atom_columns)
    return Cut(sites, enlarge(atom_numbers, atom_side), atom_count, atom_side, pool, (atom_rows, atom_columns))


def _cut_superpixels(segments: np.ndarray, size: int) -> Cut:
    """Return a site per superpixel. Its scales are itself, itself with its neighbours, and those with theirs."""
    # The segments' numbers may have gaps, which this closes.
    is_used = np.bincount(segments.ravel()) > 0
    site_of_segments = np.cumsum(is_used, dtype=np.int32) - 1
    site_of_pixels = site_of_segments[segments]
    sites = regions(site_of_pixels)

    itself = identity(sites.count, np.float32, "csr")
    ones = np.ones(sites.edges.shape[1], np.float32)
    adjacency = csr_matrix((ones, tuple(sites.edges)), itself.shape)
    within_one_edge = itself + adjacency + adjacency.T
    within_two_edges = (within_one_edge @ within_one_edge).sign()
    neighbourhoods = (itself, within_one_edge, within_two_edges)

    def pool(values: np.ndarray, scale: int) -> np.ndarray:
        return neighbourhoods[scale] @ values

    return Cut(sites, site_of_pixels, sites.count, size // 2, pool)
