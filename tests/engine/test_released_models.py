"""Models that earlier releases wrote still open, and find the buildings that they found then."""

from pathlib import Path

import pytest
import rasterio

from drf import api
from drf.models.file import load_model
from tests.helpers import need, town_box

OWN = Path(__file__).parents[1] / "released"
#: The IoU by area leaves room for the working grid to fall elsewhere.
LEAST_AGREEMENT = 0.75


@pytest.fixture
def released(data):
    folder = data.parent / "released"
    need(folder.is_dir(), "The folder of released models beside DRF_DATA")
    return folder


def agreement(model, raster, stored):
    return api.assess(api.detect(raster, model=model, outline="smooth"), stored)["iou"]


def working_pixel_size(model, ortho, folder):
    """As the probability raster shows it, on imagery of 0.25 m."""
    api.detect(ortho, model=model, extent=town_box(0, 0, 32, 32).bounds, probability=folder / "p.tif")
    with rasterio.open(folder / "p.tif") as raster:
        return raster.res[0] / load_model(model).layout.cell


@pytest.mark.parametrize("kind", ["network", "descriptors"])
def test_a_format_1_model_finds_in_the_town_what_it_found_when_released(kind, ortho, tmp_path):
    model = OWN / f"{kind}-1.drf"
    assert load_model(model).kind == kind
    assert agreement(model, ortho, model.with_suffix(".fgb")) >= LEAST_AGREEMENT
    assert working_pixel_size(model, ortho, tmp_path) == pytest.approx(0.5)


def test_each_released_model_finds_in_real_imagery_what_it_found_then(released, data):
    raster = data / "test/rio-grande/ortho.tif"
    scores = {model.name: agreement(model, raster, model.with_suffix(".gpkg")) for model in released.glob("*.drf")}
    assert scores
    assert min(scores.values()) >= LEAST_AGREEMENT, scores


@pytest.mark.parametrize("kind", ["network", "descriptors"])
def test_a_released_model_keeps_the_pixel_size_that_it_was_trained_at(kind, released, ortho, tmp_path):
    assert working_pixel_size(released / f"{kind}-1.drf", ortho, tmp_path) == pytest.approx(0.5)
