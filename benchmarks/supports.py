"""Supports and descriptors compared: trained on a band of a training scene, and scored on its validation strip."""

import time
from typing import Any

import numpy as np

from drf.detect import Detection
from drf.labels import POSITIVE, Labels
from drf.train import Recipe, train
from training.validation import strip, validate

from .common import heading, row

BANDS = {"pardubice": (0.40, 0.46), "spacenet2": (0.0, 0.46)}
COLOUR = ("statistics", "entropy", "histogram", "indices")
RECIPES: dict[str, dict[str, Any]] = {
    "patches of 16, `orientation`": {"descriptors": ("orientation",)},
    "patches of 16, the four colour families": {"descriptors": COLOUR},
    "patches of 16, `words`": {"descriptors": ("words",)},
    "patches of 16, all six": {},
    "patches of 8, stride 4, all six": {"site_size": 8, "stride": 4},
    "pixels, `orientation` and `statistics`": {"support": "pixels", "descriptors": ("orientation", "statistics")},
    "`slic`, all six": {"support": "slic"},
    "`felzenszwalb`, all six": {"support": "felzenszwalb"},
}


def main() -> None:
    heading("Supports and descriptors: IoU / per-building F1", ["", *BANDS, "Detection, MP/s"])
    for title, recipe in RECIPES.items():
        cells, speeds = [], []
        for scene, span in BANDS.items():
            band = strip(scene, span)
            labels = Labels(band.truth, np.full(len(band.truth.polygons), POSITIVE))
            model = train(band.source, labels, band.area, Recipe("descriptors", **recipe)).model
            result = validate(model, strip(scene))
            cells.append(f"{result.area.iou:.2f} / {result.objects.f1:.2f}")
            job, start = Detection(band.source, model, areas=[band.area]), time.perf_counter()
            list(job.run())
            speeds.append(job.ortho.region.area / 1e6 / (time.perf_counter() - start))
        row(title, *cells, f"{speeds[0]:.1f}")
