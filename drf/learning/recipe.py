"""The options of a training run, and its two entry points: a raster with labels, or prepared examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..encoder.encoder import Encoder
from ..errors import DrfError
from ..geometry.ground import Shapes
from ..imagery.grid import SITE_GRID, GridRule
from ..imagery.ortho import Ortho
from ..imagery.radiometry import RGB
from ..imagery.source import Source
from ..labels.layers import Labels
from ..models.file import choose_model
from ..models.head import HeadModel
from ..models.model import Card
from ..models.network import NetworkModel
from ..models.pixels import found_pixels
from ..network.architecture import STRIDE
from ..options import BASIS, METHOD, PRESET, SEED, STEPS, SUPPORT, TRAINING_DESCRIPTORS
from ..progress import SILENT, Progress
from ..runtime.workers import ALL_CORES, Workers
from ..sites.supports import Support
from .descriptors import train_descriptors
from .examples import Example, TrainingResult, check_both_classes
from .network import fine_tune
from .partial import are_buildings, with_background
from .sampling import Sampler

# How far the progress bar has come when the examples are read, and when the starting model has run on them.
_READ_PROGRESS = 0.05
_PREPARED_PROGRESS = 0.08


@dataclass(frozen=True)
class Recipe:
    """The options of a training run, as `options.py` declares them."""

    method: str = METHOD.default
    seed: int = SEED.default
    #: For the network: how long to train, and the preset or else the model file to start from.
    steps: int = STEPS.default
    preset: str = PRESET.default
    start: str | Path | None = None
    #: For descriptors.
    descriptors: Sequence[str] = TRAINING_DESCRIPTORS.default
    support: str = SUPPORT.default
    site_size: int | None = None
    stride: int | None = None
    basis: str = BASIS.default
    near_infrared: bool = False
    #: Not an option: the job opens it if `needs_encoder`.
    encoder: Encoder | None = None

    def __post_init__(self) -> None:
        if self.near_infrared and self.method == "network":
            raise DrfError("Only the descriptors method uses near-infrared.")
        if self.preset != PRESET.default and self.method != "network":
            raise DrfError(f"The descriptors method cannot start from {self.preset}. Choose the descriptor encoder.")

    @classmethod
    def of(cls, usual_method: str, **options: Any) -> "Recipe":
        """Return a recipe from the options that are not None or False.

        If no method is given, an option that belongs to one method selects it. Failing that, it is `usual_method`.

        >>> Recipe.of("network", stride=None, near_infrared=False).method, Recipe.of("network", stride=4).method
        ('network', 'descriptors')
        """
        given = {name: value for name, value in options.items() if value is not None and value is not False}
        network_options = given.keys() & {"steps", "preset", "start"}
        descriptor_options = given.keys() - network_options - {"method", "seed"}
        if descriptor_options:
            given.setdefault("method", "descriptors")
        elif network_options:
            given.setdefault("method", "network")
        else:
            given.setdefault("method", usual_method)
        return cls(**given)

    @property
    def channels(self) -> tuple[str, ...]:
        return (*RGB, "nir") if self.near_infrared else RGB

    @property
    def needs_encoder(self) -> bool:
        if self.method == "descriptors":
            return "encoder" in self.descriptors
        return isinstance(self.starting_model(), HeadModel)

    def starting_model(self) -> NetworkModel:
        """Return the network to fine-tune: that in the file `start`, or else the preset."""
        model = choose_model(self.preset, self.start)
        if not isinstance(model, NetworkModel):
            raise DrfError(f"{self.start} is not a network model, so training cannot start from it.")
        return replace(model, encoder=self.encoder) if isinstance(model, HeadModel) else model


def _with_tokens(examples: list[Example], start: NetworkModel, workers: Workers, progress: Progress) -> list[Example]:
    """Return the examples with the encoder's tokens, if the model takes those."""
    if not isinstance(start, HeadModel):
        return examples

    def encode(example: Example) -> Example:
        padded = example.padded(STRIDE)
        return replace(padded, picture=start.encoded(padded.picture))

    return list(workers.map(encode, examples, progress))


