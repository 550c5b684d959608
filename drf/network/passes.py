"""The network's forward and backward passes. `weights` holds each layer's kernel and bias in turn."""

from collections.abc import Sequence

import numpy as np

from .architecture import Layer
from .convolution import as_numbers, fold, kernel_gradient, pointwise, winograd


def _apply(
    layer: Layer, x: np.ndarray, kernel: np.ndarray, bias: np.ndarray, skip: np.ndarray | None, rectify: bool
) -> np.ndarray:
    rows, columns = (length // layer.fold * layer.unfold for length in x.shape[:2])
    out = np.empty((rows, columns, layer.width), kernel.dtype)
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
    x, skips = pixels, dict[int, np.ndarray]()
    for number, layer in enumerate(layers):
        if tape is not None:
            tape.append(x)
        skip = None if layer.skip is None else skips[layer.skip]
        x = _apply(layer, x, weights[2 * number], weights[2 * number + 1], skip, number < len(layers) - 1)
        skips[number] = x
        skips = {later.skip: skips[later.skip] for later in layers[number + 1 :] if later.skip in skips}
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
        gradient = _apply(reverse, gradient, mirrored, no_bias, through_skips.pop(number - 1, None), False)
        gradient *= x > 0
    return gradients
