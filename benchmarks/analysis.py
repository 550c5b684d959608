"""Change and audit, on real pairs and on scenes from which buildings were taken away."""

from pathlib import Path

import numpy as np
import rasterio
import shapely
from rasterio.features import geometry_mask
from scipy.signal import fftconvolve

from drf import api
from drf.geometry.assessment import covered_shares
from drf.geometry.ground import Shapes, areas_m2
from drf.geometry.polygons import repair_polygons
from drf.geometry.tables import Table
from drf.io.drivers import write_tables
from drf.io.vectors import read_shapes, read_table

from .common import DATA, KNOWN, NEW, WORK, heading, row

LARGE_M2 = 50


def _covered(polygons: np.ndarray, by: np.ndarray) -> np.ndarray:
    return covered_shares(polygons, by) >= 0.5


def _chosen(truth: Shapes, one_in: int) -> np.ndarray:
    large = np.flatnonzero(areas_m2(truth.polygons, truth.crs) >= LARGE_M2)
    return np.random.default_rng(0).permutation(large)[::one_in]


def paint_out(raster: Path, truth: np.ndarray, chosen: np.ndarray, painted: Path) -> np.ndarray:
    """Cover buildings with the nearest ground that has none, then shift colours and position. Returns those covered."""
    with rasterio.open(raster) as source:
        pixels, valid, profile = source.read(), source.dataset_mask() > 0, source.profile
    transform, result, done = profile["transform"], pixels.copy(), []
    free = valid & geometry_mask(shapely.buffer(truth, 1), valid.shape, transform)
    reach = round(100 / transform.a)
    for polygon in chosen:
        left, bottom, right, top = polygon.buffer(2).bounds
        (first, last), (start, end) = np.clip(
            rasterio.transform.rowcol(transform, [left, right], [top, bottom]), 0, None
        )
        shape = pixels[0, first:last, start:end].shape
        hole = ~geometry_mask([polygon.buffer(1.5)], shape, transform * transform.translation(start, first))
        up, back = max(0, first - reach), max(0, start - reach)
        blocked = fftconvolve(~free[up : last + reach, back : end + reach], hole[::-1, ::-1].astype(float), "valid")
        if len(places := np.argwhere(blocked < 0.5) + np.array([up, back])):
            there, across = places[np.hypot(*(places - (first, start)).T).argmin()]
            result[:, first:last, start:end][:, hole] = pixels[:, there : there + shape[0], across : across + shape[1]][
                :, hole
            ]
            done.append(polygon)
    shifted = ((result / 255) ** 1.15 * np.array([250, 235, 225])[:, None, None] + 8).clip(1, 250).astype(np.uint8)
    profile.update(
        transform=transform.translation(1.5, -1.3) * transform, compress="deflate", photometric="rgb", nodata=0
    )
    with rasterio.open(painted, "w", **profile) as out:
        out.write(shifted * valid)
    return np.array(done)


def demolished(raster: Path, truth: Shapes) -> tuple[float, int]:
    """The share of painted-out buildings that are reported, and their number."""
    polygons = repair_polygons(truth.polygons)
    gone = paint_out(raster, polygons, polygons[_chosen(truth, 10)], WORK / "painted.tif")
    api.change(raster, WORK / "painted.tif", WORK / "change.gpkg")
    table = read_table(WORK / "change.gpkg")[0]
    return float(_covered(gone, table.geometries[table.columns["change"] == "demolished"]).mean()), len(gone)


def unmapped(raster: Path, truth: Shapes) -> tuple[float, float]:
    """The share of removed buildings that are reported, and the share of large reports that are right."""
    polygons, removed = repair_polygons(truth.polygons), _chosen(truth, 5)
    write_tables(WORK / "map.gpkg", [Table(np.delete(polygons, removed), {})], truth.crs)
    api.audit(raster, WORK / "map.gpkg", WORK / "audit.gpkg")
    table = read_table(WORK / "audit.gpkg")[0]
    table = table[table.columns["status"] == "unmapped"]
    large = table.geometries[table.columns["area_m2"] >= LARGE_M2]
    return float(_covered(polygons[removed], table.geometries).mean()), float(_covered(large, polygons[removed]).mean())


def main() -> None:
    heading("Change on real pairs", ["Pair", "New", "Demolished", "Changed", "Unchanged", "Flagged"])
    for name, dates in {"walferdange": ("summer", "winter"), "california": ("2016", "2020")}.items():
        before, after = (DATA / "pairs" / f"{name}-{date}.tif" for date in dates)
        counts = api.change(before, after, WORK / f"{name}.gpkg")
        row(name, *counts.values(), f"{1 - counts['unchanged'] / sum(counts.values()):.1%}")
    columns = [
        "Painted out",
        "reported as demolished",
        "Removed from the map: reported as unmapped",
        "Unmapped that are right",
    ]
    heading("Buildings of 50 m² or more taken away", ["Scene", *columns])
    for scene in KNOWN + NEW:
        raster, truth = DATA / "test" / scene / "ortho.tif", read_shapes(DATA / "test" / scene / "buildings.gpkg")
        share, count = demolished(raster, truth)
        row(scene, count, *(f"{each:.0%}" for each in (share, *unmapped(raster, truth))))
