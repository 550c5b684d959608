"""Stochastic gradient descent on a network's weights, from random mosaics."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from ..geometry.scores import Overlap
from ..models.network import NetworkModel
from ..network.optimiser import Adam
from ..progress import Progress
from .mosaics import Mosaic, Mosaics

# These numbers were set by judgement.
#: Adam's highest learning rate.
LEARNING_RATE = 0.005
#: The rate rises linearly over this many steps, and then falls along a cosine.
_WARM_UP_STEPS = 20
#: It is fixed, so that the number of cores does not change the model.
MOSAICS_PER_STEP = 2
#: How often the held-out ground is scored, for the learning curve.
_CURVE_POINTS = 8


@dataclass(frozen=True)
class Descent:
    mosaics: Mosaics
    #: Returns the loss's gradient for a network's outputs on a mosaic.
    loss_gradient: Callable[[Mosaic, np.ndarray], np.ndarray]
    steps: int
    seed: int

    def _learning_rate(self, step: int) -> float:
        """Return the learning rate at a step, counted from 1."""
        warm_up = step / _WARM_UP_STEPS
        decay = (1 + math.cos(math.pi * (step - 1) / self.steps)) / 2
        return LEARNING_RATE * min(warm_up, decay)

    def _gradients(self, model: NetworkModel, step: int, mosaic_number: int) -> list[np.ndarray]:
        mosaic = self.mosaics.draw(np.random.default_rng([self.seed, step, mosaic_number]))
        return model.differentiate(mosaic.picture, partial(self.loss_gradient, mosaic))

    def run(
        self, start: NetworkModel, score: Callable[[NetworkModel], Overlap], executor: Executor, progress: Progress
    ) -> tuple[NetworkModel, list[tuple[float, float]]]:
        """Return the trained model, and its IoU by `score` after some of the steps."""
        adam = Adam(start.weights)
        curve: list[tuple[float, float]] = []
        steps_per_point = math.ceil(self.steps / _CURVE_POINTS)
        model = start
        for step in range(1, self.steps + 1):
            progress.report((step - 1) / self.steps)
            per_mosaic = executor.map(partial(self._gradients, model, step), range(MOSAICS_PER_STEP))
            summed = [reduce(np.add, parts) for parts in zip(*per_mosaic, strict=True)]
            adam.step(summed, self._learning_rate(step))
            # A new model, since one caches what it derives from its weights.
            model = replace(start, weights=adam.weights)
            if step % steps_per_point == 0 or step == self.steps:
                curve.append((step, score(model).iou))
        return model, curve
