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

SCALES = 3
_USUAL_SIZES = {"patches": 16, "pixels": 4, "slic": 8, "felzenszwalb": 8}


@dataclass(frozen=True)
class Cut:
    """A picture's sites. Values are summed once per atom, and the atoms then per site and scale."""

    sites: Sites
    atom_of_pixels: np.ndarray
    atoms: int
    #: About how many pixels an atom measures across.
    atom_side: int
    #: From (atoms, k) and a scale to (sites, k).
    pool: Callable[[np.ndarray, int], np.ndarray]
    #: The rows and columns of atoms, if they are equal squares, which can be summed much faster.
    lattice: tuple[int, int] | None = None


@dataclass(frozen=True)
class Support:
    name: str
    #: In pixels: the side of the smallest patch, or of a typical superpixel.
    size: int
    #: In pixels: from one patch to the next.
    stride: int

    def __post_init__(self) -> None:
        if self.name not in SUPPORTS:
            raise DrfError(f"There is no support '{self.name}'. Choose {', '.join(SUPPORTS)}.")
        whole = isinstance(self.size, int) and isinstance(self.stride, int)
        if not (whole and 2 <= self.size <= 64 and 1 <= self.stride <= 64):
            raise DrfError("A site's size must be 2 to 64 pixels, and its stride 1 to 64.")

    @classmethod
    def from_name(cls, name: str = SUPPORTS[0], size: int | None = None, stride: int | None = None) -> "Support":
        size = _USUAL_SIZES.get(name, 0) if size is None else size
        return cls(name, size, (size if stride is None else stride) if name == "patches" else 1)

    @property
    def superpixels(self) -> bool:
        return self.name in ("slic", "felzenszwalb")

    @property
    def spacing(self) -> int:
        """About how many pixels apart the sites are."""
        return self.size if self.superpixels else self.stride

    def cut(self, pixels: np.ndarray) -> Cut:
        return _superpixels(self._segment(pixels[..., :3]), self.size) if self.superpixels else self._patches(pixels)

    def _segment(self, colours: np.ndarray) -> np.ndarray:
        segmentation = require("skimage.segmentation")
        if self.name == "slic":
            # SLIC rescales colours to their range, which one pixel of pure green makes the same in every block.
            pinned = colours.copy()
            pinned[0, 0] = 0, 255, 0
            count = max(1, colours[..., 0].size // self.size**2)
            return segmentation.slic(pinned, count, compactness=15, max_num_iter=5, start_label=0)
        segments = segmentation.felzenszwalb(colours, scale=5 * self.size, sigma=0.5, min_size=self.size**2 // 3)
        # A whole meadow would be one site, and described by how much of it a block holds, so it is cut into squares.
        side = 2 * self.size
        rows, columns = np.indices(segments.shape) // side
        squares = (1 + rows * segments.shape[1] + columns) * (np.bincount(segments.ravel()) > 2 * side**2)[segments]
        return np.unique(squares * segments.size + segments, return_inverse=True)[1].reshape(segments.shape)

    def _patches(self, pixels: np.ndarray) -> Cut:
        common = math.gcd(self.size, self.stride)
        # Half the common step keeps every patch centred on its site.
        side = common if common % 2 else common // 2
        rows, columns = (length // side for length in pixels.shape[:2])
        sites = lattice((pixels.shape[0] // self.stride, pixels.shape[1] // self.stride), self.stride)

        def spans(count: int, atoms: int, scale: int) -> csr_matrix:
            width = self.size * 2**scale
            covered = (np.arange(count)[:, None] * self.stride + (self.stride - width) // 2) // side + np.arange(
                width // side
            )
            inside = (covered >= 0) & (covered < atoms)
            return csr_matrix(
                (np.ones(inside.sum(), np.float32), (inside.nonzero()[0], covered[inside])), (count, atoms)
            )

        matrices = [(spans(sites.shape[0], rows, k), spans(sites.shape[1], columns, k)) for k in range(SCALES)]

        def pool(values: np.ndarray, scale: int) -> np.ndarray:
            down, across = matrices[scale]
            strips = (down @ values.reshape(rows, -1)).reshape(sites.shape[0], columns, -1).swapaxes(0, 1)
            pooled = (across @ strips.reshape(columns, -1)).reshape(*sites.shape[::-1], -1)
            return pooled.swapaxes(0, 1).reshape(sites.count, -1)

        index = enlarge(np.arange(rows * columns, dtype=np.int32).reshape(rows, columns), side)
        return Cut(sites, index, rows * columns, side, pool, (rows, columns))


def _superpixels(segments: np.ndarray, size: int) -> Cut:
    """The larger scales are a superpixel with its neighbours, and with theirs."""
    index = (np.cumsum(np.bincount(segments.ravel()) > 0, dtype=np.int32) - 1)[segments]
    sites = regions(index)
    alone = identity(sites.count, np.float32, "csr")
    linked = csr_matrix((np.ones(sites.edges.shape[1], np.float32), tuple(sites.edges)), alone.shape)
    near = alone + linked + linked.T
    reaches = (alone, near, (near @ near).sign())
    return Cut(sites, index, sites.count, size // 2, lambda values, scale: reaches[scale] @ values)
