"""Training batches for the network. Random crops are laid side by side, so that a batch is one picture."""

from dataclasses import dataclass

import numpy as np

from ..arrays import dilate, reduce_cells
from ..imagery.ortho import GREY, Picture
from ..labels.site_files import LABEL_SITE
from ..network.architecture import PATCH
from .examples import Example

# These numbers were set by judgement.
#: The side of a crop, in pixels.
CROP = 96
#: The crops in a mosaic, down and across.
ROWS = 3
COLUMNS = 4
#: Pixels this near a crop's edge are not learned from, since an unrelated crop lies beside them.
_SEAM = 4
#: The sampling weight of any patch of an example's ground. A labelled patch has 1 more.
_GROUND_WEIGHT = 0.1
#: The further weight of a labelled patch on or next to a structure.
_STRUCTURE_WEIGHT = 2
#: The range of a crop's corner, in pixels from that of the chosen patch. It keeps the patch away from the edges.
_CORNER_OFFSETS = (-CROP * 2 // 3, -CROP // 6)

# The standard deviations of the random changes to a crop's colours, also set by judgement.
#: Of the logarithm of the gamma.
_GAMMA_SIGMA = 0.12
#: Of the logarithm of the contrast, for all bands together.
_CONTRAST_SIGMA = 0.1
#: Of the same, for each band.
_BAND_CONTRAST_SIGMA = 0.02
#: Of each band's brightness, on the scale of 0 to 255.
_BAND_BRIGHTNESS_SIGMA = 6


@dataclass(frozen=True)
class Mosaic:
    """One training batch, or one crop of it. `instances` and `known` are as in an `Example`."""

    picture: Picture
    instances: np.ndarray
    known: np.ndarray
    #: Ground without labels that is not held out either.
    unlabelled: np.ndarray


def _sampling_weights(example: Example) -> np.ndarray:
    """Return, per patch of `LABEL_SITE` pixels, its relative chance of having a crop drawn around it."""
    ground = reduce_cells(np.logical_or, example.ground, LABEL_SITE)
    known = reduce_cells(np.logical_or, example.known, LABEL_SITE)
    built = reduce_cells(np.logical_or, example.known_structures, LABEL_SITE)
    return _GROUND_WEIGHT * ground + known * (1 + _STRUCTURE_WEIGHT * dilate(built, 1))


def _jitter_colours(pixels: np.ndarray, valid: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the pixels with a random gamma, contrast and tint. No-data stays grey."""
    gamma = np.exp(rng.normal(0, _GAMMA_SIGMA))
    contrast = np.exp(rng.normal(0, _CONTRAST_SIGMA) + rng.normal(0, _BAND_CONTRAST_SIGMA, (3, 1)))
    brightness = rng.normal(0, _BAND_BRIGHTNESS_SIGMA, (3, 1))
    levels = (np.arange(256) / 255) ** gamma * 255
    levels = (levels - GREY) * contrast + GREY + brightness
    lookup_tables = levels.clip(0, 255).astype(np.uint8)
    bands = [np.where(valid, table.take(pixels[..., band]), GREY) for band, table in enumerate(lookup_tables)]
    return np.dstack(bands)


def _lay_out(crops: list[np.ndarray]) -> np.ndarray:
    """Return `ROWS` × `COLUMNS` crops as one image, filled row by row."""
    rows = [np.hstack(crops[start : start + COLUMNS]) for start in range(0, len(crops), COLUMNS)]
    return np.vstack(rows)


class Mosaics:
    """Draws random mosaics from examples, favouring labelled ground and structures."""

    def __init__(self, examples: list[Example]) -> None:
        self._examples = [example.padded(LABEL_SITE, at_least=CROP) for example in examples]
        weights = [_sampling_weights(example) for example in self._examples]
        # The patches of all examples are numbered in one sequence.
        self._patches_across = [grid.shape[1] for grid in weights]
        self._first_patches = np.cumsum([0, *(grid.size for grid in weights)])
        self._cumulative_weights = np.cumsum(np.concatenate([grid.ravel() for grid in weights]))

    def _draw_position(self, rng: np.random.Generator) -> tuple[Example, int, int]:
        """Return an example, and the top row and left column of a crop in it."""
        drawn = rng.random() * self._cumulative_weights[-1]
        patch = np.searchsorted(self._cumulative_weights, drawn, "right")
        number = int(np.searchsorted(self._first_patches, patch, "right")) - 1
        example = self._examples[number]
        row_and_column = divmod(patch - self._first_patches[number], self._patches_across[number])
        corner = np.array(row_and_column) * LABEL_SITE + rng.integers(*_CORNER_OFFSETS, 2)
        corner = corner.clip(0, np.subtract(example.known.shape, CROP))
        if example.is_site_grid or example.picture.tokens is not None:  # their sites and patches must stay whole
            corner = corner // LABEL_SITE * LABEL_SITE
        top, left = corner
        return example, top, left

    def _draw_crop(self, rng: np.random.Generator) -> Mosaic:
        """Return one crop, randomly turned, flipped and recoloured."""
        example, top, left = self._draw_position(rng)
        quarter_turns = int(rng.integers(4))
        row_step = int(rng.choice([-1, 1]))
        tokens = example.picture.tokens
        if tokens is not None:
            tokens = tokens[top // PATCH : (top + CROP) // PATCH, left // PATCH : (left + CROP) // PATCH]
            # A token says what lies where within its patch, so it cannot be turned.
            quarter_turns = 0
            row_step = 1

        def crop(image: np.ndarray) -> np.ndarray:
            return np.rot90(image[top : top + CROP, left : left + CROP], quarter_turns)[::row_step]

        valid = crop(example.picture.valid)
        pixels = _jitter_colours(crop(example.picture.pixels), valid, rng)
        inner = np.zeros((CROP, CROP), bool)
        inner[_SEAM:-_SEAM, _SEAM:-_SEAM] = True
        known = crop(example.known)
        unlabelled = crop(example.ground) & ~known & inner
        if not example.is_site_grid:
            known = known & inner
        return Mosaic(Picture(pixels, valid, tokens), crop(example.instances), known, unlabelled)

    def draw(self, rng: np.random.Generator) -> Mosaic:
        """Return a mosaic of new random crops."""
        crops = [self._draw_crop(rng) for _ in range(ROWS * COLUMNS)]
        pictures = [crop.picture for crop in crops]
        tokens = [picture.tokens for picture in pictures if picture.tokens is not None]
        return Mosaic(
            picture=Picture(
                pixels=_lay_out([picture.pixels for picture in pictures]),
                valid=_lay_out([picture.valid for picture in pictures]),
                tokens=_lay_out(tokens) if tokens else None,
            ),
            instances=_lay_out([crop.instances for crop in crops]),
            known=_lay_out([crop.known for crop in crops]),
            unlabelled=_lay_out([crop.unlabelled for crop in crops]),
        )
