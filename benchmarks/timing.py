"""Timing whole commands."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from scripts.plugin_zip import ROOT, install

from .common import WORK

#: A plain pip install, as command-line users have. `make bench` creates it.
PYTHON = ROOT / ".env" / "bench" / "bin" / "python"
#: The same, on a NumPy that is built as in QGIS for Windows.
PYTHON_WITHOUT_BLAS = ROOT / ".env" / "without-blas" / "bin" / "python"
OUTPUT = WORK / "speed.gpkg"
DRF = (PYTHON, "-m", "drf")


def run(command: Sequence[object], environment: Mapping[str, str] | None = None) -> tuple[float, float]:
    """Seconds from start to exit, and peak memory in MB."""
    OUTPUT.unlink(missing_ok=True)  # updating a GeoPackage is another job than writing one
    # The peak is asked of a small parent, since a child starts with its parent's.
    measure = "import resource, subprocess, sys, time; start = time.perf_counter(); "
    measure += "subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    measure += "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    dropped: tuple[str, ...] = ("PYTHONDONTWRITEBYTECODE",)  # an installed program is not compiled at every start
    # QGIS's environment would make a pip install load QGIS's GDAL plugins too.
    if command[0] in (PYTHON, PYTHON_WITHOUT_BLAS):
        dropped += ("GDAL_", "PROJ_", "PYTHONPATH")
    environment = {name: value for name, value in (environment or os.environ).items() if not name.startswith(dropped)}
    printed = subprocess.check_output([PYTHON, "-S", "-c", measure, *map(str, command)], env=environment)
    seconds, megabytes = map(float, printed.split())
    return seconds, megabytes


@cache
def qgis_profile() -> dict[str, str] | None:
    """The environment of a profile with the plugin. None without QGIS."""
    return install(Path(tempfile.mkdtemp(dir=WORK))) if shutil.which("qgis_process") else None


def qgis_command(algorithm: str, parameters: Mapping[str, object]) -> list[str]:
    return ["qgis_process", "run", f"drf:{algorithm}", "--", *(f"{name}={value}" for name, value in parameters.items())]


def qgis_seconds(
    algorithm: str, parameters: Mapping[str, object], environment: Mapping[str, str] = os.environ
) -> float:
    """Through qgis_process, less QGIS's own start-up."""
    if (profile := qgis_profile()) is None:
        return float("nan")
    environment = {**environment, **{name: value for name, value in profile.items() if name.startswith(("QGIS", "QT"))}}
    start_up = run(["qgis_process", "help", f"drf:{algorithm}"], environment)[0]
    return run(qgis_command(algorithm, parameters), environment)[0] - start_up
