"""Fine-tuning a network model on examples, in NumPy."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import enlarge, reduce_cells, sigmoid
from ..chips import mostly, pixels_of, touched_sites
from ..field.inference import min_cut
from ..models.network import NetworkModel
from ..network.architecture import SITE, STRIDE
from ..network.losses import site_loss, touch_loss
from ..network.optimiser import Adam
from ..network.passes import backward, forward
from ..network.targets import site_means, targets
from ..parallel import Workers
from ..progress import Progress
from ..scores import Overlap
from .examples import LABEL_SITE, Example, Trained
from .mosaics import Mosaic, Mosaics

RATE = 0.005
#: A step is always this many mosaics, so that the number of cores does not change the model.
SHARDS = 2
#: One part in so many is held out.
HELD_OUT = 8
_CHECKS = 8
#: The weight of unlabelled ground, where the starting model's view stands in for labels, or else background does.
_ANCHOR, _PRIOR = 0.5, 0.05
#: On a little held-out ground, a smaller loss of IoU than this is noise.
_NOISE = 0.03


def hold_out(examples: list[Example]) -> tuple[list[Example], list[Example]]:
    """The examples to learn from and those to score on. They share pictures, but no labelled ground."""
    side = 320 if len(examples) >= 3 * HELD_OUT else 64
    cells = []
    for number, example in enumerate(examples):
        padded = example.padded(side)
        known, built = (
            reduce_cells(np.add, each.astype(int), side) for each in (padded.known, padded.known & (padded.numbers > 0))
        )
        cells += [(-built[place], number, *place) for place in zip(*known.nonzero(), strict=True)]
    held = [np.zeros_like(each.known) for each in examples]
    # In order of built area, so that both parts get their share of structures.
    for _, number, row, column in sorted(cells)[min(HELD_OUT // 2, max(1, len(cells) // 2)) :: HELD_OUT]:
        held[number][row * side : (row + 1) * side, column * side : (column + 1) * side] = True
    pairs = list(zip(examples, held, strict=True))
    learning = [replace(each, known=each.known & ~mask, ground=each.ground & ~mask) for each, mask in pairs]
    return learning, [replace(each, known=each.known & mask) for each, mask in pairs if mask.any()]


def scores(model: NetworkModel, examples: list[Example], offsets: tuple[float, ...] = (0.0,)) -> list[Overlap]:
    """For each offset on the association: by pixels, or by sites where the labels are sites."""
    totals = [Overlap()] * len(offsets)
    for example in examples:
        field = model.field(example.picture.padded(STRIDE))
        for number, offset in enumerate(offsets):
            found = pixels_of(field, min_cut(field.shifted(offset)), example.picture) & example.known
            true = (example.numbers > 0) & example.known
            totals[number] += (
                Overlap.of(touched_sites(found) & mostly(example.known), mostly(true))
                if example.coarse
                else Overlap.of(found, true)
            )
    return totals


def _output_gradient(
    start: NetworkModel, mosaic: Mosaic, logits: np.ndarray, coarse: bool, buildings: bool
) -> np.ndarray:
    if coarse:
        side = LABEL_SITE // SITE
        touched, known = (mostly(each) for each in (mosaic.numbers > 0, mosaic.known))
        # Such labels say nothing of outlines, so those stay as they were, and a site among its like is filled.
        wanted = sigmoid(forward(start.layers, start.weights, mosaic.pixels))
        around = np.pad(touched, 1)
        filled = touched & around[2:, 1:-1] & around[:-2, 1:-1] & around[1:-1, 2:] & around[1:-1, :-2]
        weights = np.full(logits.shape, 0.2, np.float32)
        wanted[..., 0], weights[..., 0] = 1, 0.05 * enlarge(filled & known, side)
        gradient = site_loss(logits, wanted, weights)[1] * 0.3
        gradient[..., 0] += touch_loss(logits[..., 0], touched.astype(np.float32), known.astype(np.float32), side)[1]
        return gradient
    wanted, weights = targets(mosaic.numbers, mosaic.known)
    unlabelled = site_means(mosaic.unlabelled) == 1
    if unlabelled.any():
        wanted[unlabelled] = (
            sigmoid(forward(start.layers, start.weights, mosaic.pixels))[unlabelled] if buildings else 0
        )
    gradient = site_loss(logits, wanted, weights)[1]
    # Without Dice, which would push the soft targets to 0 and 1.
    pull = (_ANCHOR if buildings else _PRIOR) * 3 / logits.size
    gradient[unlabelled] = pull * (sigmoid(logits[unlabelled]) - wanted[unlabelled])
    return gradient


def fine_tune(
    start: NetworkModel,
    examples: list[Example],
    buildings: bool,
    steps: int,
    seed: int,
    workers: Workers,
    progress: Progress,
) -> Trained:
    """`buildings` says whether the starting model's view of unlabelled ground is worth keeping."""
    learning, held = hold_out(examples)
    mosaics, adam, coarse = Mosaics(learning), Adam(start.weights), examples[0].coarse

    def gradients(step: int, shard: int) -> list[np.ndarray]:
        mosaic, tape = mosaics.draw(np.random.default_rng([seed, step, shard])), list[np.ndarray]()
        logits = forward(start.layers, adam.weights, mosaic.pixels, tape)
        return backward(start.layers, adam.weights, tape, _output_gradient(start, mosaic, logits, coarse, buildings))

    with workers.executor() as (executor, _):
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
    return Trained(model, before, after, ("step", "IoU on held-out ground"), curve, remarks)
