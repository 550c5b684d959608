"""The picture's own edges near given places: which way they run, and where they lie."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..runtime.blas import matmul
from .rings import unit_vectors

# The numbers below were set by judgement, and some compared on the training scenes. Lengths are in pixels.

#: The side of the square over which gradients are pooled, and that of the patch which their filters need.
_POOLED = 4
_PATCH = 8
#: The deviation of the Gaussian whose derivatives are the gradients.
_SIGMA = 0.7
#: The gradient, in grey levels per pixel, at which an edge counts half.
_HALF_GRADIENT = 8


class Edges(NamedTuple):
    """One entry per place in each array, as complex numbers: column + row · i."""

    #: The fourth power of the edge's direction, with a length from 0 to 1 that says how strong and straight it is.
    votes: np.ndarray
    #: A point on the edge.
    points: np.ndarray


def _gradient_filters() -> np.ndarray:
    """Return the matrix from a patch to the pooled pixels' gradients, across and down for each in turn."""
    distances = np.arange(_PATCH)[:, None] - np.arange(_POOLED) - (_PATCH - _POOLED) // 2
    smooth = np.exp(-(distances**2) / (2 * _SIGMA**2)) * (np.abs(distances) <= (_PATCH - _POOLED) // 2)
    smooth /= smooth.sum(0)
    slope = distances * smooth / (distances**2 * smooth).sum(0)
    filters = np.dstack([np.kron(smooth, slope), np.kron(slope, smooth)]).reshape(_PATCH**2, -1)
    # With so few digits, the products with bytes add up exactly, so that they do not depend on what else is in a batch.
    return ((filters * 2**12).round() / 2**12).astype(np.float32)


_FILTERS = _gradient_filters()
_FROM_CENTRE = np.arange(_POOLED) - (_POOLED - 1) / 2
_PIXEL_OFFSETS = (_FROM_CENTRE + 1j * _FROM_CENTRE[:, None]).ravel().astype(np.complex64)


def find_edges(brightness: np.ndarray, places: np.ndarray) -> Edges:
    """Return the edges of an image at places in (column + row · i), by the structure tensor around each."""
    if min(brightness.shape) < _PATCH or not len(places):
        return Edges(np.zeros(len(places), np.complex64), places)
    patches = sliding_window_view(brightness, (_PATCH, _PATCH))
    tops = (places.imag.round().astype(int) - _PATCH // 2).clip(0, patches.shape[0] - 1)
    lefts = (places.real.round().astype(int) - _PATCH // 2).clip(0, patches.shape[1] - 1)
    values = patches[tops, lefts].reshape(len(places), -1).astype(np.float32)
    gradients = matmul(values, _FILTERS).view(np.complex64)
    energies = gradients.real**2 + gradients.imag**2
    energy = np.einsum("ij->i", energies) + np.float32(1e-3)
    tensor = np.einsum("ij,ij->i", gradients, gradients)
    coherence = np.abs(tensor) / energy
    gradient = np.sqrt(energy) / _POOLED
    votes = unit_vectors(tensor) ** 2 * (coherence**2) ** 2 * (gradient / (gradient + _HALF_GRADIENT))
    centres = lefts + 1j * tops + _PATCH / 2 * (1 + 1j)
    return Edges(votes, centres + np.einsum("ij,j->i", energies, _PIXEL_OFFSETS) / energy)
