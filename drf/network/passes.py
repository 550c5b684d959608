"""The network's forward and backward passes. `weights` holds each layer's kernel and bias in turn."""

import math
import threading
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from .architecture import Layer
from .convolution import as_numbers, fold, kernel_gradient, pointwise, winograd

_kept = threading.local()


def _output_shape(layer: Layer, shape: tuple[int, ...]) -> tuple[int, int, int]:
    return shape[0] // layer.fold * layer.unfold, shape[1] // layer.fold * layer.unfold, layer.width


def _buffers(layers: Sequence[Layer], pixels: np.ndarray, dtype: np.dtype, reuse: bool) -> list[np.ndarray]:
    """An output array per layer.

    With `reuse`, the hidden ones share one piece of memory that the thread keeps, each taking the place of
    those that are no longer needed. Fresh pages for every block would cost a tenth of the time.
    """
    shapes = list(accumulate(layers, lambda shape, layer: _output_shape(layer, shape), initial=pixels.shape))[1:]
    if not reuse:
        return [np.empty(shape, dtype) for shape in shapes]
    places: list[tuple[int, int]] = []
    for number, shape in enumerate(shapes[:-1]):
        needed = {number - 1, *(later.skip for later in layers[number:])}
        start, size = 0, math.prod(shape) * dtype.itemsize
        for first, last in sorted(place for earlier, place in enumerate(places) if earlier in needed):
            start = last if first < start + size else start
        places.append((start, start + size))
    if len(getattr(_kept, "memory", ())) <= (size := max((last for _, last in places), default=0)):
        _kept.memory = None  # the old piece goes first, so that the two are never held at once
        _kept.memory = np.empty(size + 1, np.uint8)
    hidden = [
        _kept.memory[slice(*place)].view(dtype).reshape(shape) for place, shape in zip(places, shapes, strict=False)
    ]
    return [*hidden, np.empty(shapes[-1], dtype)]


def _apply(
    layer: Layer,
    x: np.ndarray,
    kernel: np.ndarray,
    bias: np.ndarray,
    skip: np.ndarray | None,
    rectify: bool,
    out: np.ndarray,
) -> np.ndarray:
    zeros = np.zeros_like(out[0])  # NumPy compares with an array faster than with a scalar
    if layer.size == 3:
        strips = winograd(x, kernel, bias, out)
    else:
        strips = pointwise(x, kernel, bias, layer.fold, layer.unfold, out)
    for done in strips:
        strip = out[done]
        if skip is not None:
            strip += skip[done]
        if rectify:
            np.maximum(strip, zeros, out=strip)
    return out


def forward(
    layers: Sequence[Layer], weights: Sequence[np.ndarray], pixels: np.ndarray, tape: list[np.ndarray] | None = None
) -> np.ndarray:
    """The outputs per site for bytes shaped (rows, columns, 3). `tape` collects what `backward` needs."""
    x, outputs = pixels, _buffers(layers, pixels, weights[0].dtype, reuse=tape is None)
    for number, (layer, out) in enumerate(zip(layers, outputs, strict=True)):
        if tape is not None:
            tape.append(x)
        skip = None if layer.skip is None else outputs[layer.skip]
        x = _apply(layer, x, weights[2 * number], weights[2 * number + 1], skip, number < len(layers) - 1, out)
    return x


def backward(
    layers: Sequence[Layer], weights: Sequence[np.ndarray], tape: Sequence[np.ndarray], gradient: np.ndarray
) -> list[np.ndarray]:
    """The gradient of each of `weights`, from that of the outputs."""
    gradients: list[np.ndarray] = []
    through_skips: dict[int, np.ndarray] = {}
    for number, layer in reversed(list(enumerate(layers))):
        x, kernel = tape[number], weights[2 * number]
        if layer.skip is not None:
            through_skips[layer.skip] = gradient + through_skips.get(layer.skip, 0)
        flat = fold(gradient, layer.unfold).reshape(-1, kernel.shape[3])
        if layer.size == 3:
            of_kernel = kernel_gradient(x, gradient)
        else:
            inputs = as_numbers(fold(x, layer.fold), kernel.dtype).reshape(len(flat), -1)
            of_kernel = (inputs.T @ flat)[None, None]
        gradients[:0] = [of_kernel, np.ones(len(flat), flat.dtype) @ flat]
        if not number:
            break
        # The way back is the same kind of layer, with its kernel mirrored and its fold and unfold swapped.
        mirrored = np.ascontiguousarray(kernel[::-1, ::-1].swapaxes(2, 3))
        reverse = Layer(x.shape[2], layer.size, fold=layer.unfold, unfold=layer.fold)
        no_bias = np.zeros(kernel.shape[2], kernel.dtype)
        gradient = _apply(
            reverse, gradient, mirrored, no_bias, through_skips.pop(number - 1, None), False, np.empty_like(x)
        )
        gradient *= x > 0
    return gradients
