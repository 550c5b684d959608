"""Convolutions as matrix products, in batches of tiles that stay in the processor's cache.

Each fills the tiles of `out`, and yields those of a batch when they are done. 3 × 3 kernels use Winograd's
F(4 × 4, 3 × 3) (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2016), which needs a quarter
of the multiplications.
"""

from collections.abc import Iterator

import numpy as np

from ..runtime.blas import matmul
from .arena import scratch
from .tiles import TILE, Tiles

_BATCH_VALUES = 500_000

# The transforms for the interpolation points 0, 1, -1, 2, -2 and infinity.
_OF_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    np.float32,
)
_OF_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]], np.float32)
_OF_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OF_KERNEL_2D = np.kron(_OF_KERNEL, _OF_KERNEL)


def _batches(tiles: Tiles, size: int) -> list[slice]:
    count, size = len(tiles.places[0]), max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _gathered(x: Tiles, addresses: np.ndarray) -> np.ndarray:
    return x.take(addresses, scratch((*addresses.shape, x.values.shape[3]), x.values.dtype))


def folded(x: Tiles | np.ndarray, by: int, out: Tiles) -> Iterator[tuple[slice, np.ndarray]]:
    """Batches of `out`'s tiles, with the `by` × `by` cells of `x` under each cell: (4, 4, tiles, by² · channels).

    `x` may be the picture itself, as bytes shaped (rows, columns, bands).
    """
    if isinstance(x, Tiles):
        addresses = x.addresses(out.places, TILE * by, range(TILE * by)).reshape(TILE, by, TILE, by, -1)
        for batch in _batches(out, _BATCH_VALUES // (TILE * TILE * by * by * x.values.shape[3])):
            inputs = _gathered(x, addresses[..., batch].transpose(0, 2, 4, 1, 3))
            yield batch, inputs.reshape(*inputs.shape[:3], -1)
        return
    across = x.shape[1] // by
    runs = np.ascontiguousarray(x).reshape(-1, by * x.shape[2])
    corners = (out.places[0] * (TILE * by * across) + out.places[1] * TILE)[:, None] + np.arange(by) * across
    offsets = (np.arange(TILE)[:, None] * (by * across) + np.arange(TILE))[..., None]
    for batch in _batches(out, _BATCH_VALUES // (TILE * TILE * by * runs.shape[1])):
        stored = runs.take(offsets + corners[batch].ravel(), axis=0, mode="clip")
        inputs = scratch(stored.shape, out.values.dtype)
        inputs[:] = stored
        yield batch, inputs.reshape(TILE, TILE, -1, by * runs.shape[1])


def pointwise(x: Tiles | np.ndarray, kernel: np.ndarray, bias: np.ndarray, fold: int, out: Tiles) -> Iterator[slice]:
    """By a 1 × 1 kernel, after a fold."""
    biases, computed = np.empty(0), out.computed
    for batch, inputs in folded(x, fold, out):
        biases = biases if len(biases) else np.tile(bias, (inputs.shape[2], 1))
        result = matmul(inputs, kernel[0, 0], out=computed[:, :, batch])
        result += biases[: inputs.shape[2]]
        yield batch


def unfolding(x: Tiles, kernel: np.ndarray, bias: np.ndarray, out: Tiles) -> Iterator[slice]:
    """By a 1 × 1 kernel, whose outputs are spread over 2 × 2 cells."""
    width, addresses = out.values.shape[3], x.addresses(out.places, 2, range(2))
    size = max(1, _BATCH_VALUES // (TILE * TILE * width))
    kernels = np.ascontiguousarray(kernel.reshape(-1, 2, 1, 2, width).transpose(1, 2, 3, 0, 4))
    biases = bias.reshape(2, 1, 2, 1, width).repeat(size, 3)
    quarters = out.computed.reshape(2, 2, 2, 2, -1, width)
    for batch in _batches(out, size):
        result = matmul(_gathered(x, addresses[:, None, :, None, batch]), kernels, out=quarters[..., batch, :])
        result += biases[..., : result.shape[4], :]
        yield batch


def _down_columns(transform: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Transform the first axis, a column of the tiles at a time: OpenBLAS has a faster kernel for small products."""
    matmul(transform, values.swapaxes(0, 1), out=out.swapaxes(0, 1))


def _spectra(x: Tiles, out: Tiles) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
    """Batches of `out`'s tiles, with the transform of their input, a spare buffer, and the buffer that it lies in."""
    before, widest = x.values.shape[3], max(x.values.shape[3], out.values.shape[3])
    addresses = x.addresses(out.places, TILE, range(-1, TILE + 1))
    # Wide layers take enough tiles at once to pay for reading their kernels.
    size = max(_BATCH_VALUES // (36 * widest), widest)
    ping, pong = scratch((2, 36 * size * widest), x.values.dtype)
    for batch in _batches(out, size):
        used = 36 * (batch.stop - batch.start) * before
        x.take(addresses[:, :, batch], ping[:used].reshape(6, 6, -1, before))
        _down_columns(_OF_INPUT, ping[:used].reshape(6, 6, -1), pong[:used].reshape(6, 6, -1))
        matmul(_OF_INPUT, pong[:used].reshape(6, 6, -1), out=ping[:used].reshape(6, 6, -1))
        yield batch, ping[:used].reshape(36, -1, before), pong, ping


def winograd_kernel(weight: np.ndarray) -> np.ndarray:
    """A 3 × 3 kernel as the 6 × 6 that `winograd` multiplies by. Any other array stays as it is."""
    if weight.shape[:2] != (3, 3):
        return weight
    return matmul(_OF_KERNEL_2D.astype(weight.dtype), weight.reshape(9, -1)).reshape(6, 6, *weight.shape[2:])


def winograd(x: Tiles, kernel: np.ndarray, bias: np.ndarray, out: Tiles) -> Iterator[slice]:
    """By a 3 × 3 kernel, which may come from `winograd_kernel`, with zeros beyond the picture's edge."""
    after, computed = len(bias), out.computed
    spectrum = winograd_kernel(kernel).reshape(36, -1, after)
    for batch, inputs, spare, spent in _spectra(x, out):
        used = inputs.shape[1] * after
        product = matmul(inputs, spectrum, out=spare[: 36 * used].reshape(36, -1, after))
        product[7] += bias  # the one term that reaches every output of a tile with weight 1
        narrowed = spent[: 24 * used].reshape(TILE, 6, -1)
        _down_columns(_OF_OUTPUT, product.reshape(6, 6, -1), narrowed)
        matmul(_OF_OUTPUT, narrowed, out=computed[:, :, batch].reshape(TILE, TILE, -1))
        yield batch


def winograd_gradient(x: Tiles, gradient: Tiles) -> np.ndarray:
    """The gradient of a 3 × 3 kernel, from its input and the gradient of its output."""
    dtype, before, after = x.values.dtype, x.values.shape[3], gradient.values.shape[3]
    spectrum, widening = np.zeros((36, before, after), dtype), np.kron(_OF_OUTPUT, _OF_OUTPUT).T
    for batch, inputs, _, _ in _spectra(x, gradient):
        widened = matmul(widening, gradient.computed[:, :, batch].reshape(TILE * TILE, -1))
        spectrum += matmul(inputs.swapaxes(1, 2), widened.reshape(36, -1, after))
    return matmul(_OF_KERNEL_2D.T.astype(dtype), spectrum.reshape(36, -1)).reshape(3, 3, before, after)
