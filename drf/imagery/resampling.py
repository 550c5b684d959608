"""From samples to working pixels: an area average when shrinking, linear interpolation when enlarging.

Each axis is resampled in turn, by matrix products.
"""

import numpy as np

from ..runtime.blas import matmul

#: How many working pixels along an axis share one dense matrix of weights. Set by judgement.
_CHUNK = 32
#: How many rows of working pixels are computed at a time, which keeps the buffers small. Set by judgement.
_ROWS_PER_PASS = 4 * _CHUNK
#: Added before truncating. It is just under a half, so that rounding errors cannot tip the frequent exact halves.
_ROUNDING_OFFSET = 0.4995


class Axis:
    """The weights that make working pixels `start` to `end` along one axis, in short dense chunks.

    `ratio` is the number of samples per working pixel, and `available` the number that the raster has on this axis.
    The first of those starts at the working pixel `edge`, which need not be whole.
    """

    def __init__(self, start: int, end: int, ratio: float, available: int, edge: float = 0) -> None:
        # Each working pixel averages a box around its centre. A box one sample wide gives linear interpolation.
        half_width = max(ratio, 1) / 2
        chunk_count = -(-(end - start) // _CHUNK)
        pixels = np.minimum(start + np.arange(chunk_count * _CHUNK), end - 1).reshape(chunk_count, _CHUNK, 1)
        centres = ((pixels + 0.5 - edge) * ratio).clip(0.5, available - 0.5)
        chunk_starts = np.floor(centres[:, 0, 0] - half_width).clip(0).astype(int)
        chunk_ends = np.ceil(centres[:, -1, 0] + half_width).clip(max=available).astype(int)
        samples = chunk_starts[:, None, None] + np.arange((chunk_ends - chunk_starts).max())
        overlap_starts = np.maximum(samples, centres - half_width)
        overlap_ends = np.minimum(samples + 1, centres + half_width)
        overlaps = (overlap_ends - overlap_starts).clip(0) * (samples < available)
        weights = overlaps / overlaps.sum(2, keepdims=True)
        #: The samples that are needed run from `first` to `last`, which is not included.
        self.first = int(chunk_starts[0])
        self.last = int(chunk_ends[-1])
        #: The samples that each chunk takes, counted from `first`: (chunks, samples).
        self.samples = np.minimum(samples[:, 0], self.last - 1) - self.first
        #: Shaped (chunks, samples, pixels).
        self.weights = np.ascontiguousarray(weights.swapaxes(1, 2), np.float32)
        self.is_identity = ratio == 1 and edge % 1 == 0 and end - edge <= available

    def resample_and_transpose(self, plane: np.ndarray, chunks: slice, out: np.ndarray) -> None:
        """Resample the first axis of `plane`, shaped (samples, n), into `out`, shaped (n, working pixels)."""
        samples = plane.take(self.samples[chunks], axis=0, mode="clip").astype(np.float32, copy=False)
        out_per_chunk = out.reshape(len(out), -1, _CHUNK).swapaxes(0, 1)
        matmul(samples.swapaxes(1, 2), self.weights[chunks], out=out_per_chunk[: len(samples)])


def resample(planes: np.ndarray, down: Axis, across: Axis, out: np.ndarray) -> None:
    """Fill `out`, bytes shaped (rows, columns, bands), from bytes shaped (bands, rows, columns)."""
    transposed = np.zeros((planes.shape[2], _ROWS_PER_PASS), np.float32)
    result = np.empty((_ROWS_PER_PASS, len(across.samples) * _CHUNK), np.float32)
    for band, plane in enumerate(planes):
        if down.is_identity and across.is_identity:
            out[..., band] = plane
            continue
        plane = np.ascontiguousarray(plane)
        for top in range(0, len(out), _ROWS_PER_PASS):
            bottom = top + _ROWS_PER_PASS
            down.resample_and_transpose(plane, slice(top // _CHUNK, bottom // _CHUNK), transposed)
            across.resample_and_transpose(transposed, slice(None), result)
            result += _ROUNDING_OFFSET
            out[top:bottom, :, band] = result[: len(out) - top, : out.shape[1]]
