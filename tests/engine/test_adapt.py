"""Adapting the default model to a survey."""

import doctest
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from drf import api
from drf.errors import DrfError
from drf.imagery.ortho import Picture
from drf.jobs import adapt
from drf.learning import adapting
from drf.learning.examples import Example
from drf.learning.holdout import hold_out
from drf.learning.survey import MAX_CANDIDATES, candidate_blocks, representatives
from drf.models.file import choose_model, load_model
from drf.progress import SILENT, Progress
from drf.runtime.workers import Workers
from tests import forms
from tests.by_hand import painted, red_roof_model
from tests.helpers import iou
from tests.hub import real_weights


@pytest.fixture
def brief(monkeypatch):
    real_weights()
    monkeypatch.setattr(adapting, "MAX_STEPS", 30)
    monkeypatch.setattr(adapt, "SAMPLE_BLOCKS", 2)


def test_the_model_follows_precise_more_closely_and_needs_no_encoder(data, out, monkeypatch):
    real_weights()
    monkeypatch.setattr(adapting, "MAX_STEPS", 150)
    raster = data / "test/kampala/ortho.tif"
    scores = api.adapt(raster, out / "m.drf", report=out / "r.html")
    precise = api.detect(raster, preset="precise").polygons
    monkeypatch.setenv("DRF_ENCODER", str(out / "nowhere"))
    assert iou(api.detect(raster, model=out / "m.drf").polygons, precise) > iou(api.detect(raster).polygons, precise)
    assert scores["iou"] > scores["iou_before"]
    assert f"{scores['iou']:.3f}" in (out / "r.html").read_text("utf-8")
    model = load_model(out / "m.drf")
    assert (model.kind, model.card.grid.coarsest) == ("network", 0.3)
    assert model.shortcuts


@pytest.mark.usefixtures("brief")
def test_the_example_in_its_docstring_runs(town, tmp_path, monkeypatch):
    town.save(tmp_path)
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(adapt)
    assert result.attempted
    assert not result.failed


@pytest.mark.usefixtures("brief")
def test_it_reads_a_bounded_part_of_a_vast_raster(vast_ortho, out, monkeypatch):
    monkeypatch.setattr("drf.learning.survey.MAX_CANDIDATES", 20)
    source = api.open_raster(vast_ortho)
    windows = []
    read = type(source).read
    monkeypatch.setattr(type(source), "read", lambda self, *given: windows.append(given[0]) or read(self, *given))
    api.adapt(source, out / "m.drf")
    assert len(windows) == 20 + 2 * 2


@pytest.mark.usefixtures("brief")
def test_without_buildings_the_model_is_the_default_and_the_user_is_told(data, out):
    warnings = []
    api.adapt(data / "train/forest-us/ortho.tif", out / "m.drf", progress=Progress(warn=warnings.append))
    assert warnings == ["The sample has too few buildings, so the model is the footprints preset, unchanged."]
    assert load_model(out / "m.drf").card == choose_model().card
    assert all(map(np.array_equal, load_model(out / "m.drf").weights, choose_model().weights))


@pytest.mark.usefixtures("brief")
def test_a_raster_without_imagery_is_refused(town, out, tmp_path):
    with pytest.raises(DrfError, match="No imagery was found"):
        api.adapt(forms.plain(town, tmp_path, np.zeros((3, 400, 400), np.uint8), nodata=0), out / "m.drf")
    assert not list(out.iterdir())


def test_teaching_that_harms_the_held_out_score_returns_the_default(tmp_path, monkeypatch):
    monkeypatch.setattr(adapting, "MAX_STEPS", 40)
    default = load_model(red_roof_model(tmp_path / "m.drf"))
    houses = [(left + 4, top + 8, left + 12, top + 24) for left in range(0, 128, 32) for top in range(0, 128, 32)]
    pixels = painted(*(((165, 60, 80), each) for each in houses), ground=(135, 60, 80))
    everywhere = np.ones(pixels.shape[:2], bool)
    right = (pixels[..., 0] == 165).astype(np.uint8)
    example = Example(Picture(pixels, everywhere), right, everywhere, False, everywhere)
    (held,) = hold_out([example])[1]
    misleading = replace(example, instances=np.where(held.known, right, np.roll(right, 32, axis=1)))
    result = adapting.teach(default, default, [misleading], Workers(), SILENT)
    assert result.curve[-1][1] < 0.5
    assert result.model is default
    assert result.after.iou == result.before.iou == 1


@given(st.floats(1, 3e6), st.floats(1, 3e6), st.floats(0, 5000), st.booleans())
def test_candidates_are_few_distinct_and_on_the_region(width, height, offset, is_corridor):
    region = shapely.box(offset, offset, offset + width, offset + height)
    if is_corridor:
        region = shapely.LineString([(offset, offset), (offset + width, offset + height)]).buffer(300)
    blocks = candidate_blocks(region, 448)
    assert min(MAX_CANDIDATES, region.area / 448**2) / 4 <= len(set(blocks)) == len(blocks) <= MAX_CANDIDATES
    assert all(block.box.intersects(region) and block.top % 448 == block.left % 448 == 0 for block in blocks)


def test_villages_far_apart_each_get_a_candidate():
    villages = shapely.buffer(shapely.points(np.random.default_rng(0).random((30, 2)) * 2e6), 100)
    boxes = shapely.union_all([block.box for block in candidate_blocks(shapely.union_all(villages), 448)])
    assert shapely.intersects(villages, boxes).all()


def test_a_rare_kind_of_ground_is_in_the_sample():
    rng = np.random.default_rng(0)
    kinds = np.repeat([0, 1, 2], [200, 50, 3])
    features = 10 * np.eye(3)[kinds] + rng.normal(0, 0.3, (len(kinds), 3))
    assert set(kinds[representatives(features, np.ones(len(kinds)), 6)]) == {0, 1, 2}
