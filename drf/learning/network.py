"""Fine-tuning a network model on examples, in NumPy."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import enlarge, sigmoid
from ..labels.site_files import LABEL_SITE, majority_per_site
from ..models.network import NetworkModel
from ..network.architecture import SITE
from ..network.losses import site_loss, touch_loss
from ..network.optimiser import Adam
from ..network.passes import backward, forward
from ..network.targets import site_means, targets
from ..network.tiles import Tiles
from ..progress import Progress
from ..runtime.workers import Workers
from .examples import Example, TrainingResult
from .holdout import hold_out, scores
from .mosaics import Mosaic, Mosaics

RATE = 0.005
#: Outlines learned from one set of labels are sharper than those of the preset, which blends many.
WALL = 0.55
#: A step is always this many mosaics, so that the number of cores does not change the model.
SHARDS = 2
_CHECKS = 8
#: The weight of unlabelled ground, where the starting model's view stands in for labels, or else background does.
_ANCHOR, _PRIOR = 0.5, 0.05
#: On a little held-out ground, a smaller loss of IoU than this is noise.
_NOISE = 0.03
#: Held-out ground lies among the labels and flatters a model that has overfitted them, by up to this much.
_CLEARLY = 0.06


def _starting_view(start: NetworkModel, mosaic: Mosaic) -> np.ndarray:
    return sigmoid(forward(start.layers, start.weights, mosaic.pixels))


def _gradient_for_sites(start: NetworkModel, mosaic: Mosaic, logits: np.ndarray) -> np.ndarray:
    side, touched, known = LABEL_SITE // SITE, majority_per_site(mosaic.instances > 0), majority_per_site(mosaic.known)
    # Such labels say nothing of outlines, so those stay as they were, and a site among its like is filled.
    wanted, weights, around = _starting_view(start, mosaic), np.full(logits.shape, 0.2, np.float32), np.pad(touched, 1)
    filled = touched & around[2:, 1:-1] & around[:-2, 1:-1] & around[1:-1, 2:] & around[1:-1, :-2]
    wanted[..., 0], weights[..., 0] = 1, 0.05 * enlarge(filled & known, side)
    gradient = site_loss(logits, wanted, weights)[1] * 0.3
    gradient[..., 0] += touch_loss(logits[..., 0], touched.astype(np.float32), known.astype(np.float32), side)[1]
    return gradient


def _gradient_for_outlines(start: NetworkModel, mosaic: Mosaic, logits: np.ndarray, buildings: bool) -> np.ndarray:
    gradient = site_loss(logits, *targets(mosaic.instances, mosaic.known))[1]
    if (unlabelled := site_means(mosaic.unlabelled) == 1).any():
        # Without Dice, which would push the soft targets to 0 and 1.
        weight, wanted = (_ANCHOR, _starting_view(start, mosaic)[unlabelled]) if buildings else (_PRIOR, 0)
        gradient[unlabelled] = weight / unlabelled.size * (sigmoid(logits[unlabelled]) - wanted)
    return gradient


def fine_tune(
    start: NetworkModel,
    examples: list[Example],
    buildings: bool,
    steps: int,
    seed: int,
    workers: Workers,
    progress: Progress,
) -> TrainingResult:
    """`buildings` says whether the starting model's view of unlabelled ground is worth keeping."""
    start = replace(start, shortcuts=None)  # they would skip whatever the new labels teach
    learning, held = hold_out(examples)
    mosaics, adam, coarse = Mosaics(learning), Adam(start.weights), examples[0].coarse
    gradient_for = _gradient_for_sites if coarse else partial(_gradient_for_outlines, buildings=buildings)

    def gradients(step: int, shard: int) -> list[np.ndarray]:
        mosaic, tape = mosaics.draw(np.random.default_rng([seed, step, shard])), list[Tiles]()
        logits = forward(start.layers, adam.weights, mosaic.pixels, tape)
        return backward(start.layers, adam.weights, mosaic.pixels, tape, gradient_for(start, mosaic, logits))

    with workers.threads() as (executor, _):
        before = scores(start, held)[0]
        curve = [(0.0, before.iou)]
        for step in range(1, steps + 1):
            progress.report((step - 1) / steps)
            shards = executor.map(partial(gradients, step), range(SHARDS))
            rate = RATE * min(step / 20, (1 + math.cos(math.pi * (step - 1) / steps)) / 2)
            adam.step([np.add(*parts) for parts in zip(*shards, strict=True)], rate)
            if step % math.ceil(steps / _CHECKS) == 0 or step == steps:
                curve.append((step, scores(replace(start, weights=adam.weights), held)[0].iou))
        model, remarks = replace(start, weights=adam.weights), []
        if not buildings or not (coarse or any((each.ground & ~each.known).any() for each in examples)):
            # The user's labels alone now say what an object is and where it ends.
            model = replace(model, wall=WALL, card=replace(model.card, least_confidence=0, merging=()))
            # Halfway back to the start keeps most of the gain, and forgets far less of what the labels lack.
            halfway = replace(
                model, weights=[(old + new) / 2 for old, new in zip(start.weights, adam.weights, strict=True)]
            )
            if buildings and scores(halfway, held)[0].iou > curve[-1][1] - _CLEARLY:
                model = halfway
                remarks.append("The weights were averaged with the starting ones, as the held-out score allowed.")
        if coarse:
            offsets = tuple(np.arange(-2, 2.1, 0.25).tolist())
            ious = np.convolve([each.iou for each in scores(model, held, offsets)], np.ones(3), "same")
            model = replace(model, offset=model.offset + (offsets[int(ious.argmax())] if ious.any() else 0))
            remarks.append("The operating point was chosen on the held-out ground.")
        after = scores(model, held)[0]
    if not after.iou >= before.iou - _NOISE:
        model, after = start, before
        remarks.append("Training made the held-out score worse, so the model is the starting one. Add more labels.")
    if not after.true:
        remarks.append("There were too few labels to hold any out, so the scores say nothing.")
    for remark in remarks:
        progress.note(remark)
    return TrainingResult(model, before, after, ("step", "IoU on held-out ground"), curve, remarks)
