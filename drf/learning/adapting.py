"""Teaching the default network from examples that a better model has labelled."""

from dataclasses import replace

import numpy as np

from ..geometry.scores import Overlap
from ..models.network import NetworkModel
from ..network.architecture import STRIDE
from ..network.losses import site_loss
from ..network.targets import targets
from ..progress import Progress
from ..runtime.workers import Workers
from .descent import Descent
from .examples import Example, TrainingResult
from .holdout import hold_out, scores
from .mosaics import Mosaic, Mosaics
from .shortcuts import with_shortcuts

#: The number of steps, and how many a small sample gets for each example. Set for the time that they take.
MAX_STEPS = 1000
_STEPS_PER_EXAMPLE = 50


def _loss_gradient(mosaic: Mosaic, logits: np.ndarray) -> np.ndarray:
    _, gradient = site_loss(logits, *targets(mosaic.instances, mosaic.known))
    return gradient


def teach(
    default: NetworkModel, untaught: NetworkModel, examples: list[Example], workers: Workers, progress: Progress
) -> TrainingResult:
    """Return the taught model if it follows the teacher better than `default` on held-out ground, or else `default`.

    `untaught` is `default` with the card that a taught model should have.
    """
    training, held_out = hold_out(examples)

    def score(model: NetworkModel) -> Overlap:
        return scores(model, held_out)[0]

    with workers.threads() as (executor, _):
        before = score(default)
        curve = [(0.0, before.iou)]
        model = default
        if before.true and any(example.known_structures.any() for example in training):
            steps = min(MAX_STEPS, _STEPS_PER_EXAMPLE * len(examples))
            descent = Descent(Mosaics(training), _loss_gradient, steps, seed=0)
            model, later_curve = descent.run(replace(untaught, shortcuts=None), score, executor, progress)
            curve += later_curve
            if old := default.shortcuts:
                pictures = [example.picture.padded(STRIDE).pixels for example in examples]
                model = with_shortcuts(model, old.scout, old.scout_weights, old.gates, pictures)
        after = score(model)

    axes = ("step", "IoU with precise on held-out ground")
    if after.iou > before.iou:
        remark = "The scores say how closely each model follows precise, not how right it is."
        return TrainingResult(model, before, after, axes, curve, [remark])
    cause = "Teaching did not bring the model closer to precise" if before.true else "The sample has too few buildings"
    remark = f"{cause}, so the model is the footprints preset, unchanged."
    progress.warn(remark)
    return TrainingResult(default, before, before, axes, curve, [remark])
