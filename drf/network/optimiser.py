"""Adam for a network whose normalisation has been folded into its weights."""

from collections.abc import Sequence

import numpy as np


class Adam:
    """Folding leaves each channel at a scale of its own, so each steps in proportion to its weights."""

    def __init__(self, weights: Sequence[np.ndarray]) -> None:
        self.weights = [each.copy() for each in weights]
        self._scales = [np.sqrt((each**2).mean((0, 1, 2))) if each.ndim > 1 else np.float32(1) for each in weights]
        self._means, self._squares = ([np.zeros_like(each) for each in weights] for _ in range(2))
        self._steps = 0

    def step(self, gradients: Sequence[np.ndarray], rate: float) -> None:
        self._steps += 1
        rate *= (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        parts = zip(self.weights, gradients, self._means, self._squares, self._scales, strict=True)
        for weight, gradient, mean, square, scale in parts:
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            weight -= rate * scale * mean / (np.sqrt(square) + 1e-8)
