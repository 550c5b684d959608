"""Whole jobs on a NumPy without BLAS, as in QGIS for Windows, against an ordinary NumPy."""

from collections.abc import Sequence
from functools import partial

from .common import DATA, PARDUBICE, WORK, heading, row
from .speed import in_turns
from .timing import OUTPUT, PYTHON, PYTHON_WITHOUT_BLAS, run

ROUNDS = 3
_SCENE = DATA / "test" / "christchurch"
_TRAIN = ("train", _SCENE / "ortho.tif", _SCENE / "buildings.gpkg", WORK / "blas.drf")
JOBS = {
    "`detect`, Pardubice": ("detect", PARDUBICE, OUTPUT),
    "The same with one worker": ("detect", PARDUBICE, OUTPUT, "--workers", 1),
    "The same with `sites`": ("detect", PARDUBICE, OUTPUT, "--preset", "sites"),
    "`train`, 100 steps on Christchurch": (*_TRAIN, "--steps", 100),
    "`train` with descriptors": (*_TRAIN, "--method", "descriptors"),
}


def _seconds(command: Sequence[object]) -> float:
    return run(command)[0]


def main() -> None:
    heading("Without BLAS", ["", "Ordinary NumPy", "Without BLAS", "Ratio"])
    pythons = {"ordinary": PYTHON, "without": PYTHON_WITHOUT_BLAS}
    for title, arguments in JOBS.items():
        jobs = {name: partial(_seconds, [python, "-m", "drf", *arguments]) for name, python in pythons.items()}
        ordinary, without = in_turns(jobs, ROUNDS).values()
        row(title, f"{ordinary:.2f} s", f"{without:.2f} s", f"{without / ordinary:.2f}")
