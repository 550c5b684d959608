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
    picture: Picture
    #: Per pixel: 0 for background, and a number of its own for each structure.
    instances: np.ndarray
    #: Where `instances` can be believed.
    known: np.ndarray
    #: The labels only say which sites of `LABEL_SITE` pixels touch a structure.
    coarse: bool
    #: The pixels that belong to this example, labelled or not. The rest is context.
    ground: np.ndarray

    def padded(self, unit: int, at_least: int = 0) -> "Example":
        """Grown with no-data to a multiple of `unit` pixels."""
        picture = self.picture.padded(unit, at_least)
        padding = [(0, new - old) for new, old in zip(picture.valid.shape, self.known.shape, strict=True)]
        instances, known, ground = (np.pad(each, padding) for each in (self.instances, self.known, self.ground))
        return Example(picture, instances, known, self.coarse, ground)


def chip_example(picture: Picture, labels: np.ndarray, positive: Collection[int]) -> Example:
    instances = enlarge(np.isin(labels, list(positive)).astype(np.uint8), LABEL_SITE)
    rows, columns = instances.shape
    whole_sites = Picture(picture.pixels[:rows, :columns], picture.valid[:rows, :columns])
    return Example(whole_sites, instances, whole_sites.valid, coarse=True, ground=whole_sites.valid)


def check_both_classes(examples: list[Example]) -> None:
    if not any((each.instances[each.known] > 0).any() for each in examples):
        raise DrfError(NO_STRUCTURE)
    if not any((each.instances[each.known] == 0).any() for each in examples):
        raise DrfError("The labels hold one class only: all is structure. Include some ground without structures.")


@dataclass(frozen=True)
class TrainingResult:
    model: Model
    #: On ground that was not learned from. A model that starts from nothing has no score before.
    before: Overlap | None
    after: Overlap
    #: The learning curve: its axes' titles, and its points.
    axes: tuple[str, str]
    curve: list[tuple[float, float]]
    remarks: list[str]
