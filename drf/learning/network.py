"""Fine-tuning a network model on examples, in NumPy."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import enlarge, sigmoid
from ..geometry.scores import Overlap
from ..labels.site_files import LABEL_SITE, majority_per_site
from ..models.network import NetworkModel
from ..network.architecture import SITE
from ..network.losses import site_loss, touch_loss
from ..network.targets import site_means, targets
from ..progress import Progress
from ..runtime.workers import Workers
from .descent import Descent
from .examples import Example, TrainingResult
from .holdout import hold_out, scores
from .mosaics import Mosaic, Mosaics

# These numbers were set by judgement, unless they say otherwise.
#: `NetworkModel.wall` after training. One set of labels gives sharper outlines than the preset's blend of many.
WALL = 0.55

#: The loss weight of unlabelled ground, where the starting model's output stands in for labels.
_UNLABELLED_WEIGHT = 0.5
#: The same where the labels are not buildings, and unlabelled ground is taken as background.
_ASSUMED_BACKGROUND_WEIGHT = 0.05
#: With site labels: the weight of the loss that supplements `touch_loss`.
_AUXILIARY_WEIGHT = 0.3
#: Within that loss: the weight that holds outlines to the starting model's.
_OUTLINE_WEIGHT = 0.2
#: Within that loss: the weight that fills the interior of a built-up region.
_INTERIOR_WEIGHT = 0.05
#: With site labels: the operating points that are tried, in log-odds.
_OFFSETS = tuple(np.arange(-2, 2.1, 0.25).tolist())
#: Their scores are summed over this many neighbouring offsets, since each is noisy.
_OFFSET_SMOOTHING = 3

#: Training is undone if it lowers the held-out IoU by more than this. On so little ground, less is noise.
_IOU_NOISE = 0.03
#: Averaged weights are kept unless they lower the held-out IoU by this much. That ground lies among the labels, so
#: it flatters an overfitted model: on the validation strips the average scored 0.69, and the tuned weights 0.58.
_AVERAGING_TOLERANCE = 0.06


def _starting_probabilities(start: NetworkModel, mosaic: Mosaic) -> np.ndarray:
    """Return the starting model's outputs as probabilities: (rows, columns, outputs), per site."""
    return sigmoid(np.moveaxis(start.outputs(mosaic.picture).planes(SITE), 0, 2))


def _gradient_for_sites(start: NetworkModel, mosaic: Mosaic, logits: np.ndarray) -> np.ndarray:
    """Return the gradient of `logits`, for labels that only say which patches of `LABEL_SITE` pixels are touched."""
    patch_side = LABEL_SITE // SITE  # in the network's sites
    touched = majority_per_site(mosaic.instances > 0)
    known = majority_per_site(mosaic.known)
    # A touched patch whose four neighbours are touched too is taught as wholly covered.
    padded = np.pad(touched, 1)
    interior = touched & padded[2:, 1:-1] & padded[:-2, 1:-1] & padded[1:-1, 2:] & padded[1:-1, :-2]
    # Such labels say nothing of outlines, so those are held to the starting model's.
    wanted = _starting_probabilities(start, mosaic)
    weights = np.full(logits.shape, _OUTLINE_WEIGHT, np.float32)
    wanted[..., 0] = 1
    weights[..., 0] = _INTERIOR_WEIGHT * enlarge(interior & known, patch_side)
    _, auxiliary_gradient = site_loss(logits, wanted, weights)
    _, touch_gradient = touch_loss(logits[..., 0], touched.astype(np.float32), known.astype(np.float32), patch_side)
    gradient = auxiliary_gradient * _AUXILIARY_WEIGHT
    gradient[..., 0] += touch_gradient
    return gradient


def _gradient_for_outlines(start: NetworkModel, mosaic: Mosaic, logits: np.ndarray, buildings: bool) -> np.ndarray:
    """Return the gradient of `logits`, for labels that outline each structure."""
    wanted, weights = targets(mosaic.instances, mosaic.known)
    _, gradient = site_loss(logits, wanted, weights)
    unlabelled = site_means(mosaic.unlabelled) == 1
    if unlabelled.any():
        # Cross-entropy alone, since Dice would push the starting model's probabilities to 0 and 1.
        error = sigmoid(logits[unlabelled])
        weight = _ASSUMED_BACKGROUND_WEIGHT
        if buildings:
            error = error - _starting_probabilities(start, mosaic)[unlabelled]
            weight = _UNLABELLED_WEIGHT
        gradient[unlabelled] = weight / unlabelled.size * error
    return gradient


def _best_offset(model: NetworkModel, held_out: list[Example]) -> float:
    """Return the offset on the association that scores best, and among equals the one nearest to 0."""
    ious = [overlap.iou for overlap in scores(model, held_out, _OFFSETS)]
    smoothed = np.convolve(ious, np.ones(_OFFSET_SMOOTHING), "same")
    best = np.array(_OFFSETS)[smoothed == smoothed.max()]
    return float(best[np.abs(best).argmin()])


def fine_tune(
    start: NetworkModel,
    examples: list[Example],
    buildings: bool,
    steps: int,
    seed: int,
    workers: Workers,
    progress: Progress,
) -> TrainingResult:
    """Train on from the model `start`, and return the result, or `start` if the held-out score got worse.

    `buildings` says that the labels are buildings, so that the output of `start` on unlabelled ground is worth keeping.
    """
    start = replace(start, shortcuts=None)  # they would skip whatever the new labels teach
    training, held_out = hold_out(examples)
    is_site_grid = examples[0].is_site_grid
    loss_gradient = _gradient_for_sites if is_site_grid else partial(_gradient_for_outlines, buildings=buildings)

    def score(model: NetworkModel) -> Overlap:
        return scores(model, held_out)[0]

    with workers.threads() as (executor, _):
        before = score(start)
        descent = Descent(Mosaics(training), partial(loss_gradient, start), steps, seed)
        model, later_curve = descent.run(start, score, executor, progress)
        curve = [(0.0, before.iou), *later_curve]
        remarks = []
        fully_outlined = not is_site_grid and not any((example.ground & ~example.known).any() for example in examples)
        if fully_outlined or not buildings:
            # The user's labels alone now define an object, so the starting model no longer drops or merges any.
            card = replace(model.card, least_confidence=0, merging=())
            model = replace(model, wall=WALL, card=card)
        if buildings and not is_site_grid:
            # Averaging with the starting weights keeps most of the gain, and forgets far less of what the labels lack.
            mean_weights = [(old + new) / 2 for old, new in zip(start.weights, model.weights, strict=True)]
            averaged = replace(model, weights=mean_weights)
            _, tuned_iou = curve[-1]
            if score(averaged).iou > tuned_iou - _AVERAGING_TOLERANCE:
                model = averaged
                remarks.append("The weights were averaged with the starting ones, as the held-out score allowed.")
        if is_site_grid:
            model = replace(model, offset=model.offset + _best_offset(model, held_out))
            remarks.append("The operating point was chosen on the held-out ground.")
        after = score(model)

    if not after.iou >= before.iou - _IOU_NOISE:
        model = start
        after = before
        remarks.append("Training made the held-out score worse, so the model is the starting one. Add more labels.")
    if not after.true:
        remarks.append("There were too few labels to hold any out, so the scores say nothing.")
    for remark in remarks:
        progress.note(remark)
    return TrainingResult(model, before, after, ("step", "IoU on held-out ground"), curve, remarks)
