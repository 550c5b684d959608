"""The whole job against the U-Net yardstick, and how time and memory scale."""

import os
import subprocess
import timeit
from pathlib import Path

import numpy as np
import rasterio

from drf.models.file import choose_model
from drf.models.network import NetworkModel
from drf.network.passes import forward
from drf.parallel import one_blas_thread

from .common import DATA, TOOLS, WORK, heading, row
from .timing import DRF, OUTPUT, PYTHON, qgis_profile, qgis_seconds, run, seconds

PARDUBICE, KM2 = DATA / "train" / "pardubice" / "ortho.tif", 18.43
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


def repeated(down: int, across: int) -> Path:
    """A VRT of copies of Pardubice."""
    with rasterio.open(PARDUBICE) as raster:
        (rows, columns), crs, transform = raster.shape, raster.crs.to_wkt(), raster.transform.to_gdal()
    size = f'xSize="{columns}" ySize="{rows}"'
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f"<SimpleSource><SourceFilename>{PARDUBICE}</SourceFilename><SourceBand>{band}</SourceBand>"
            f'<SrcRect xOff="0" yOff="0" {size}/>'
            f'<DstRect xOff="{x * columns}" yOff="{y * rows}" {size}/></SimpleSource>'
            for y, x in np.ndindex(down, across)
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    header = f"<SRS>{crs}</SRS><GeoTransform>{str(transform)[1:-1]}</GeoTransform>"
    path = WORK / "repeated.vrt"
    path.write_text(
        f'<VRTDataset rasterXSize="{across * columns}" rasterYSize="{down * rows}">{header}{bands}</VRTDataset>'
    )
    return path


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


def main() -> None:
    heading("Speed", ["", "Measured"])
    yardstick = float(subprocess.check_output([PYTHON, TOOLS / "unet_speed.py"]))
    row("U-Net forward pass", f"{yardstick:.2f} MP/s")

    def against_yardstick(title: str, taken: float) -> None:
        row(title, f"{taken:.2f} s, {KM2 / taken:.1f} km²/s, {4 * KM2 / taken / yardstick:.1f}×")

    detect = [*DRF, "detect", PARDUBICE, OUTPUT]
    against_yardstick("`footprints`, whole job", whole := seconds(detect))
    against_yardstick("`sites`, whole job", seconds([*detect, "--preset", "sites"]))
    if "OPENBLAS_CORETYPE" in os.environ:
        free = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
        against_yardstick("`footprints`, with OpenBLAS free to choose its kernel", seconds(detect, free))
    row(
        "`qgis_process`, less its start-up",
        f"{qgis_seconds('detect', {'INPUT': PARDUBICE, 'OUTPUT': OUTPUT}) / whole:.2f}× the command line",
    )
    row("Two workers against one", f"{seconds([*detect, '--workers', 1]) / seconds([*detect, '--workers', 2]):.2f}×")
    row(
        "One 256 × 256 raster",
        f"{seconds([*DRF, 'detect', DATA / 'formats/naip_4band_claremont_2020_1.tif', OUTPUT]):.2f} s",
    )
    row(
        "Change on a pair",
        f"{seconds([*DRF, 'change', PARDUBICE, PARDUBICE, OUTPUT], runs=1) / whole:.2f}× one detection",
    )
    if profile := qgis_profile():
        plugins = Path(profile[0]["QGIS_CUSTOM_CONFIG_PATH"], "profiles/default/python/plugins")
        taken = subprocess.run(["python", "-c", _START_UP, plugins], capture_output=True, check=False).stdout
        row("Added to QGIS's start-up", f"{float(taken):.3f} s")
    if isinstance(model := choose_model(), NetworkModel):
        row("The network on one core", network_gflops(model))
    heading("Scaling, with the probability raster", ["Area", "Megapixels", "Seconds", "Peak MB"])
    for down, across in ((1, 1), (2, 5), (5, 6)):
        taken_s, peak = run([*DRF, "detect", repeated(down, across), OUTPUT, "--probability", WORK / "speed.tif"])
        row(f"{down * across}×", round(83.9 * down * across), f"{taken_s:.1f}", round(peak))
