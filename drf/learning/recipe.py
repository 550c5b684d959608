"""How to train, and training by that recipe: on a raster with labels, or on ready examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import DrfError
from ..geometry.ground import Shapes
from ..imagery.ortho import Ortho, Picture
from ..imagery.radiometry import RGB
from ..imagery.source import Source
from ..labels.layers import Labels
from ..models.file import choose_model
from ..models.model import Card
from ..models.network import NetworkModel
from ..models.pixels import found_pixels
from ..options import BASIS, METHOD, SEED, STEPS, SUPPORT, TRAINING_DESCRIPTORS
from ..progress import SILENT, Progress
from ..runtime.workers import ALL_CORES, Workers
from ..sites.supports import Support
from .descriptors import train_descriptors
from .examples import Example, TrainingResult, check_both_classes
from .network import fine_tune
from .partial import are_buildings, with_background
from .sampling import Sampler


@dataclass(frozen=True)
class Recipe:
    method: str = METHOD.default
    seed: int = SEED.default
    #: For the network: how long to train, and the model file to start from instead of the footprints preset.
    steps: int = STEPS.default
    start: str | Path | None = None
    #: For descriptors.
    descriptors: Sequence[str] = TRAINING_DESCRIPTORS.default
    support: str = SUPPORT.default
    site_size: int | None = None
    stride: int | None = None
    basis: str = BASIS.default
    near_infrared: bool = False

    def __post_init__(self) -> None:
        if self.near_infrared and self.method == "network":
            raise DrfError("Only the descriptors method uses near-infrared.")

    @classmethod
    def of(cls, usual_method: str, **options: Any) -> "Recipe":
        """Take the options that are not None or False. Without a method, one that only one method has chooses it.

        >>> Recipe.of("network", stride=None, near_infrared=False).method, Recipe.of("network", stride=4).method
        ('network', 'descriptors')
        """
        given = {name: value for name, value in options.items() if value is not None and value is not False}
        if given.keys() - {"method", "seed", "steps", "start"}:
            usual_method = "descriptors"
        elif given.keys() & {"steps", "start"}:
            usual_method = "network"
        return cls(**{"method": usual_method, **given})

    @property
    def channels(self) -> tuple[str, ...]:
        return (*RGB, "nir") if self.near_infrared else RGB

    def starting_model(self) -> NetworkModel:
        model = choose_model(path=self.start)
        if not isinstance(model, NetworkModel):
            raise DrfError(f"{self.start} is not a network model, so training cannot start from it.")
        return model


def train_on_examples(
    examples: list[Example],
    recipe: Recipe,
    source: str,
    workers: Workers = ALL_CORES,
    progress: Progress = SILENT,
    buildings: bool = True,
) -> TrainingResult:
    """`source` names the data in the model's credits."""
    check_both_classes(examples)
    if recipe.method == "descriptors":
        card, quadratic = Card(channels=recipe.channels, credits=f"Trained on {source}."), recipe.basis == "quadratic"
        support = Support.from_name(recipe.support, recipe.site_size, recipe.stride)
        return train_descriptors(examples, card, support, recipe.descriptors, quadratic, recipe.seed, workers, progress)
    if (
        set(recipe.descriptors) != set(TRAINING_DESCRIPTORS.default)
        or recipe.support != SUPPORT.default
        or recipe.site_size
    ):
        progress.warn("The network uses no descriptors or support. To use them, choose the descriptors method.")
    start = recipe.starting_model()
    card = replace(start.card, credits=f"Fine-tuned on {source}. {start.card.credits}")
    return fine_tune(replace(start, card=card), examples, buildings, recipe.steps, recipe.seed, workers, progress)


def train_on_raster(
    source: Source,
    labels: Labels,
    area: Shapes | None,
    recipe: Recipe,
    workers: Workers = ALL_CORES,
    progress: Progress = SILENT,
) -> TrainingResult:
    """Within `area`, all that is not labelled is background. Without one, the labels may be a scattered few."""
    start = recipe.starting_model()
    wanted = start.card.pixel_size if recipe.method == "network" else Card().pixel_size
    sampler = Sampler(Ortho(source, wanted, recipe.channels, [area] if area else []), labels, bool(area))
    windows = sampler.windows(np.random.default_rng(recipe.seed))
    examples = [each for each in workers.map(sampler.example, windows, progress.part(0, 0.05)) if each.ground.any()]
    buildings = True
    if examples and not area and not labels.coarse:

        def look(example: Example) -> np.ndarray:
            return found_pixels(start, Picture(example.picture.pixels[..., :3], example.picture.valid))

        found = list(workers.map(look, examples, progress.part(0.05, 0.08)))
        buildings, far = are_buildings(examples, found), recipe.method == "descriptors"
        examples = [
            with_background(each, seen if buildings else None, far) for each, seen in zip(examples, found, strict=True)
        ]
        progress.note(
            "No area was given, so buildings without a label are left as they are."
            if buildings
            else "The labels do not look like buildings, so the ground around them is learned as background."
        )
    return train_on_examples(examples, recipe, "the user's own labels", workers, progress.part(0.08, 1), buildings)
