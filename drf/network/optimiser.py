"""Adam (Kingma and Ba, 2015), for a network whose batch normalisation has been merged into its weights."""

from collections.abc import Sequence

import numpy as np

#: The newest gradient's share of the running mean: 1 - β₁, as in the paper.
_MEAN_RATE = 0.1
#: Its share of the running mean square: 1 - β₂. The paper has 0.001; this was set by judgement.
_SQUARE_RATE = 0.01
#: Prevents division by zero, as in the paper.
_EPSILON = 1e-8


def _step_scale(weight: np.ndarray) -> np.ndarray | np.float32:
    """Return the root mean square of a kernel per output channel, or 1 for a bias."""
    return np.sqrt((weight**2).mean((0, 1, 2))) if weight.ndim > 1 else np.float32(1)


class Adam:
    """Holds a copy of the weights, and updates it.

    Merging the normalisation leaves each channel at its own scale, so its steps are in proportion to its weights.
    """

    def __init__(self, weights: Sequence[np.ndarray]) -> None:
        self.weights = [weight.copy() for weight in weights]
        self._scales = [_step_scale(weight) for weight in weights]
        self._means = [np.zeros_like(weight) for weight in weights]
        self._squares = [np.zeros_like(weight) for weight in weights]
        self._steps = 0

    def step(self, gradients: Sequence[np.ndarray], rate: float) -> None:
        """Update `weights` in place, at the learning rate `rate`."""
        self._steps += 1
        # Both running means start at zero, which these correct for.
        mean_correction = 1 - (1 - _MEAN_RATE) ** self._steps
        square_correction = 1 - (1 - _SQUARE_RATE) ** self._steps
        rate *= square_correction**0.5 / mean_correction
        parts = zip(self.weights, gradients, self._means, self._squares, self._scales, strict=True)
        for weight, gradient, mean, square, scale in parts:
            mean += _MEAN_RATE * (gradient - mean)
            square += _SQUARE_RATE * (gradient * gradient - square)
            weight -= rate * scale * mean / (np.sqrt(square) + _EPSILON)
