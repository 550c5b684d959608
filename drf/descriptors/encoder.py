"""The tokens of a pretrained vision transformer, averaged over each site."""

import numpy as np

from ..encoder.encoder import CHANNELS
from ..network.architecture import PATCH
from ._view import View

#: The tokens after so many layers are averaged. Chosen by cross-validation on Kumar and Hebert's training images,
#: where the last layer alone found a sixth fewer structures.
DEPTHS = (4, 6, 8, 10, 12)


def describe(view: View) -> dict[str, np.ndarray]:
    """Return `token1_1` to `token768_1`. There is one scale, since each token has seen its whole window."""
    if view.encoder:
        tokens = view.encoder.tokens(view.picture, DEPTHS)
        means = view.cell_means(tokens.reshape(*tokens.shape[:2], len(DEPTHS), CHANNELS).mean(2), PATCH)
    else:  # a model file's shapes are checked without the weights
        means = np.zeros((view.cut.sites.count, CHANNELS), np.float32)
    return {f"token{number}_1": column for number, column in enumerate(means.T, 1)}
