"""The footprints preset on the test scenes: accuracy, what each stage adds, and the reliability of confidence."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from drf import api
from drf.geometry.assessment import covered_shares
from drf.geometry.polygons import remove_overlaps, repair_polygons
from drf.io.vectors import read_shapes, read_table
from drf.models.file import choose_model, save_model
from drf.models.network import NetworkModel

from .common import DATA, KNOWN, NEW, WORK, both, heading, row
from .scoring import score


def scored(title: str, **options: Any) -> None:
    scores = {}
    for scene in KNOWN + NEW:
        api.detect(DATA / "test" / scene / "ortho.tif", WORK / f"{scene}.gpkg", **options)
        scores[scene] = score(scene, WORK / f"{scene}.gpkg")
    report(title, scores)


def report(title: str, scores: dict[str, dict[str, float]]) -> None:
    means = (both(scores[scene] for scene in group) for group in (KNOWN, NEW))
    corners = f"{max(each['vertices'] for each in scores.values()):g}"
    row(title, *means, *("{iou:.2f} / {object_f1:.2f}".format(**each) for each in scores.values()), corners)


def reliability() -> None:
    confidences, right = [], []
    for scene in KNOWN + NEW:
        table = read_table(WORK / f"{scene}.gpkg")[0]
        truth = remove_overlaps(repair_polygons(read_shapes(DATA / "test" / scene / "buildings.gpkg").polygons))
        confidences.append(table.columns["confidence"])
        right.append(covered_shares(table.geometries, truth) > 0.5)
    confidence, is_right = np.concatenate(confidences), np.concatenate(right)
    heading("Reliability", ["Confidence", "Polygons", "Mean confidence", "Share mostly on a building"])
    for low, high in pairwise((0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1)):
        if (chosen := (confidence > low) & (confidence <= high)).any():
            row(f"{low}-{high}", chosen.sum(), confidence[chosen].mean(), is_right[chosen].mean())


def main() -> None:
    heading(
        "Footprints: IoU / per-building F1",
        ["", "Known regions", "New regions", *KNOWN, *NEW, "Median corners, at most"],
    )
    model = choose_model()
    if not isinstance(model, NetworkModel):
        raise TypeError("the footprints preset is a network")
    bare = replace(model, card=replace(model.card, merging=(), least_confidence=0))
    for title, variant in (
        ("association alone, thresholded", replace(bare, strength=0)),
        ("+ minimum cut", replace(bare, wall=0.999999)),
        ("+ separation by couplings", bare),
        ("+ object scores", model),
    ):
        save_model(variant, WORK / "variant.drf")
        scored(title, model=WORK / "variant.drf", outline="smooth")
    save_model(replace(model, shortcuts=None), WORK / "variant.drf")
    scored("the default, with no ground skipped", model=WORK / "variant.drf")
    scored("+ regularising (the default)")
    reliability()
