"""Convolutions on NumPy's matrix product, channels last, in strips that stay in the processor's cache.

3 × 3 kernels use Winograd's F(4 × 4, 3 × 3) (Lavin and Gray, "Fast Algorithms for Convolutional Neural
Networks", 2016), which needs a quarter of the multiplications.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

_STRIP_VALUES = 72_000

# The transforms for the interpolation points 0, 1, -1, 2, -2 and infinity.
_OF_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_OF_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OF_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
_OF_KERNEL_2D = np.einsum("ia,jb->jiab", _OF_KERNEL, _OF_KERNEL).reshape(36, 9)


def _as_runs(values: np.ndarray) -> np.ndarray:
    """The last axis as one opaque item, which NumPy copies several times faster than a short loop."""
    return values.view(f"V{values.shape[-1] * values.itemsize}")[..., 0]


def _cells(x: np.ndarray, by: int) -> np.ndarray:
    return _as_runs(x.reshape(x.shape[0] // by, by, x.shape[1] // by, -1)).swapaxes(1, 2)


def fold(x: np.ndarray, by: int) -> np.ndarray:
    """(rows, columns, channels) as (rows / by, columns / by, by² · channels)."""
    return x if by == 1 else _cells(np.ascontiguousarray(x), by).copy().view(x.dtype)


def unfold(x: np.ndarray, by: int, out: np.ndarray | None = None) -> np.ndarray:
    """The inverse of `fold`."""
    if out is None:
        out = np.empty((x.shape[0] * by, x.shape[1] * by, x.shape[2] // by**2), x.dtype)
    _cells(out, by)[:] = _as_runs(x.reshape(*x.shape[:2], by, -1))
    return out


def as_numbers(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Bytes centred and scaled as the network was trained; anything else as it is."""
    if x.dtype != np.uint8:
        return x
    numbers = x.astype(dtype)
    numbers -= 128
    numbers *= 1 / 64
    return numbers


def pointwise(
    x: np.ndarray, kernel: np.ndarray, bias: np.ndarray, folded: int, unfolded: int, out: np.ndarray
) -> Iterator[slice]:
    """Fill `out` by a 1 × 1 kernel between a fold and an unfold, yielding the rows of each strip when done."""
    rows, columns = x.shape[0] // folded, x.shape[1] // folded
    height = max(1, 2 * _STRIP_VALUES // (columns * max(kernel.shape[2:])))
    biases = np.tile(bias, columns)
    for top in range(0, rows, height):
        strip = as_numbers(fold(x[top * folded : (top + height) * folded], folded), kernel.dtype)
        done = slice(top * unfolded, (top + height) * unfolded)
        direct = out[done].reshape(-1, len(bias)) if unfolded == 1 else None
        product = np.matmul(strip.reshape(-1, strip.shape[2]), kernel[0, 0], out=direct).reshape(len(strip), -1)
        product += biases
        if unfolded > 1:
            unfold(product.reshape(len(strip), columns, -1), unfolded, out[done])
        yield done


def winograd(x: np.ndarray, kernel: np.ndarray, bias: np.ndarray, out: np.ndarray) -> Iterator[slice]:
    """Fill `out` by a 3 × 3 kernel, with zeros beyond the edge, yielding the rows of each strip when done."""
    rows, columns, before = x.shape
    after, dtype = len(bias), kernel.dtype
    of_input, of_output = _OF_INPUT.astype(dtype), _OF_OUTPUT.astype(dtype)
    spectrum = (_OF_KERNEL_2D.astype(dtype) @ kernel.reshape(9, -1)).reshape(36, before, after)
    across = -(-columns // 4)
    # Wide layers take enough tiles at once to pay for reading their kernels.
    down = min(max(1, _STRIP_VALUES // (16 * across * before), before // across), -(-rows // 4))
    padded = np.zeros((4 * down + 2, 4 * across + 2, before), dtype)
    row_stride, cell_stride, item = padded.strides
    tile_rows = as_strided(padded, (down, 6, padded[0].size), (4 * row_stride, row_stride, item))
    half = np.empty(tile_rows.shape, dtype)
    strides = (cell_stride, row_stride, 6 * row_stride, 4 * cell_stride, item)
    tiles = _as_runs(as_strided(half, (6, 6, down, across, before), strides))
    # Two buffers take turns as the input and output of each step, which keeps the strip within the cache.
    ping, pong = np.empty((2, 36 * down * across * max(before, after)), dtype)
    size_in, size_out = down * across * before, down * across * after
    gathered, transformed = ping[: 36 * size_in].reshape(6, -1), pong[: 36 * size_in].reshape(6, -1)
    gathered_tiles = _as_runs(gathered.reshape(6, 6, down, across, before))
    product = ping[: 36 * size_out].reshape(36, -1, after)
    narrowed, result = pong[: 24 * size_out].reshape(4, -1), ping[: 16 * size_out].reshape(4, 4, -1)
    result_cells = _as_runs(result.reshape(4, 4, down, across, after)).transpose(2, 1, 3, 0)
    for top in range(0, rows, 4 * down):
        source = x[max(0, top - 1) : top + 4 * down + 1]
        first = int(top == 0)
        padded[first : first + len(source), 1 : columns + 1] = source
        padded[first + len(source) :] = 0
        np.matmul(of_input, tile_rows, out=half)
        gathered_tiles[:] = tiles
        np.matmul(of_input, gathered, out=transformed)
        np.matmul(transformed.reshape(36, -1, before), spectrum, out=product)
        product[7] += bias  # the one term that reaches every output of a tile with weight 1
        np.matmul(of_output, product.reshape(6, -1), out=narrowed)
        np.matmul(of_output, narrowed.reshape(4, 6, -1), out=result)
        done = slice(top, top + 4 * down)
        if out[done].shape[:2] == (4 * down, 4 * across):
            _as_runs(out[done]).reshape(result_cells.shape)[:] = result_cells
        else:
            _as_runs(out[done])[:] = result_cells.reshape(4 * down, -1)[: rows - top, :columns]
        yield done


def kernel_gradient(x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The gradient of a 3 × 3 kernel, from its input and the gradient of its output."""
    # With both padded to one width and flattened, each of the nine taps is a product of two plain slices.
    width = x.shape[1] + 2
    inputs = np.pad(x, ((1, 2), (1, 1), (0, 0))).reshape(-1, x.shape[2])
    outputs = np.pad(gradient, ((0, 0), (0, 2), (0, 0))).reshape(-1, gradient.shape[2])
    return np.array(
        [[inputs[row * width + column :][: len(outputs)].T @ outputs for column in range(3)] for row in range(3)]
    )
