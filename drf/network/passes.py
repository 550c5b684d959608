"""The network's forward and backward passes. `weights` holds each layer's kernel and bias in turn."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import enlarge, reduce_cells
from ..runtime.blas import matmul
from .architecture import PATCH, Layer, strides
from .arena import Arena
from .convolution import folded, pointwise, unfolding, winograd, winograd_gradient
from .tiles import TILE, Tiles, buffer_size, grid_shape

# The network was trained on (byte - _INPUT_MEAN) / _INPUT_SCALE.
_INPUT_MEAN = 128
_INPUT_SCALE = 64


def apply(
    layer: Layer,
    x: Tiles | np.ndarray,
    kernel: np.ndarray,
    bias: np.ndarray,
    out: Tiles,
    terms: Sequence[Tiles] = (),
    rectify: bool = False,
) -> Tiles:
    """Fill and return `out`: convolve `x` as `layer` says, add `terms`, and apply ReLU if `rectify`.

    `x` is the previous layer's output, or the picture as bytes shaped (rows, columns, bands).
    """
    if not isinstance(x, Tiles):
        # Scaling the kernel and the bias costs less than scaling the pixels.
        byte_kernel = kernel / _INPUT_SCALE
        byte_bias = bias - kernel.sum((0, 1, 2)) * (_INPUT_MEAN / _INPUT_SCALE)
        batches = pointwise(x, byte_kernel, byte_bias, layer.fold, out)
    elif layer.size == 3:
        batches = winograd(x, kernel, bias, out)
    elif layer.unfold > 1:
        batches = unfolding(x, kernel, bias, out)
    else:
        batches = pointwise(x, kernel, bias, layer.fold, out)
    computed = out.computed
    zeros = np.empty(0)  # NumPy compares with an array faster than with a scalar
    for batch in batches:
        result = computed[:, :, batch]
        for term in terms:
            result += term.values_at(out, batch)
        if rectify:
            if not len(zeros):  # the first batch is the largest
                zeros = np.zeros_like(result[0, 0])
            np.maximum(result, zeros[: result.shape[2]], out=result)
    out.clear_overhang()
    return out


def touched_tiles(wanted: np.ndarray, stride: int) -> np.ndarray:
    """Return a mask of the tiles that touch a `wanted` patch, in a layer with cells of `stride` pixels."""
    tile_side = TILE * stride
    patches_per_tile = tile_side // PATCH
    if patches_per_tile <= 1:
        return enlarge(wanted, PATCH // tile_side)
    tile_grid = grid_shape(wanted.shape, patches_per_tile)
    padded = np.zeros(np.multiply(tile_grid, patches_per_tile), bool)
    padded[: wanted.shape[0], : wanted.shape[1]] = wanted
    return reduce_cells(np.logical_or, padded, patches_per_tile)


def outputs(
    layers: Sequence[Layer],
    weights: Sequence[np.ndarray],
    pixels: np.ndarray,
    wanted: np.ndarray | None = None,
    keep: bool = False,
    added: Mapping[int, np.ndarray] | None = None,
) -> Iterator[Tiles]:
    """Yield each layer's output in turn, for bytes shaped (rows, columns, 3). The last one is not unfolded.

    Only tiles that touch a `wanted` patch are computed, and the caller may clear patches between layers.
    Without `keep`, an output is overwritten once no later layer needs it.
    `added` gives some layers, by number, an image to add before their ReLU: (rows, columns, channels).
    """
    if wanted is None:
        wanted = np.ones(grid_shape(pixels.shape, PATCH), bool)
    layers = [*layers[:-1], replace(layers[-1], width=len(weights[-1]), unfold=1)]
    shapes = [(pixels.shape[0] // stride, pixels.shape[1] // stride) for stride in strides(layers)]
    dtype = weights[0].dtype
    capacity = 0
    for layer, shape in zip(layers, shapes, strict=True):
        capacity += buffer_size(math.prod(grid_shape(shape)), layer.width)
    arena = None if keep else Arena(capacity, dtype)
    results: list[Tiles] = []
    # Tiles without channels, which only say where to compute. Layers of one shape share them while `wanted` stays.
    templates: dict[object, Tiles] = {}
    for number, (layer, shape) in enumerate(zip(layers, shapes, strict=True)):
        # Patches are only ever cleared, so their count tells whether `wanted` has changed.
        key = (shape, np.count_nonzero(wanted))
        if key not in templates:
            stride = len(pixels) // shape[0]
            templates[key] = Tiles.blank(shape, 0, dtype, touched_tiles(wanted, stride))
        template = templates[key]
        size = buffer_size(template.places.shape[1], layer.width)
        still_needed = {number - 1, *(later.skip for later in layers[number:])}
        memory = arena.take(size, still_needed) if arena else np.empty(size, dtype)
        out = template.blank_in(memory)

        x = results[-1] if results else pixels
        terms = [] if layer.skip is None else [results[layer.skip]]
        if added and number in added:
            terms.append(Tiles.of(added[number]))
        kernel = weights[2 * number]
        bias = weights[2 * number + 1]
        apply(layer, x, kernel, bias, out, terms, rectify=number < len(layers) - 1)
        results.append(out)
        yield out


def forward(
    layers: Sequence[Layer],
    weights: Sequence[np.ndarray],
    pixels: np.ndarray,
    tape: list[Tiles] | None = None,
    added: Mapping[int, np.ndarray] | None = None,
) -> np.ndarray:
    """Return the outputs for a whole picture: (rows, columns, outputs), in the last layer's cells.

    The hidden layers' outputs, which `backward` needs, are appended to `tape`.
    """
    *hidden, last = outputs(layers, weights, pixels, keep=tape is not None, added=added)
    if tape is not None:
        tape.extend(hidden)
    return np.moveaxis(last.planes(layers[-1].unfold), 0, 2)


def _pointwise_gradient(fine: Tiles | np.ndarray, fold: int, coarse: Tiles) -> np.ndarray:
    """Return the outer product of the channels of the folded `fine` and of `coarse`, summed over all cells.

    For a layer's input and the gradient of its output, that is the gradient of its 1 × 1 kernel.
    """
    total = np.zeros(1, coarse.values.dtype)
    for batch, inputs in folded(fine, fold, coarse):
        fine_cells = inputs.reshape(-1, inputs.shape[3])
        coarse_cells = coarse.computed[:, :, batch].reshape(-1, coarse.values.shape[3])
        total = total + matmul(fine_cells.T, coarse_cells)
    return total


def _kernel_gradient(layer: Layer, x: Tiles, gradient: Tiles) -> np.ndarray:
    """Return the gradient of a layer's kernel, from its input `x` and the gradient of its output."""
    if layer.size == 3:
        return winograd_gradient(x, gradient)
    if layer.unfold > 1:
        return _pointwise_gradient(gradient, layer.unfold, x).T
    return _pointwise_gradient(x, layer.fold, gradient)


