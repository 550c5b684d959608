"""Convolutions as matrix products, in batches of tiles that stay in the processor's cache.

Each convolution is a generator. It fills a batch of the tiles of `out` and yields that batch's slice, so that the
caller can finish those tiles while they are still cached. 3 × 3 kernels use Winograd's F(4 × 4, 3 × 3) (Lavin and
Gray, "Fast Algorithms for Convolutional Neural Networks", 2016), which needs a quarter of the multiplications.
"""

from collections.abc import Iterator

import numpy as np

from ..runtime.blas import matmul
from .arena import scratch
from .tiles import TILE, Tiles

#: The values in a batch: 2 MB of float32. Smaller batches make threads pass the GIL around more often.
_BATCH_VALUES = 500_000

# Winograd's transforms Bᵀ, Aᵀ and G, for the interpolation points 0, 1, -1, 2, -2 and infinity.
# They work on 6 × 6 = 36 terms: a tile's 4 × 4 cells with a border of one.
_INPUT_TRANSFORM = np.array(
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
_OUTPUT_TRANSFORM = np.array(
    [
        [1, 1, 1, 1, 1, 0],
        [0, 1, -1, 2, -2, 0],
        [0, 1, 1, 4, 4, 0],
        [0, 1, -1, 8, -8, 1],
    ],
    np.float32,
)
_KERNEL_TRANSFORM = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_KERNEL_TRANSFORM_2D = np.kron(_KERNEL_TRANSFORM, _KERNEL_TRANSFORM)
#: Term (1, 1) of the 6 × 6. It alone reaches every output of a tile with weight 1, so the bias is added to it.
_BIAS_TERM = 7


def _batches(tiles: Tiles, size: int) -> list[slice]:
    """Return slices that cut the computed tiles into batches of `size`."""
    count = len(tiles.places[0])
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _gather(x: Tiles, addresses: np.ndarray) -> np.ndarray:
    """Return the cells at `addresses`, in the thread's scratch array: (*addresses.shape, channels)."""
    buffer = scratch((*addresses.shape, x.values.shape[3]), x.values.dtype)
    return x.take(addresses, buffer)


def folded(x: Tiles | np.ndarray, by: int, out: Tiles) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield batches of `out`'s tiles, with the `by` × `by` cells of `x` under each cell: (4, 4, tiles, by² · channels).

    `x` may be the picture itself, as bytes shaped (rows, columns, bands).
    """
    if isinstance(x, Tiles):
        return _folded_tiles(x, by, out)
    return _folded_pixels(x, by, out)


def _folded_tiles(x: Tiles, by: int, out: Tiles) -> Iterator[tuple[slice, np.ndarray]]:
    addresses = x.addresses(out.places, TILE * by, range(TILE * by)).reshape(TILE, by, TILE, by, -1)
    values_per_tile = TILE * TILE * by * by * x.values.shape[3]
    for batch in _batches(out, _BATCH_VALUES // values_per_tile):
        inputs = _gather(x, addresses[..., batch].transpose(0, 2, 4, 1, 3))
        yield batch, inputs.reshape(*inputs.shape[:3], -1)


def _folded_pixels(pixels: np.ndarray, by: int, out: Tiles) -> Iterator[tuple[slice, np.ndarray]]:
    # A run is `by` pixels side by side, so each output cell takes `by` runs, one below the other.
    runs = np.ascontiguousarray(pixels).reshape(-1, by * pixels.shape[2])
    runs_per_row = pixels.shape[1] // by
    tile_starts = out.places[0] * (TILE * by * runs_per_row) + out.places[1] * TILE
    first_cell_runs = tile_starts[:, None] + np.arange(by) * runs_per_row
    cell_offsets = np.arange(TILE)[:, None] * (by * runs_per_row) + np.arange(TILE)
    channels = by * runs.shape[1]
    for batch in _batches(out, _BATCH_VALUES // (TILE * TILE * channels)):
        as_bytes = runs.take(cell_offsets[..., None] + first_cell_runs[batch].ravel(), axis=0, mode="clip")
        inputs = scratch(as_bytes.shape, out.values.dtype)
        inputs[:] = as_bytes
        yield batch, inputs.reshape(TILE, TILE, -1, channels)


def pointwise(x: Tiles | np.ndarray, kernel: np.ndarray, bias: np.ndarray, fold: int, out: Tiles) -> Iterator[slice]:
    """Fold `x`, then convolve it with a 1 × 1 kernel."""
    computed = out.computed
    biases = np.empty(0)
    for batch, inputs in folded(x, fold, out):
        tile_count = inputs.shape[2]
        if not len(biases):  # the first batch is the largest
            biases = np.tile(bias, (tile_count, 1))
        result = matmul(inputs, kernel[0, 0], out=computed[:, :, batch])
        result += biases[:tile_count]
        yield batch


def unfolding(x: Tiles, kernel: np.ndarray, bias: np.ndarray, out: Tiles) -> Iterator[slice]:
    """Convolve `x` with a 1 × 1 kernel, and spread each cell's outputs over 2 × 2 cells."""
    width = out.values.shape[3]
    addresses = x.addresses(out.places, 2, range(2))
    batch_size = max(1, _BATCH_VALUES // (TILE * TILE * width))
    # The first four axes: the input cell's row, the row within that cell, and the same two for columns.
    unfolded = out.computed.reshape(2, 2, 2, 2, -1, width)
    kernels = np.ascontiguousarray(kernel.reshape(-1, 2, 1, 2, width).transpose(1, 2, 3, 0, 4))
    biases = bias.reshape(2, 1, 2, 1, width).repeat(batch_size, 3)
    for batch in _batches(out, batch_size):
        inputs = _gather(x, addresses[:, None, :, None, batch])
        result = matmul(inputs, kernels, out=unfolded[..., batch, :])
        result += biases[..., : result.shape[4], :]
        yield batch


def _transform_columns(transform: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Transform the first axis, a column of the tiles at a time: OpenBLAS has a faster kernel for small products."""
    matmul(transform, values.swapaxes(0, 1), out=out.swapaxes(0, 1))


def _transformed_inputs(x: Tiles, out: Tiles) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield batches of `out`'s tiles, with the Winograd transform of their input: (36, tiles, channels).

    Two flat buffers follow, for the caller to reuse. The first is free, and the second holds the transform.
    """
    channels_in = x.values.shape[3]
    widest = max(channels_in, out.values.shape[3])
    addresses = x.addresses(out.places, TILE, range(-1, TILE + 1))
    # Wide layers take enough tiles at once to pay for reading their kernels.
    batch_size = max(_BATCH_VALUES // (36 * widest), widest)
    input_buffer, free_buffer = scratch((2, 36 * batch_size * widest), x.values.dtype)
    for batch in _batches(out, batch_size):
        used = 36 * (batch.stop - batch.start) * channels_in
        inputs = input_buffer[:used].reshape(6, 6, -1)
        half_transformed = free_buffer[:used].reshape(6, 6, -1)
        x.take(addresses[:, :, batch], inputs.reshape(6, 6, -1, channels_in))
        _transform_columns(_INPUT_TRANSFORM, inputs, half_transformed)
        matmul(_INPUT_TRANSFORM, half_transformed, out=inputs)
        yield batch, inputs.reshape(36, -1, channels_in), free_buffer, input_buffer


def winograd_kernel(weight: np.ndarray) -> np.ndarray:
    """Return a 3 × 3 kernel as the 6 × 6 that `winograd` multiplies by, and any other array as it is."""
    if weight.shape[:2] != (3, 3):
        return weight
    transformed = matmul(_KERNEL_TRANSFORM_2D.astype(weight.dtype), weight.reshape(9, -1))
    return transformed.reshape(6, 6, *weight.shape[2:])


def winograd(x: Tiles, kernel: np.ndarray, bias: np.ndarray, out: Tiles) -> Iterator[slice]:
    """Convolve `x` with a 3 × 3 kernel, or with its `winograd_kernel`. Cells beyond the picture's edge are zero."""
    channels_out = len(bias)
    computed = out.computed
    transformed_kernel = winograd_kernel(kernel).reshape(36, -1, channels_out)
    for batch, inputs, free_buffer, input_buffer in _transformed_inputs(x, out):
        values_per_term = inputs.shape[1] * channels_out
        product = free_buffer[: 36 * values_per_term].reshape(36, -1, channels_out)
        matmul(inputs, transformed_kernel, out=product)
        product[_BIAS_TERM] += bias
        # The inputs are no longer needed, so their buffer is overwritten.
        half_transformed = input_buffer[: TILE * 6 * values_per_term].reshape(TILE, 6, -1)
        _transform_columns(_OUTPUT_TRANSFORM, product.reshape(6, 6, -1), half_transformed)
        matmul(_OUTPUT_TRANSFORM, half_transformed, out=computed[:, :, batch].reshape(TILE, TILE, -1))
        yield batch


def winograd_gradient(x: Tiles, gradient: Tiles) -> np.ndarray:
    """Return the gradient of a 3 × 3 kernel, from its input `x` and the gradient of its output."""
    dtype = x.values.dtype
    channels_in = x.values.shape[3]
    channels_out = gradient.values.shape[3]
    cells_to_terms = np.kron(_OUTPUT_TRANSFORM, _OUTPUT_TRANSFORM).T
    transformed_gradient = np.zeros((36, channels_in, channels_out), dtype)
    for batch, inputs, _, _ in _transformed_inputs(x, gradient):
        product_gradient = matmul(cells_to_terms, gradient.computed[:, :, batch].reshape(TILE * TILE, -1))
        transformed_gradient += matmul(inputs.swapaxes(1, 2), product_gradient.reshape(36, -1, channels_out))
    kernel_gradient = matmul(_KERNEL_TRANSFORM_2D.T.astype(dtype), transformed_gradient.reshape(36, -1))
    return kernel_gradient.reshape(3, 3, channels_in, channels_out)
