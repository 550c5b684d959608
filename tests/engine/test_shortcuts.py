from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import correlate

from drf import api
from drf.arrays import enlarge, logit, reduce_cells
from drf.geometry.tables import Table
from drf.geometry.windows import Window
from drf.imagery.ortho import Ortho, Picture
from drf.jobs.detection import Detection, Settings
from drf.models.file import choose_model
from drf.network.architecture import PATCH, Layer, kernel_shapes
from drf.network.passes import outputs
from tests.helpers import iou

SMALL = (
    *(Layer(3, size=1, fold=4), Layer(3), Layer(4, size=1, fold=2), Layer(2, size=1, fold=2), Layer(2, skip=3)),
    *(Layer(4, size=1, unfold=2, skip=2), Layer(3, size=1, unfold=2, skip=1), Layer(3), Layer(2, size=1)),
)


def plainly(layer, x, kernel, bias):
    rows, columns, by = len(x) // layer.fold, x.shape[1] // layer.fold, layer.unfold
    x = x.reshape(rows, layer.fold, columns, layer.fold, -1).swapaxes(1, 2).reshape(rows, columns, -1)
    padded = np.pad(x, [(layer.size // 2,) * 2] * 2 + [(0, 0)])
    x = np.dstack([correlate(padded, kernel[..., k], "valid") for k in range(len(bias))]) + bias
    return x.reshape(rows, columns, by, by, -1).swapaxes(1, 2).reshape(rows * by, columns * by, -1)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(1, 9), st.sampled_from([0, 0.1, 0.6, 1]))
def test_skipping_tiles_is_the_same_as_computing_all_and_clearing_them(seed, down, across, share):
    rng = np.random.default_rng(seed)
    weights = [rng.normal(0, 0.4, part) for shape in kernel_shapes(SMALL) for part in (shape, shape[3:])]
    pixels = rng.integers(0, 256, (down * PATCH, across * PATCH, 3), np.uint8)
    wanted, expected = rng.random((down, across)) < share, [(pixels - 128.0) / 64]
    for number, (layer, tiles) in enumerate(zip(SMALL, outputs(SMALL, weights, pixels, wanted), strict=True)):
        x = plainly(layer, expected[-1], *weights[2 * number : 2 * number + 2])
        x = x if layer.skip is None else x + expected[layer.skip + 1]
        cells = np.pad(enlarge(wanted, len(x) // down), (0, 3))
        kept = enlarge(reduce_cells(np.logical_or, cells, 4), 4)[: len(x), : x.shape[1], None]
        expected.append(kept * (x if number == len(SMALL) - 1 else x.clip(0)))
        assert np.allclose(np.dstack(tiles.planes()), expected[-1])
        wanted &= rng.random(wanted.shape) < 0.95


def found_both_ways(raster, threshold=0.5):
    model, source = choose_model(), api.open_raster(raster)
    return [
        Table.concatenate(Detection(source, each, Settings(threshold)).run())
        for each in (model, replace(model, shortcuts=None))
    ]


@pytest.mark.parametrize("threshold", [0.02, 0.5, 0.9])
def test_shortcuts_change_next_to_nothing_in_the_town(ortho, threshold):
    short, full = found_both_ways(ortho, threshold)
    assert iou(short.geometries, full.geometries) > 0.97


@pytest.mark.parametrize("scene", ["hot", "spacenet2", "chateaugiron"])
def test_shortcuts_keep_the_confident_buildings_of_real_scenes(scene, data):
    short, full = found_both_ways(data / "train" / scene / "ortho.tif")
    confident = full.geometries[full.columns["confidence"] > 0.8]
    met = shapely.STRtree(short.geometries).query(confident, predicate="intersects")[0]
    assert len(set(met)) >= 0.99 * len(confident) > 100


def test_the_scout_skips_most_of_a_forest_unless_told_to_be_cautious(data):
    ortho = Ortho(api.open_raster(data / "train/forest-luxembourg/ortho.tif"))
    pixels, shortcuts = ortho.read(Window(0, 0, 1536, 1536)).pixels, choose_model().shortcuts
    assert shortcuts.scouted(pixels).mean() < 0.1
    assert shortcuts.scouted(pixels, caution=2 * -logit(1e-6)).all()


def test_only_the_core_and_only_data_are_looked_at(ortho):
    picture, model = Ortho(api.open_raster(ortho)).read(Window(0, 0, 512, 512)), choose_model()

    def found(picture, core=None):
        field = model.field(picture, core=core)
        return field.sites.paint(field.association > 0)

    whole, top = found(picture), found(picture, Window(0, 0, 256, 512))
    assert whole[150:].any()
    assert not top[150:].any()
    assert (top[:128] == whole[:128]).mean() > 0.998
    assert not found(Picture(picture.pixels, picture.valid & False)).any()
