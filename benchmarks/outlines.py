"""How near the outlines are to going into a map untouched."""

import numpy as np
import shapely

from .common import DATA, NEW, heading, row
from .presets import Results

#: A narrower gap between two polygons makes their edges invalid. It is in the scene's CRS.
GAP = 0.2


def main() -> None:
    titles = ["True walls", "Tight F1", "IoU lost against `smooth`", "Median corners", "Invalid edges in Banepa"]
    heading("Outlines, as means over the new regions", ["", *titles])
    for preset in ("footprints", "precise"):
        results = Results(preset=preset)
        scores = results.scores(NEW)
        smooth = Results(preset=preset, outline="smooth").scores(NEW)
        means = {name: float(np.mean([each[name] for each in scores])) for name in scores[0]}
        lost = float(np.mean([each["iou"] for each in smooth])) - means["iou"]
        edges = shapely.coverage_invalid_edges(results.polygons(DATA / "train/banepa/ortho.tif"), GAP)
        row(preset, means["true_walls"], means["tight_f1"], lost, means["vertices"], (~shapely.is_empty(edges)).mean())
