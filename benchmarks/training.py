"""Learning a new region from the left 30% of each scene, scored on the rest."""

import time

import numpy as np
import shapely

from drf import api
from drf.geometry.polygons import as_array
from drf.geometry.tables import Table
from drf.imagery.source import footprint
from drf.io.drivers import write_tables
from drf.io.vectors import read_shapes

from .common import DATA, NEW, WORK, both, heading, row
from .scoring import score

SHARE, SCATTERED = 0.3, 30


def main() -> None:
    heading("Training on the left 30%: IoU / per-building F1 on the rest", ["", "Mean", *NEW, "Seconds"])
    for title in ("before", "all labels, with AREA", "all labels, without AREA", f"{SCATTERED} scattered labels"):
        scores, seconds = [], []
        for scene in NEW:
            raster, truth = DATA / "test" / scene / "ortho.tif", read_shapes(DATA / "test" / scene / "buildings.gpkg")
            left, bottom, right, top = footprint(api.open_raster(raster).info).polygons[0].bounds
            area = shapely.box(left, bottom, left + SHARE * (right - left), top)
            labels = shapely.intersection(truth.polygons[shapely.intersects(truth.polygons, area)], area)
            if "scattered" in title:
                labels = np.random.default_rng(0).permutation(labels)[:SCATTERED]
            write_tables(WORK / "labels.gpkg", [Table(labels[shapely.area(labels) > 0], {})], truth.crs)
            write_tables(WORK / "area.gpkg", [Table(as_array(area), {})], truth.crs)
            model, start = None if title == "before" else WORK / "tuned.drf", time.perf_counter()
            if model:
                api.train(
                    raster, WORK / "labels.gpkg", model, area=WORK / "area.gpkg" if "with AREA" in title else None
                )
            seconds.append(time.perf_counter() - start)
            api.detect(raster, WORK / "tuned.gpkg", model=model)
            scores.append(score(scene, WORK / "tuned.gpkg", SHARE))
        row(title, both(scores), *(both([each]) for each in scores), round(np.mean(seconds)))
