"""The whole job against the U-Net yardstick."""

import os
import random
import subprocess
import timeit
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from drf.models.file import choose_model, save_model
from drf.models.network import NetworkModel
from drf.network.passes import forward
from drf.runtime.workers import one_blas_thread

from .common import DATA, PARDUBICE, WORK, heading, row
from .timing import DRF, OUTPUT, PYTHON, qgis_profile, qgis_seconds, run

ROUNDS = 5
#: The working grid of all jobs here.
METRES = 0.5
_START_UP = """
import sys, time, qgis.core
application = qgis.core.QgsApplication([], False)
application.initQgis()
start = time.perf_counter()
sys.path.insert(0, sys.argv[1])
import drf_structures
plugin = drf_structures.classFactory(None)
plugin.initProcessing()
print(time.perf_counter() - start)
"""


def network_gflops(model: NetworkModel) -> str:
    side, cells, nominal, real = 1536, 1.0, 0.0, 0.0
    for layer, kernel in zip(model.layers, model.weights[::2], strict=True):
        cells /= layer.fold**2
        nominal, real = nominal + cells * kernel.size, real + cells * kernel.size / (4 if layer.size == 3 else 1)
        cells *= layer.unfold**2
    pixels, matrix = np.zeros((side, side, 3), np.uint8), np.ones((side, side), np.float32)
    with one_blas_thread:
        taken = min(timeit.repeat(lambda: forward(model.layers, model.weights, pixels), number=1, repeat=3)) / side**2
        peak = 2 * side**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=3)) / 1e9
    return (
        f"{nominal:,.0f} multiply-adds a pixel at {2 * nominal / taken / 1e9:.0f} GFLOP/s "
        f"({2 * real / taken / 1e9:.0f} after Winograd's saving); a large matrix product gives {peak:.0f}"
    )


def in_turns(jobs: Mapping[str, Callable[[], float]], count: int = ROUNDS) -> dict[str, float]:
    """The median of each. A job's speed depends on the one before and on the moment, so each round is shuffled."""
    order = random.Random(0)
    rounds = [{title: jobs[title]() for title in order.sample(list(jobs), len(jobs))} for _ in range(count)]
    return {title: float(np.median([each[title] for each in rounds])) for title in jobs}


def whole_jobs(environment: dict[str, str]) -> dict[str, str]:
    def detect(raster: Path, *options: object) -> Callable[[], float]:
        return lambda: run([*DRF, "detect", raster, OUTPUT, "--resolution", METRES, *options], environment)[0]

    scenes = {
        "Pardubice, a city": (PARDUBICE, 18.43),
        "Boston, a city at 1.17 m": (DATA / "test/boston/ortho.tif", 15.8),
        "Châteaugiron, farmland at 0.85 m": (DATA / "train/chateaugiron/ortho.tif", 10.2),
    }
    if isinstance(model := choose_model(), NetworkModel):
        save_model(replace(model, shortcuts=None), WORK / "unskipped.drf")
    jobs = {title: (detect(raster), km2) for title, (raster, km2) in scenes.items()}
    jobs["Pardubice with no ground skipped, as with a model of your own"] = (
        detect(PARDUBICE, "--model", WORK / "unskipped.drf"),
        18.43,
    )
    jobs["Pardubice with `sites`"] = detect(PARDUBICE, "--preset", "sites"), 18.43
    others = {
        "yardstick": lambda: float(subprocess.check_output([PYTHON, "-m", "benchmarks.yardstick"])),
        "qgis": lambda: qgis_seconds(
            "detect", {"INPUT": PARDUBICE, "OUTPUT": OUTPUT, "RESOLUTION": METRES}, environment
        ),
        "one worker": detect(PARDUBICE, "--workers", 1),
        "small": detect(DATA / "formats/naip_4band_claremont_2020_1.tif"),
    }
    taken = in_turns({title: job for title, (job, _) in jobs.items()} | others)
    whole, rows = taken["Pardubice, a city"], {"The yardstick": f"{taken['yardstick']:.2f} MP/s"}
    for title, (_, km2) in jobs.items():
        rate = km2 / taken[title]
        rows[title] = f"{taken[title]:.2f} s, {rate:.1f} km²/s, {rate / METRES**2 / taken['yardstick']:.1f}×"
    change = run([*DRF, "change", PARDUBICE, PARDUBICE, OUTPUT, "--resolution", METRES], environment)[0]
    return rows | {
        "`qgis_process` less its own start-up, against the command line": f"{taken['qgis'] / whole:.2f}×",
        "Two workers against one": f"{taken['one worker'] / whole:.2f}×",
        "`drf change` on a pair, against one detection": f"{change / whole:.2f}×",
        "One 256 × 256 raster": f"{taken['small']:.2f} s",
    }


def main() -> None:
    environments = {"OpenBLAS chooses": {name: value for name, value in os.environ.items() if "OPENBLAS_" not in name}}
    if kernel := os.environ.get("OPENBLAS_CORETYPE"):
        environments[f"OpenBLAS held to {kernel}"] = dict(os.environ)
    heading("Whole jobs", ["", *environments])
    columns = [whole_jobs(each) for each in environments.values()]
    for title in columns[0]:
        row(title, *(column[title] for column in columns))
    heading("Parts", ["", "Measured"])
    if profile := qgis_profile():
        plugins = Path(profile["QGIS_CUSTOM_CONFIG_PATH"], "profiles/default/python/plugins")
        taken = subprocess.run(["python", "-c", _START_UP, plugins], capture_output=True, check=False).stdout
        row("Added to QGIS's start-up", f"{float(taken):.3f} s")
    if isinstance(model := choose_model(), NetworkModel):
        row("The network on one core, with nothing skipped", network_gflops(model))
