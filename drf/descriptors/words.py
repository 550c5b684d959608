"""Bag of visual words: each small patch counts for the nearest of a vocabulary that k-means learned."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..imagery.ortho import Picture
from ..runtime.blas import matmul
from ._view import View

WORDS = 96
SIDE = 5
_LEARNED_FROM = 60_000


def _neighbourhoods(pixels: np.ndarray) -> np.ndarray:
    """The green band around each pixel: (rows, columns, SIDE, SIDE)."""
    return sliding_window_view(np.pad(pixels[..., 1], SIDE // 2, "edge"), (SIDE, SIDE))


def _vectors(neighbourhoods: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """A column per patch: its pattern with the contrast evened out, then its brightness and colour."""
    pattern = np.moveaxis(neighbourhoods, (-2, -1), (0, 1)).astype(np.float32, order="C").reshape(SIDE * SIDE, -1)
    red, green, blue = colours[..., :3].reshape(-1, 3).T.astype(np.float32)
    mean = pattern.mean(0)
    pattern -= mean
    pattern /= np.sqrt((pattern * pattern).sum(0) + 4000)
    return np.vstack([pattern, mean / 100, (red - green) / 25, (blue - green) / 35])


def _nearest(vectors: np.ndarray, vocabulary: np.ndarray) -> np.ndarray:
    closeness = matmul(vectors.T, vocabulary.T)
    closeness -= (vocabulary * vocabulary).sum(1) / 2
    return closeness.argmax(1)


def learn(pictures: Sequence[Picture], rng: np.random.Generator) -> np.ndarray:
    samples = []
    for picture in (each for each in pictures if each.valid.any()):
        drawn = rng.choice(np.flatnonzero(picture.valid), _LEARNED_FROM // len(pictures) + 1)
        where = np.unravel_index(drawn, picture.valid.shape)
        samples.append(_vectors(_neighbourhoods(picture.pixels)[where], picture.pixels[where]))
    vectors = np.hstack(samples)
    vocabulary = vectors[:, rng.choice(vectors.shape[1], WORDS)].T.copy()
    for _ in range(20):
        word = _nearest(vectors, vocabulary)
        # Counting the old centre as a member keeps a word that has won nothing where it is.
        sums = vocabulary + np.array([np.bincount(word, row, WORDS) for row in vectors]).T
        vocabulary = (sums / (np.bincount(word, minlength=WORDS)[:, None] + 1)).astype(np.float32)
    return vocabulary


def describe(view: View) -> dict[str, np.ndarray]:
    neighbourhoods, colours = (
        _neighbourhoods(view.picture.pixels)[:: view.step, :: view.step],
        view.thinned.picture.pixels,
    )
    vocabulary, strips = view.learned["words"], (np.s_[top : top + 8] for top in range(0, len(colours), 8))
    words = np.concatenate([_nearest(_vectors(neighbourhoods[rows], colours[rows]), vocabulary) for rows in strips])
    return {
        f"word{number}_{scale}": column
        for scale, shares in enumerate(view.thinned.histograms(words, len(vocabulary))[:2], 1)
        for number, column in enumerate(np.sqrt(shares).T, 1)
    }
