"""The two data sets of the DRF literature, with each kind of inference."""

from collections.abc import Callable
from typing import Any

import numpy as np

from drf import api
from drf.arrays import dilate
from drf.field.inference import INFERENCE
from drf.geometry.scores import Overlap
from drf.io.host import FileHost
from drf.io.mosaic import open_raster
from drf.jobs.chips import chip_paths, chip_picture
from drf.jobs.opening import open_model
from drf.labels.site_files import read_labels, touched_sites
from drf.models.pixels import sites_to_pixels
from drf.options import JOBS
from drf.progress import SILENT

from .common import DATA, WORK, heading, row

Pairs = list[tuple[np.ndarray, np.ndarray]]


def labeller(name: str, positive: tuple[int, ...], **recipe: Any) -> Callable[[str, float], Pairs]:
    """Trains, and returns what gives found and true sites per test chip for an inference and an offset."""
    api.train_chips(DATA / "sites" / name / "train", WORK / "chips.drf", positive=positive, **recipe)
    model = open_model(FileHost(JOBS["label_chips"], {}, SILENT), WORK / "chips.drf", SILENT)
    chips = []
    for path in chip_paths(DATA / "sites" / name / "test"):
        picture = chip_picture(open_raster(path))
        true = np.isin(read_labels(path.with_suffix(".txt"), picture.valid.shape), positive)
        chips.append((picture, model.field(picture.padded(model.layout.unit)), true))

    def label(inference: str, offset: float) -> Pairs:
        infer = INFERENCE[inference]
        return [
            (touched_sites(sites_to_pixels(field, infer(field.shifted(offset)), picture)), true)
            for picture, field, true in chips
        ]

    return label


def detection_at(label: Callable[[str, float], Pairs], inference: str, false_positives: float) -> str:
    """The best detection rate within that many false positives per image; those beside a structure do not count."""
    low, high, rate = -4.0, 4.0, 0.0
    for _ in range(10):
        pairs = label(inference, middle := (low + high) / 2)
        if np.mean([(found & ~dilate(true, 1)).sum() for found, true in pairs]) <= false_positives:
            low, rate = middle, sum((Overlap.of(*pair) for pair in pairs), Overlap()).recall
        else:
            high = middle
    return f"{rate:.1%}"


def main() -> None:
    heading("Kumar-Hebert: detection rate", ["Descriptors", "False positives", *INFERENCE])
    for title, families in (
        ("the papers'", ("orientation", "upright")),
        ("with `cues` and `entropy`", ("orientation", "upright", "cues", "entropy")),
        ("`encoder`", ("encoder",)),
    ):
        label = labeller("kumar-hebert", (1,), descriptors=families)
        for allowed in (1.76, 0.88):
            row(title, str(allowed), *(detection_at(label, each, allowed) for each in INFERENCE))
    heading("Montgomery: site IoU", ["Model", "Target", *INFERENCE])
    recipes: dict[str, dict[str, Any]] = {
        "the papers' features": {"descriptors": ("orientation",)},
        "default descriptors": {},
        "`encoder`": {"descriptors": ("encoder",)},
        "network": {"method": "network"},
    }
    for title, recipe in recipes.items():
        for target, positive in (("buildings", (1,)), ("any structure", (1, 2))):
            label = labeller("montgomery", positive, **recipe)
            row(
                title,
                target,
                *(sum((Overlap.of(*pair) for pair in label(each, 0)), Overlap()).iou for each in INFERENCE),
            )
