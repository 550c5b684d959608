"""The training job: a raster and labels, or ready examples, become a model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .chips import found_pixels
from .choices import BASES, GENERAL_DESCRIPTORS, METHODS, SUPPORTS, TRAINING_STEPS
from .errors import DrfError
from .ground import Shapes
from .imagery.ortho import Ortho, Picture
from .imagery.radiometry import RGB
from .imagery.source import Source
from .labels import Labels
from .learning.descriptors import train_descriptors
from .learning.examples import Example, Trained, check_both_classes
from .learning.network import fine_tune
from .learning.partial import are_buildings, with_background
from .learning.sampling import Sampler
from .models.file import choose_model, save_model
from .models.model import Card
from .models.network import NetworkModel
from .output.publication import Publication
from .parallel import ALL_CORES, Workers
from .progress import SILENT, Progress
from .reports import write_training
from .sites.supports import Support


@dataclass(frozen=True)
class Recipe:
    method: str = METHODS[0]
    seed: int = 0
    #: For the network: how long to train, and the model file to start from instead of the footprints preset.
    steps: int = TRAINING_STEPS
    start: str | None = None
    #: For descriptors.
    descriptors: tuple[str, ...] = GENERAL_DESCRIPTORS
    support: str = SUPPORTS[0]
    site_size: int | None = None
    stride: int | None = None
    basis: str = BASES[0]
    near_infrared: bool = False

    def __post_init__(self) -> None:
        if self.method not in METHODS or self.basis not in BASES:
            raise DrfError(f"The method is one of {', '.join(METHODS)}, and the basis one of {', '.join(BASES)}.")
        if self.steps < 1 or self.seed < 0:
            raise DrfError("The number of steps must be at least 1, and the seed at least 0.")
        if self.near_infrared and self.method == "network":
            raise DrfError("Only the descriptors method uses near-infrared.")

    @classmethod
    def of(cls, given: dict[str, Any], usual_method: str = METHODS[0]) -> "Recipe":
        """Where no method is given, a setting that only one method has chooses it."""
        implied = "network" if given.keys() & {"steps", "start"} else usual_method
        for_descriptors = given.keys() - {"method", "seed", "steps", "start"}
        return cls(**{"method": "descriptors" if for_descriptors else implied, **given})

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
) -> Trained:
    """`source` names the data in the model's credits."""
    check_both_classes(examples)
    if recipe.method == "descriptors":
        card, quadratic = Card(channels=recipe.channels, credits=f"Trained on {source}."), recipe.basis == "quadratic"
        support = Support.named(recipe.support, recipe.site_size, recipe.stride)
        return train_descriptors(examples, card, support, recipe.descriptors, quadratic, recipe.seed, workers, progress)
    if set(recipe.descriptors) != set(GENERAL_DESCRIPTORS) or recipe.support != SUPPORTS[0] or recipe.site_size:
        progress.warn("The network uses no descriptors or support. To use them, choose the descriptors method.")
    start = recipe.starting_model()
    card = replace(start.card, credits=f"Fine-tuned on {source}. {start.card.credits}")
    return fine_tune(replace(start, card=card), examples, buildings, recipe.steps, recipe.seed, workers, progress)


def train(
    source: Source,
    labels: Labels,
    area: Shapes | None,
    recipe: Recipe,
    workers: Workers = ALL_CORES,
    progress: Progress = SILENT,
) -> Trained:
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


def publish(trained: Trained, output: str | Path, report: str | Path | None, data: str) -> dict[str, float]:
    """Write the model and perhaps a report that names `data`, and return the held-out scores."""
    with Publication() as outputs:
        with outputs.file(output) as draft:
            save_model(trained.model, draft)
        if report:
            with outputs.file(report) as draft:
                write_training(draft, trained, data)
    before = {"iou_before": trained.before.iou} if trained.before else {}
    return {**before, "iou": trained.after.iou}
