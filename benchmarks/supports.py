"""Supports and descriptors compared: trained on a band of a training scene, and scored on its validation strip."""

import time
from typing import Any

import numpy as np

from drf.jobs.detection import Detection
from drf.labels.layers import POSITIVE, Labels
from drf.learning.recipe import Recipe, train_on_raster
from drf.runtime.workers import Workers
from training.validation import strip, validate

from .common import heading, row

BANDS = {"pardubice": (0.40, 0.46), "spacenet2": (0.0, 0.46)}
COLOUR = ("statistics", "entropy", "histogram", "indices")
RECIPES: dict[str, dict[str, Any]] = {
    "patches of 16, `orientation`": {"descriptors": ("orientation",)},
    "patches of 16, `statistics`, `entropy`, `histogram`, `indices`": {"descriptors": COLOUR},
    "patches of 16, `words`": {"descriptors": ("words",)},
    "patches of 16, the default five": {},
    "patches of 8, stride 4, the default five": {"site_size": 8, "stride": 4},
    "pixels, `orientation` and `statistics`": {"support": "pixels", "descriptors": ("orientation", "statistics")},
    "`slic`, the default five": {"support": "slic"},
    "`felzenszwalb`, the default five": {"support": "felzenszwalb"},
}


def main() -> None:
    heading("Supports and descriptors: IoU / per-building F1", ["", *BANDS, "Detection, MP/s per core"])
    for title, recipe in RECIPES.items():
        cells, speeds = [], []
        for scene, span in BANDS.items():
            band = strip(scene, span)
            labels = Labels(band.truth, np.full(len(band.truth.polygons), POSITIVE))
            model = train_on_raster(band.source, labels, band.area, Recipe("descriptors", **recipe)).model
            result = validate(model, strip(scene))
            cells.append(f"{result.area.iou:.2f} / {result.objects.f1:.2f}")
            job, start = Detection(band.source, model, areas=[band.area]), time.process_time()
            list(job.run(Workers(1)))
            speeds.append(job.ortho.region.area / 1e6 / (time.process_time() - start))
        row(title, *cells, f"{speeds[0]:.1f}")
