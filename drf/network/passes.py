"""The network's forward and backward passes. `weights` holds each layer's kernel and bias in turn."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import enlarge, reduce_cells
from ..runtime.blas import matmul
from .architecture import PATCH, Layer, strides
from .arena import Arena
from .convolution import folded, pointwise, unfolding, winograd, winograd_gradient
from .tiles import TILE, Tiles, buffer_size, grid_shape

#: The network was trained on (byte - GREY) / CONTRAST.
_GREY, _CONTRAST = 128, 64


def apply(
    layer: Layer,
    x: Tiles | np.ndarray,
    kernel: np.ndarray,
    bias: np.ndarray,
    out: Tiles,
    skip: Tiles | None = None,
    rectify: bool = False,
) -> Tiles:
    if not isinstance(x, Tiles):
        batches = pointwise(x, kernel / _CONTRAST, bias - kernel.sum((0, 1, 2)) * (_GREY / _CONTRAST), layer.fold, out)
    elif layer.size == 3:
        batches = winograd(x, kernel, bias, out)
    elif layer.unfold > 1:
        batches = unfolding(x, kernel, bias, out)
    else:
        batches = pointwise(x, kernel, bias, layer.fold, out)
    computed, zeros = out.computed, np.empty(0)
    for batch in batches:
        done = computed[:, :, batch]
        if skip is not None:
            done += skip.under(out, batch)
        if rectify:  # NumPy compares with an array faster than with a scalar
            zeros = zeros if len(zeros) else np.zeros_like(done[0, 0])
            np.maximum(done, zeros[: done.shape[2]], out=done)
    out.clear_overhang()
    return out


def touched_tiles(wanted: np.ndarray, stride: int) -> np.ndarray:
    """The tiles of a layer with cells of `stride` pixels that touch a wanted patch."""
    if (by := TILE * stride // PATCH) <= 1:
        return enlarge(wanted, PATCH // (TILE * stride))
    padded = np.zeros(np.multiply(grid_shape(wanted.shape, by), by), bool)
    padded[: wanted.shape[0], : wanted.shape[1]] = wanted
    return reduce_cells(np.logical_or, padded, by)


def outputs(
    layers: Sequence[Layer],
    weights: Sequence[np.ndarray],
    pixels: np.ndarray,
    wanted: np.ndarray | None = None,
    keep: bool = False,
) -> Iterator[Tiles]:
    """Each layer's output in turn, for bytes shaped (rows, columns, 3). The last one is not unfolded.

    Only tiles that touch a `wanted` patch are computed, and the caller may clear patches between layers.
    Without `keep`, an output lasts only as long as later layers need it.
    """
    wanted = np.ones(grid_shape(pixels.shape, PATCH), bool) if wanted is None else wanted
    layers = [*layers[:-1], replace(layers[-1], width=len(weights[-1]), unfold=1)]
    shapes = [(pixels.shape[0] // each, pixels.shape[1] // each) for each in strides(layers)]
    most = sum(
        buffer_size(math.prod(grid_shape(shape)), layer.width) for layer, shape in zip(layers, shapes, strict=True)
    )
    dtype, done, plans = weights[0].dtype, list[Tiles](), dict[object, Tiles]()
    arena = None if keep else Arena(most, dtype)
    for number, (layer, shape) in enumerate(zip(layers, shapes, strict=True)):
        # Patches are only ever cleared, so their count tells whether an earlier layer's tiles still hold.
        if (key := (shape, np.count_nonzero(wanted))) not in plans:
            plans[key] = Tiles.blank(shape, 0, dtype, touched_tiles(wanted, len(pixels) // shape[0]))
        plan, needed = plans[key], {number - 1, *(each.skip for each in layers[number:])}
        size = buffer_size(plan.places.shape[1], layer.width)
        out = plan.blank_in(arena.take(size, needed) if arena else np.empty(size, dtype))
        x, skip = done[-1] if done else pixels, None if layer.skip is None else done[layer.skip]
        done.append(apply(layer, x, weights[2 * number], weights[2 * number + 1], out, skip, number < len(layers) - 1))
        yield out


def forward(
    layers: Sequence[Layer], weights: Sequence[np.ndarray], pixels: np.ndarray, tape: list[Tiles] | None = None
) -> np.ndarray:
    """The outputs for all of a picture, shaped (rows, columns, outputs). `tape` collects what `backward` needs."""
    *hidden, last = outputs(layers, weights, pixels, keep=tape is not None)
    if tape is not None:
        tape.extend(hidden)
    return np.moveaxis(last.planes(layers[-1].unfold), 0, 2)


def _pointwise_gradient(x: Tiles | np.ndarray, fold: int, other: Tiles) -> np.ndarray:
    """Σ over the cells of `other` of (the folded cells of `x` under it) ⊗ (its own channels)."""
    products = (
        matmul(inputs.reshape(-1, inputs.shape[3]).T, other.computed[:, :, batch].reshape(-1, other.values.shape[3]))
        for batch, inputs in folded(x, fold, other)
    )
    return sum(products, np.zeros(1, other.values.dtype))


def backward(
    layers: Sequence[Layer],
    weights: Sequence[np.ndarray],
    pixels: np.ndarray,
    tape: Sequence[Tiles],
    of_outputs: np.ndarray,
) -> list[np.ndarray]:
    """The gradient of each of `weights`, from that of the outputs."""
    gradient, gradients, through_skips = Tiles.of(of_outputs), list[np.ndarray](), dict[int, Tiles]()
    for number, layer in reversed(list(enumerate(layers))):
        kernel = weights[2 * number]
        if layer.skip is not None:
            earlier = through_skips.get(layer.skip)
            through_skips[layer.skip] = (
                replace(gradient, values=gradient.values + earlier.values) if earlier else gradient
            )
        sums = matmul(np.ones(gradient.values.shape[2], kernel.dtype), gradient.values)
        of_bias = sums.reshape(-1, layer.unfold, TILE // layer.unfold, layer.unfold, layer.width).sum((0, 2)).ravel()
        if not number:
            of_kernel = (_pointwise_gradient(pixels, layer.fold, gradient) - _GREY * of_bias) / _CONTRAST
            return [of_kernel[None, None], of_bias, *gradients]
        x = tape[number - 1]
        if layer.size == 3:
            of_kernel = winograd_gradient(x, gradient)
        elif layer.unfold > 1:
            of_kernel = _pointwise_gradient(gradient, layer.unfold, x).T
        else:
            of_kernel = _pointwise_gradient(x, layer.fold, gradient)
        gradients[:0] = [of_kernel.reshape(kernel.shape), of_bias]
        # The way back is the same kind of layer, with its kernel mirrored and its fold and unfold swapped.
        mirrored = np.ascontiguousarray(kernel[::-1, ::-1].swapaxes(2, 3))
        reverse = Layer(x.values.shape[3], layer.size, fold=layer.unfold, unfold=layer.fold)
        no_bias, before = np.zeros(kernel.shape[2], kernel.dtype), Tiles.blank(x.shape, reverse.width, kernel.dtype)
        gradient = apply(reverse, gradient, mirrored, no_bias, before, through_skips.pop(number - 1, None))
        np.multiply(gradient.values, x.values > 0, out=gradient.values)
    return gradients
