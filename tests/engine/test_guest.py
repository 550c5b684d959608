"""In QGIS or a user's program, the engine leaves the process as it found it."""

import importlib.util
import subprocess
import sys

from rasterio.env import get_gdal_config

from drf import api
from drf.progress import Progress
from drf.runtime import lasting_threads
from scripts.plugin_zip import ROOT


def test_gdals_cache_keeps_its_size(ortho, out):
    sizes = {get_gdal_config("GDAL_CACHEMAX")}
    watch = Progress(lambda _: sizes.add(get_gdal_config("GDAL_CACHEMAX")))
    api.detect(ortho, out / "a.gpkg", probability=out / "p.tif", progress=watch)
    assert len(sizes) == 1


def test_the_allocator_and_the_environment_are_left_alone(ortho):
    script = (
        "import os, sys; from drf import api; before, symbols = dict(os.environ), [];"
        "sys.addaudithook(lambda event, given: event == 'ctypes.dlsym' and symbols.append(given[1]));"
        "api.detect(sys.argv[1]); print('mallopt' in symbols, dict(os.environ) == before)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, ortho], cwd=ROOT, text=True).split() == [
        "False",
        "True",
    ]


def test_a_reloaded_engine_reads_on_the_threads_that_are_there():
    lasting_threads.on_lasting_thread(int)
    pools = set()
    for _ in range(3):
        reloaded = importlib.util.module_from_spec(lasting_threads.__spec__)
        lasting_threads.__spec__.loader.exec_module(reloaded)
        pools.add(reloaded._pool())
    assert pools == {lasting_threads._pool()}
