"""Each building preset's whole job against its yardstick, on the preset's own grid, and its peak memory."""

import subprocess
from pathlib import Path

from drf import api
from drf.imagery.ortho import Ortho
from drf.models.file import choose_model
from drf.network.architecture import PATCH
from scripts.plugin_zip import ROOT

from .common import DATA, PARDUBICE, heading, row
from .speed import in_turns
from .timing import DRF, OUTPUT, PYTHON, run

#: It has PyTorch. `make bench` creates it.
TRAINING_PYTHON = ROOT / ".env" / "train" / "bin" / "python"
ROUNDS = 3
#: A raster, its km² of imagery, and the working pixel's side in metres.
CITIES = {"Inria at 0.3 m": (DATA / "train/inria/ortho.tif", 9.9, 0.3), "Pardubice at 0.5 m": (PARDUBICE, 18.43, 0.5)}
TOWN = DATA / "test/christchurch/ortho.tif"
TOWN_KM2 = 0.38


def _rate(python: Path, module: str) -> float:
    return float(subprocess.check_output([python, "-m", f"benchmarks.{module}"]))


def _city(raster: Path, km2: float, metres: float) -> tuple[str, str, str]:
    command = [*DRF, "detect", raster, OUTPUT, "--resolution", metres]
    taken = in_turns({"job": lambda: run(command)[0], "yardstick": lambda: _rate(PYTHON, "yardstick")}, ROUNDS)
    megapixels = km2 / metres**2
    return f"{taken['job']:.1f}", f"{megapixels / taken['job'] / taken['yardstick']:.1f}×", f"{run(command)[1]:.0f}"


def main() -> None:
    heading("The presets on their own grids", ["", "Seconds", "Against the yardstick", "Peak MB"])
    for title, city in CITIES.items():
        row(f"`footprints`, {title}", *_city(*city))
    metres = Ortho(api.open_raster(TOWN), choose_model("precise").card.grid).grid.metres
    patches = TOWN_KM2 * 1e6 / (PATCH * metres) ** 2
    seconds, megabytes = run([*DRF, "detect", TOWN, OUTPUT, "--preset", "precise"])
    ratio = patches / seconds / _rate(TRAINING_PYTHON, "encoder_yardstick")
    row("`precise`, Christchurch", f"{seconds:.1f}", f"{ratio:.2f}×", f"{megabytes:.0f}")