def _bias_gradient(layer: Layer, gradient: Tiles, dtype: np.dtype) -> np.ndarray:
    """Return the gradient of a layer's bias, which has a value per channel before unfolding."""
    summed_over_tiles = matmul(np.ones(gradient.values.shape[2], dtype), gradient.values)
    per_cell = summed_over_tiles.reshape(-1, layer.unfold, TILE // layer.unfold, layer.unfold, layer.width)
    return per_cell.sum((0, 2)).ravel()


def _input_gradient(layer: Layer, x: Tiles, kernel: np.ndarray, gradient: Tiles, from_skips: Tiles | None) -> Tiles:
    """Return the gradient of a layer's input `x` before its ReLU, including what skip connections pass back."""
    # The transpose of a layer is the same kind of layer, with its kernel mirrored and its fold and unfold swapped.
    transposed = Layer(x.values.shape[3], layer.size, fold=layer.unfold, unfold=layer.fold)
    mirrored = np.ascontiguousarray(kernel[::-1, ::-1].swapaxes(2, 3))
    no_bias = np.zeros(kernel.shape[2], kernel.dtype)
    result = Tiles.blank(x.shape, transposed.width, kernel.dtype)
    apply(transposed, gradient, mirrored, no_bias, result, [] if from_skips is None else [from_skips])
    np.multiply(result.values, x.values > 0, out=result.values)
    return result


def backward(
    layers: Sequence[Layer],
    weights: Sequence[np.ndarray],
    pixels: np.ndarray,
    tape: Sequence[Tiles],
    output_gradient: np.ndarray,
    added: dict[int, np.ndarray] | None = None,
) -> list[np.ndarray]:
    """Return the gradient of each of `weights`, by backpropagation. `tape` is the list that `forward` filled.

    Each image in `added` is replaced by its gradient.
    """
    gradient = Tiles.of(output_gradient)
    weight_gradients: list[np.ndarray] = []
    # What skip connections pass back, by the number of the layer whose output they read.
    skip_gradients: dict[int, Tiles] = {}
    for number, layer in reversed(list(enumerate(layers))):
        kernel = weights[2 * number]
        if layer.skip in skip_gradients:
            summed = gradient.values + skip_gradients[layer.skip].values
            skip_gradients[layer.skip] = replace(gradient, values=summed)
        elif layer.skip is not None:
            skip_gradients[layer.skip] = gradient
        if added and number in added:
            added[number] = np.moveaxis(gradient.planes(), 0, 2)
        bias_gradient = _bias_gradient(layer, gradient, kernel.dtype)
        if number == 0:  # its input is the picture, in unscaled bytes
            unscaled = _pointwise_gradient(pixels, layer.fold, gradient)
            kernel_gradient = (unscaled - _INPUT_MEAN * bias_gradient) / _INPUT_SCALE
        else:
            x = tape[number - 1]
            kernel_gradient = _kernel_gradient(layer, x, gradient)
            gradient = _input_gradient(layer, x, kernel, gradient, skip_gradients.pop(number - 1, None))
        weight_gradients = [kernel_gradient.reshape(kernel.shape), bias_gradient, *weight_gradients]
    return weight_gradients
