"""How often, and on which threads, a raster is read."""

import multiprocessing
import pickle
import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drf import api
from drf.geometry.windows import Window
from drf.imagery import strips
from drf.imagery.radiometry import RGB, choose_radiometry
from drf.imagery.source import Band, RasterInfo
from drf.imagery.strips import Strips
from drf.runtime.lasting_threads import on_lasting_thread
from tests import forms


def watched(path):
    """A source, and the window and thread of each of its reads."""
    source, reads = api.open_raster(path), []
    read = source.read
    source.read = lambda window, *rest: reads.append((window, threading.current_thread())) or read(window, *rest)
    return source, reads


class Noise:
    pixels = np.random.default_rng(0).integers(0, 256, (3, 90, 70), np.uint8)
    info = RasterInfo("noise", (90, 70), np.eye(3), None, np.dtype("u1"), (Band("unknown"),) * 3, striped=True)

    def read(self, window, step, bands):
        return self.pixels[list(bands), ::step, ::step][:, window.top : window.bottom, window.left : window.right]


def test_an_alpha_band_is_recognised_from_a_few_patches(town, tmp_path):
    source, reads = watched(forms.alpha(town, tmp_path).path)
    assert choose_radiometry(source, 1, RGB).masks == (3,)
    assert len(reads) == 64


def test_no_thread_that_has_read_a_raster_ends(ortho, tmp_path):
    """GDAL would go on using its PROJ context, which crashes QGIS."""
    source, reads = watched(ortho)
    job = threading.Thread(target=api.detect, args=(source, tmp_path / "a.gpkg"))
    job.start()
    job.join()
    assert (tmp_path / "a.gpkg").exists()
    assert {thread.is_alive() for _, thread in reads} == {True}


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="the system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_can_read_too():
    assert on_lasting_thread(abs, -1) == 1
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(on_lasting_thread, (abs, -2)).get(30) == 2


@pytest.mark.parametrize("workers", [1, 2])
def test_a_striped_raster_is_decoded_once_from_the_top_down(town, tmp_path, workers):
    source, reads = watched(forms.plain(town, tmp_path, np.tile(town.pixels, (1, 2, 4))))
    assert source.info.striped
    api.detect(source, tmp_path / "striped.gpkg", workers=workers)
    rows = [row for window, _ in reads if window.shape[1] > 1000 for row in range(window.top, window.bottom)]
    assert rows == list(range(source.info.shape[0]))
    source.info = replace(source.info, striped=False)
    api.detect(source, tmp_path / "tiled.gpkg")
    assert api.assess(tmp_path / "striped.gpkg", tmp_path / "tiled.gpkg")["iou"] == pytest.approx(1)


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 20), st.integers(1, 15), st.integers(1, 15)), max_size=12),
    st.integers(1, 2),
)
def test_strips_give_the_pixels_of_any_windows_in_any_order(places, step):
    source = Noise()
    kept = pickle.loads(pickle.dumps(Strips(source, Window(2, 3, 45, 33), step, (2, 0))))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strips, "_KEPT_BYTES", (300, 800))
        patch.setattr(strips, "CACHE_BYTES", 4000)
        for top, left, rows, columns in places:
            window = Window(top, left, top + rows, left + columns)
            assert np.array_equal(kept.read(window, step, (2, 0)), source.read(window, step, (2, 0)))
