"""From patches of pixels to the encoder's first tokens."""

from collections.abc import Mapping

import numpy as np

from ..network.architecture import PATCH
from ..runtime.blas import matmul

#: ImageNet's, with which the encoder was trained, for pixels from 0 to 1.
MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)
#: The parameter of PyTorch's bicubic kernel.
_CUBIC = -0.75


def _linear_kernel(distance: np.ndarray) -> np.ndarray:
    return (1 - distance).clip(0)


def _cubic_kernel(distance: np.ndarray) -> np.ndarray:
    near = ((_CUBIC + 2) * distance - (_CUBIC + 3)) * distance**2 + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * _CUBIC
    return np.where(distance <= 1, near, far * (distance < 2))


def _resizing(before: int, after: int, cubic: bool) -> np.ndarray:
    """Return the matrix, shaped (after, before), that interpolates along one axis as PyTorch does."""
    centres = (np.arange(after)[:, None] + 0.5) * before / after - 0.5
    places = np.arange(-2, before + 2)
    weights = (_cubic_kernel if cubic else _linear_kernel)(np.abs(centres - places))
    # Places beyond the ends repeat the end values.
    return (weights @ np.eye(before)[places.clip(0, before - 1)]).astype(np.float32)


class Embedding:
    """The encoder's own patch has 14 pixels. Shrinking ours to that, and scaling the bytes, are part of the kernel."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        kernel = arrays["embeddings.patch_embeddings.projection.weight"]
        kernel = kernel / np.array(DEVIATION, np.float32)[:, None, None]
        shrink = _resizing(PATCH, kernel.shape[2], cubic=False)
        enlarged = shrink.T @ kernel @ shrink
        self._kernel = np.ascontiguousarray(enlarged.transpose(2, 3, 1, 0).reshape(-1, len(kernel)) / 255)
        self._bias = arrays["embeddings.patch_embeddings.projection.bias"] - kernel.sum((2, 3)) @ np.array(
            MEAN, np.float32
        )
        positions = arrays["embeddings.position_embeddings"][0]
        self._summary = arrays["embeddings.cls_token"][0] + positions[0]
        side = round((len(positions) - 1) ** 0.5)
        self._positions = positions[1:].reshape(side, side, -1).copy()

    def _positions_for(self, rows: int, columns: int) -> np.ndarray:
        side = len(self._positions)
        down = matmul(_resizing(side, rows, cubic=True), self._positions.reshape(side, -1))
        return matmul(_resizing(side, columns, cubic=True), down.reshape(rows, side, -1))

    def tokens(self, pixels: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """Return the token that stands for the whole picture, and then one for each `kept` patch."""
        rows, columns = kept.shape
        patches = pixels.reshape(rows, PATCH, columns, PATCH, -1).swapaxes(1, 2)[kept]
        tokens = matmul(patches.reshape(len(patches), -1).astype(np.float32), self._kernel)
        tokens += self._bias
        tokens += self._positions_for(rows, columns)[kept]
        return np.vstack([self._summary, tokens])
