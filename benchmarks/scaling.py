"""How time and memory follow the raster's size: on the command line, in QGIS and on Dask."""

import os
import timeit
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import rasterio

from drf import api

from .common import PARDUBICE, WORK, heading, row
from .timing import DRF, OUTPUT, qgis_command, qgis_profile, run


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


def on_dask(raster: Path) -> str:
    """Through the Python API, on a cluster that has just started."""
    # The workers inherit these, which docs/batches.md advises.
    os.environ.update(GDAL_CACHEMAX="32", MALLOC_TRIM_THRESHOLD_="67108864", MALLOC_MMAP_THRESHOLD_="33554432")
    with import_module("distributed").LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        times = []
        for address in (cluster.scheduler_address, None):
            OUTPUT.unlink(missing_ok=True)
            times.append(timeit.timeit(partial(api.detect, raster, OUTPUT, scheduler=address), number=1))
    return f"{times[0]:.1f} s, against {times[1]:.1f} s on two threads"


def main() -> None:
    heading("Scaling, with the probability raster", ["Area", "Megapixels", "Command line", "`qgis_process`, in all"])
    profile, image = qgis_profile(), WORK / "speed.tif"
    for down, across in ((1, 1), (2, 5)):
        raster = repeated(down, across)
        runs = [run([*DRF, "detect", raster, OUTPUT, "--probability", image])]
        if profile:
            runs.append(run(qgis_command("detect", {"INPUT": raster, "OUTPUT": OUTPUT, "PROBABILITY": image}), profile))
        row(f"{down * across}×", round(83.9 * down * across), *(f"{s:.1f} s, {peak:.0f} MB" for s, peak in runs))
    if find_spec("distributed"):
        print(f"\n4× on two local Dask workers: {on_dask(repeated(2, 2))}")
