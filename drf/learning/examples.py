"""Labelled pictures to learn from, and what a training run reports."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..arrays import enlarge
from ..errors import DrfError
from ..geometry.scores import Overlap
from ..imagery.ortho import Picture
from ..labels.site_files import LABEL_SITE
from ..models.model import Model

NO_STRUCTURE = "No structure is labelled on the imagery. Check the labels' position, CRS and positive values."


@dataclass(frozen=True)
class Example:
    """A picture with its labels. Each array has a value per pixel."""

    picture: Picture
    #: 0 for background, and a number of its own for each structure.
    instances: np.ndarray
    #: Where `instances` is known to be right, as structure or as background.
    known: np.ndarray
    #: Whether the labels only say which sites of `LABEL_SITE` pixels touch a structure.
    is_site_grid: bool
    #: The pixels that belong to this example, labelled or not. The rest is context.
    ground: np.ndarray

    @property
    def known_structures(self) -> np.ndarray:
        """A mask of the pixels that are known to be structure."""
        return self.known & (self.instances > 0)

    def padded(self, unit: int, at_least: int = 0) -> "Example":
        """Return the example padded with no-data, to a multiple of `unit` pixels and to `at_least` pixels."""
        picture = self.picture.padded(unit, at_least)
        padding = [(0, new - old) for new, old in zip(picture.valid.shape, self.known.shape, strict=True)]
        instances = np.pad(self.instances, padding)
        known = np.pad(self.known, padding)
        ground = np.pad(self.ground, padding)
        return Example(picture, instances, known, self.is_site_grid, ground)


def chip_example(picture: Picture, labels: np.ndarray, positive: Collection[int]) -> Example:
    """Return a chip as an example, cropped to whole sites. Sites whose label is in `positive` are structures."""
    is_structure = np.isin(labels, list(positive))
    instances = enlarge(is_structure.astype(np.uint8), LABEL_SITE)
    rows, columns = instances.shape
    cropped = Picture(picture.pixels[:rows, :columns], picture.valid[:rows, :columns])
    return Example(cropped, instances, known=cropped.valid, is_site_grid=True, ground=cropped.valid)


def check_both_classes(examples: list[Example]) -> None:
    """Raise DrfError unless the examples hold both structure and background."""
    if not any(example.known_structures.any() for example in examples):
        raise DrfError(NO_STRUCTURE)
    if not any((example.instances[example.known] == 0).any() for example in examples):
        raise DrfError("The labels hold one class only: all is structure. Include some ground without structures.")


@dataclass(frozen=True)
class TrainingResult:
    """A trained model, and what the report says about it."""

    model: Model
    #: The scores on held-out ground. A model that is trained from scratch has none before.
    before: Overlap | None
    after: Overlap
    #: The learning curve: its axes' titles, and its points.
    axes: tuple[str, str]
    curve: list[tuple[float, float]]
    #: Sentences for the user about choices that training made.
    remarks: list[str]
