"""Every algorithm through every interface, on a small and a large input."""

import shutil
import sys
import time
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from drf import api
from drf.geometry.tables import Table
from drf.io.drivers import write_tables
from drf.io.vectors import read_shapes

from .common import DATA, WORK, heading, row
from .timing import DRF, qgis_profile, qgis_seconds, run

MANY = 100_000
OUTPUTS = WORK / "outputs"


def multiplied(layer: Path, name: str) -> Path:
    """Copies of a layer side by side, `MANY` polygons in all."""
    shapes = read_shapes(layer)
    copies = [
        shapely.transform(shapes.polygons, lambda xy, n=n: xy + np.array([n % 6 * 4000, n // 6 * 7000]))
        for n in range(60)
    ]
    write_tables(WORK / name, [Table(np.concatenate(copies)[:MANY], {})], shapes.crs)
    return WORK / name


def jobs(scene: str, many: bool) -> dict[str, dict[str, Any]]:
    """Each algorithm's parameters, in the order of the command's arguments."""
    raster, truth, layer = (
        DATA / "test" / scene / "ortho.tif",
        DATA / "test" / scene / "buildings.gpkg",
        OUTPUTS / "a.gpkg",
    )
    api.detect(raster, found := WORK / "smooth.gpkg", outline="smooth")
    polygons, reference = (multiplied(found, "found.gpkg"), multiplied(truth, "truth.gpkg")) if many else (found, truth)
    return {
        "detect": {"INPUT": raster, "OUTPUT": layer},
        "change": {"BEFORE": raster, "AFTER": raster, "OUTPUT": layer},
        "audit": {"INPUT": raster, "MAP": truth, "OUTPUT": layer},
        "describe": {"INPUT": raster, "RASTER": OUTPUTS / "a.tif"},
        "train": {"INPUT": raster, "LABELS": truth, "OUTPUT": OUTPUTS / "a.drf", "STEPS": 50},
        "assess": {"INPUT": polygons, "REFERENCE": reference},
        "regularize": {"INPUT": polygons, "OUTPUT": layer},
        "density": {"INPUT": polygons, "OUTPUT": layer},
        "sitegrid": {"INPUT": raster, "OUTPUT": layer},
        "exportchips": {"INPUT": raster, "LABELS": truth, "OUTPUT": OUTPUTS, "COUNT": 100 if many else 5},
    }


@cache
def _qgis() -> Any:
    """QGIS in this process, with the plugin loaded."""
    profile = qgis_profile()
    if profile is None:
        return None
    application = import_module("qgis.core").QgsApplication([], False)
    application.initQgis()
    sys.path.append(f"{profile['QGIS_CUSTOM_CONFIG_PATH']}/profiles/default/python/plugins")
    plugin = import_module("drf_structures").classFactory(None)
    plugin.initProcessing()
    return application, plugin


def _timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def times(name: str, parameters: dict[str, Any]) -> list[str]:
    files = [value for value in parameters.values() if isinstance(value, Path)]
    options = {key.lower(): value for key, value in parameters.items() if isinstance(value, int)}
    texts = {key: str(value) for key, value in parameters.items()}
    ways = [
        _qgis() and (lambda: _timed(lambda: import_module("processing").run(f"drf:{name}", texts))),
        _qgis() and (lambda: qgis_seconds(name, parameters)),
        lambda: run([*DRF, name, *files, *(f"--{key}={value}" for key, value in options.items())])[0],
        lambda: _timed(lambda: getattr(api, name)(*files, **options)),
    ]
    results = []
    for way in ways:
        shutil.rmtree(OUTPUTS, ignore_errors=True)
        results.append(f"{way():.1f}" if way else "-")
    return results


def main() -> None:
    heading("Seconds, small / large", ["", "Toolbox", "`qgis_process`", "Command line", "Python"])
    small = {name: times(name, parameters) for name, parameters in jobs("kampala", False).items()}
    for name, parameters in jobs("boston", True).items():
        row(f"`{name}`", *map(" / ".join, zip(small[name], times(name, parameters), strict=True)))
