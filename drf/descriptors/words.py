"""Bag of visual words: each small patch is assigned to the nearest word of a vocabulary that k-means learned."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..imagery.ortho import Picture
from ..runtime.blas import matmul
from ._view import View

# These numbers were set by judgement. Saved vocabularies rely on those that define a patch's vector.
#: The size of the vocabulary.
WORDS = 96
#: The side of a patch, in pixels.
SIDE = 5
#: About how many patches the vocabulary is learned from.
_TRAINING_PATCHES = 60_000
#: The rounds of k-means.
_KMEANS_ROUNDS = 20
#: Added to a pattern's sum of squares before it is normalised, so that noise on flat ground stays faint.
_CONTRAST_FLOOR = 4000
# The differences in brightness, red - green and blue - green that count as much as a full-contrast pattern.
_BRIGHTNESS_UNIT = 100
_RED_UNIT = 25
_BLUE_UNIT = 35
#: Words are assigned to this many rows at a time, to keep the matrix of distances small.
_STRIP_ROWS = 8


def _patches(pixels: np.ndarray) -> np.ndarray:
    """Return the green band around each pixel: (rows, columns, SIDE, SIDE)."""
    padded = np.pad(pixels[..., 1], SIDE // 2, "edge")
    return sliding_window_view(padded, (SIDE, SIDE))


def _vectors(patches: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Return a column per patch: its pattern with normalised contrast, its brightness, and its centre's colour."""
    pattern = np.moveaxis(patches, (-2, -1), (0, 1)).astype(np.float32, order="C")
    pattern = pattern.reshape(SIDE * SIDE, -1)
    red, green, blue = colours[..., :3].reshape(-1, 3).T.astype(np.float32)
    mean = pattern.mean(0)
    pattern -= mean
    pattern /= np.sqrt((pattern * pattern).sum(0) + _CONTRAST_FLOOR)
    return np.vstack([pattern, mean / _BRIGHTNESS_UNIT, (red - green) / _RED_UNIT, (blue - green) / _BLUE_UNIT])


def _nearest_words(vectors: np.ndarray, vocabulary: np.ndarray) -> np.ndarray:
    """Return the number of the word nearest to each column of `vectors`."""
    # The word w that is nearest to v has the largest v·w - |w|² / 2.
    closeness = matmul(vectors.T, vocabulary.T)
    closeness -= (vocabulary * vocabulary).sum(1) / 2
    return closeness.argmax(1)


def learn(pictures: Sequence[Picture], rng: np.random.Generator) -> np.ndarray:
    """Return the vocabulary, with a row per word, by k-means on random patches."""
    samples = []
    for picture in pictures:
        if not picture.valid.any():
            continue
        drawn = rng.choice(np.flatnonzero(picture.valid), _TRAINING_PATCHES // len(pictures) + 1)
        centres = np.unravel_index(drawn, picture.valid.shape)
        samples.append(_vectors(_patches(picture.pixels)[centres], picture.pixels[centres]))
    vectors = np.hstack(samples)
    vocabulary = vectors[:, rng.choice(vectors.shape[1], WORDS)].T.copy()
    for _ in range(_KMEANS_ROUNDS):
        words = _nearest_words(vectors, vocabulary)
        sums = np.array([np.bincount(words, row, WORDS) for row in vectors]).T
        counts = np.bincount(words, minlength=WORDS)[:, None]
        # The old centre counts as a member, so that a word without patches stays where it is.
        vocabulary = ((vocabulary + sums) / (counts + 1)).astype(np.float32)
    return vocabulary


def describe(view: View) -> dict[str, np.ndarray]:
    """Return the square root of each word's share of the patches, at the two finer scales."""
    patches = _patches(view.picture.pixels)[:: view.step, :: view.step]
    colours = view.subsampled.picture.pixels
    vocabulary = view.learned["words"]
    strips = []
    for top in range(0, len(colours), _STRIP_ROWS):
        rows = slice(top, top + _STRIP_ROWS)
        strips.append(_nearest_words(_vectors(patches[rows], colours[rows]), vocabulary))
    histograms = view.subsampled.histograms(np.concatenate(strips), len(vocabulary))
    columns = {}
    for scale, shares in enumerate(histograms[:2], 1):
        for number, column in enumerate(np.sqrt(shares).T, 1):
            columns[f"word{number}_{scale}"] = column
    return columns
