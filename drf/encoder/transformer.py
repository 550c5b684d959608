"""The forward pass of DINOv2, a vision transformer (Oquab et al. 2023), from the arrays that `transformers` stores.

It departs from that library in one way: GELU is approximated with tanh, since SciPy's erf is slow.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..runtime.blas import matmul
from .embedding import Embedding

HEAD_CHANNELS = 64
_NORM_EPSILON = 1e-6
#: GELU(x) ≈ x · (1 + tanh(a·x + b·x³ + c·x⁵)) / 2. These were fitted by least squares, and are off by 3e-05 at most.
_GELU_LINEAR = 0.79745847
_GELU_CUBIC = 0.037050345
_GELU_QUINTIC = -0.00035873236
#: x² is held to this, where tanh is already 1, since the polynomial turns back farther out.
_GELU_MAX_SQUARE = 36
#: Work on each element goes in pieces of this many values, which stay in the processor's cache.
_PIECE_VALUES = 100_000
#: Attention scores this far below the best are raised to it. Their weights would be subnormal, which is slow.
_LEAST_SCORE = -50


@dataclass(frozen=True)
class _Linear:
    #: Shaped (outputs, inputs).
    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray], *names: str) -> "_Linear":
        """Join the layers of these names, which all take the same input."""
        kernel = np.vstack([arrays[f"{name}.weight"] for name in names])
        return cls(kernel, np.concatenate([arrays[f"{name}.bias"] for name in names]))

    def after_scaling(self, gain: np.ndarray, offset: np.ndarray) -> "_Linear":
        return _Linear(self.kernel * gain, self.bias + np.einsum("oi,i->o", self.kernel, offset))

    def scaled(self, gain: np.ndarray) -> "_Linear":
        return _Linear(self.kernel * gain[:, None], self.bias * gain)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        out = matmul(x, self.kernel.T)
        out += self.bias
        return out


def normalised(tokens: np.ndarray) -> np.ndarray:
    """Return each token with a mean of 0 and a variance of 1."""
    centred = tokens - tokens.mean(1, keepdims=True)
    variance = np.einsum("tc,tc->t", centred, centred) / np.float32(tokens.shape[1])
    centred /= np.sqrt(variance + np.float32(_NORM_EPSILON))[:, None]
    return centred


def _pieces(count: int, width: int) -> list[slice]:
    rows = max(1, _PIECE_VALUES // width)
    return [slice(start, start + rows) for start in range(0, count, rows)]


def _double_gelu(x: np.ndarray) -> np.ndarray:
    """Overwrite `x` with twice its GELU."""
    for rows in _pieces(*x.shape):
        piece = x[rows]
        square = piece * piece
        square.clip(0, _GELU_MAX_SQUARE, out=square)
        gate = square * _GELU_QUINTIC
        gate += _GELU_CUBIC
        gate *= square
        gate += _GELU_LINEAR
        gate *= piece
        np.tanh(gate, out=gate)
        gate += 1
        piece *= gate
    return x


def _attention(joined: np.ndarray) -> np.ndarray:
    """Return softmax(queries · keys) · values for each head, from the three side by side."""
    count = len(joined)
    queries, keys, values = joined.reshape(count, 3, -1, HEAD_CHANNELS).transpose(1, 2, 0, 3)
    out = np.empty((count, len(queries), HEAD_CHANNELS), np.float32)
    for head in range(len(queries)):
        for rows in _pieces(count, count // 2):
            scores = matmul(queries[head, rows], keys[head].T)
            scores -= scores.max(1, keepdims=True)
            scores.clip(_LEAST_SCORE, 0, out=scores)
            np.exp(scores, out=scores)
            np.divide(matmul(scores, values[head]), np.einsum("qk->q", scores)[:, None], out=out[rows, head])
    return out.reshape(count, -1)


class _Layer:
    """One layer, with its normalisations' gains, its layer scales and all constant factors moved into its kernels."""

    def __init__(self, arrays: Mapping[str, np.ndarray], number: int) -> None:
        prefix = f"encoder.layer.{number}."
        own = {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
        joined = _Linear.of(own, *(f"attention.attention.{part}" for part in ("query", "key", "value")))
        factors = np.repeat(np.array([HEAD_CHANNELS**-0.5, 1, 1], np.float32), len(joined.bias) // 3)
        self._before_attention = joined.after_scaling(own["norm1.weight"], own["norm1.bias"]).scaled(factors)
        self._after_attention = _Linear.of(own, "attention.output.dense").scaled(own["layer_scale1.lambda1"])
        self._widening = _Linear.of(own, "mlp.fc1").after_scaling(own["norm2.weight"], own["norm2.bias"])
        narrowing = _Linear.of(own, "mlp.fc2").scaled(own["layer_scale2.lambda1"])
        self._narrowing = _Linear(narrowing.kernel / 2, narrowing.bias)

    def update(self, tokens: np.ndarray) -> None:
        tokens += self._after_attention(_attention(self._before_attention(normalised(tokens))))
        tokens += self._narrowing(_double_gelu(self._widening(normalised(tokens))))


class Transformer:
    """The encoder's first `depth` layers."""

    def __init__(self, arrays: Mapping[str, np.ndarray], depth: int) -> None:
        self._embedding = Embedding(arrays)
        self._layers = [_Layer(arrays, number) for number in range(depth)]

    def tokens(self, pixels: np.ndarray, kept: np.ndarray, depths: Sequence[int]) -> np.ndarray:
        """Return the normalised tokens after so many layers, side by side, shaped (kept patches, channels).

        `pixels` are bytes shaped (rows, columns, 3). `kept` has a value per patch; the others are not seen at all.
        """
        tokens = self._embedding.tokens(pixels, kept)
        taken = []
        for depth, layer in enumerate(self._layers[: max(depths)], 1):
            layer.update(tokens)
            if depth in depths:
                taken.append(normalised(tokens[1:]))
        return np.hstack(taken)
