"""How the encoder's tokens enter a network: one hidden layer, whose output is added to some layers at 1/16.

`weights` holds the hidden layer's kernel and bias, and then a kernel for each layer that is fed.
"""

from collections.abc import Sequence

import numpy as np

from ..runtime.blas import matmul


def project(weights: Sequence[np.ndarray], tokens: np.ndarray) -> np.ndarray:
    """Return the hidden layer's output for tokens shaped (rows, columns, channels)."""
    kernel, bias, *_ = weights
    return np.maximum(_pointwise(tokens, kernel[0, 0]) + bias, 0)


def feed(weights: Sequence[np.ndarray], hidden: np.ndarray) -> list[np.ndarray]:
    """Return the image that is added to each layer that is fed."""
    return [_pointwise(hidden, kernel[0, 0]) for kernel in weights[2:]]


def feed_gradients(
    weights: Sequence[np.ndarray], tokens: np.ndarray, hidden: np.ndarray, gradients: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Return the gradient of each of `weights`, from the gradients of the images that `feed` gave."""
    passed_back = [_pointwise(each, kernel[0, 0].T) for each, kernel in zip(gradients, weights[2:], strict=True)]
    hidden_gradient = np.sum(passed_back, axis=0) * (hidden > 0)
    kernel_gradients = [_kernel_gradient(hidden, each) for each in gradients]
    return [_kernel_gradient(tokens, hidden_gradient), hidden_gradient.sum((0, 1)), *kernel_gradients]


def _pointwise(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return matmul(image.reshape(-1, len(matrix)), matrix).reshape(*image.shape[:2], -1)


def _kernel_gradient(inputs: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    return matmul(inputs.reshape(-1, inputs.shape[2]).T, gradient.reshape(-1, gradient.shape[2]))[None, None]