def train_on_examples(
    examples: list[Example],
    recipe: Recipe,
    source: str,
    workers: Workers = ALL_CORES,
    progress: Progress = SILENT,
    buildings: bool = True,
    grid: GridRule = SITE_GRID,
) -> TrainingResult:
    """Train a model by the recipe's method.

    `source` names the data in the model's credits. `buildings` says whether the labels are buildings; see `fine_tune`.
    `grid` is that of the examples. The model keeps it, since training at one pixel size spoils a network for others.
    """
    check_both_classes(examples)
    if recipe.method == "descriptors":
        card = Card(channels=recipe.channels, credits=f"Trained on {source}.")
        quadratic = recipe.basis == "quadratic"
        support = Support.from_name(recipe.support, recipe.site_size, recipe.stride)
        return train_descriptors(
            examples, card, support, recipe.descriptors, recipe.encoder, quadratic, recipe.seed, workers, progress
        )
    descriptors_chosen = set(recipe.descriptors) != set(TRAINING_DESCRIPTORS.default)
    if descriptors_chosen or recipe.support != SUPPORT.default or recipe.site_size:
        progress.warn("The network uses no descriptors or support. To use them, choose the descriptors method.")
    start = recipe.starting_model()
    if examples[0].picture.tokens is None:
        examples = _with_tokens(examples, start, workers, progress.part(0, 0))
    card = replace(start.card, grid=grid, credits=f"Fine-tuned on {source}. {start.card.credits}")
    return fine_tune(replace(start, card=card), examples, buildings, recipe.steps, recipe.seed, workers, progress)


def train_on_raster(
    source: Source,
    labels: Labels,
    area: Shapes | None,
    recipe: Recipe,
    workers: Workers = ALL_CORES,
    progress: Progress = SILENT,
) -> TrainingResult:
    """Cut examples from a raster, and train a model on them.

    Within `area`, all that is not labelled is background. Without one, the labels may be a scattered few, and the
    starting model helps to decide which other ground is background.
    """
    start = recipe.starting_model()
    is_network = recipe.method == "network"
    rule = start.card.grid if is_network and not labels.is_site_grid else SITE_GRID
    ortho = Ortho(source, rule, recipe.channels, [area] if area else [])
    sampler = Sampler(ortho, labels, complete=bool(area))
    windows = sampler.windows(np.random.default_rng(recipe.seed))
    candidates = workers.map(sampler.example, windows, progress.part(0, _READ_PROGRESS))
    examples = [example for example in candidates if example.ground.any()]
    if is_network:
        examples = _with_tokens(examples, start, workers, progress.part(_READ_PROGRESS, _PREPARED_PROGRESS))
    looks_like_buildings = True
    if examples and not labels.is_site_grid:

        def find_buildings(example: Example) -> np.ndarray:
            rgb = replace(example.picture, pixels=example.picture.pixels[..., :3])
            return found_pixels(start, rgb)

        found = list(workers.map(find_buildings, examples, progress.part(_READ_PROGRESS, _PREPARED_PROGRESS)))
        looks_like_buildings = are_buildings(examples, found)
    buildings = looks_like_buildings or bool(area)
    if examples and not area and not labels.is_site_grid:
        # A descriptor model learns nothing from unlabelled ground, so it needs distant background too.
        far = recipe.method == "descriptors"
        examples = [
            with_background(example, mask if buildings else None, far)
            for example, mask in zip(examples, found, strict=True)
        ]
        if buildings:
            progress.note("No area was given, so buildings without a label are left as they are.")
        else:
            progress.note("The labels do not look like buildings, so the ground around them is learned as background.")
    training_progress = progress.part(_PREPARED_PROGRESS, 1)
    grid = rule.fixed_at(ortho.grid.target_metres)
    result = train_on_examples(examples, recipe, "the user's own labels", workers, training_progress, buildings, grid)
    card = replace(result.model.card, buildings=looks_like_buildings and start.card.buildings)
    return replace(result, model=replace(result.model, card=card))  # type: ignore[type-var]
