"""The working grid follows the imagery, and is tied to the ground."""

import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rasterio import Affine

from drf import api
from drf.errors import DrfError
from drf.geometry.windows import Window
from drf.imagery.grid import GROUND_PERIOD, GridRule
from drf.imagery.ortho import Ortho
from drf.models.file import load_model
from tests.helpers import NORTH, WEST, polygons_in, town_box, write_raster

ON_GROUND = GridRule(0.3, 0.5, on_ground=True)


def site_metres(raster, folder, **options):
    api.detect(raster, probability=folder / "p.tif", **options)
    with rasterio.open(folder / "p.tif") as probability:
        return probability.res[0]


@pytest.mark.parametrize(("imagery", "working"), [(0.1, 0.3), (0.2, 0.3), (0.37, 0.37), (0.5, 0.5), (1, 0.5)])
def test_the_default_follows_the_imagery_from_30_to_50_cm(imagery, working, town, tmp_path):
    raster = write_raster(tmp_path / "a.tif", town.pixels[:, :99, :99], Affine(imagery, 0, WEST, 0, -imagery, NORTH))
    assert site_metres(raster, tmp_path) == pytest.approx(2 * working)


def test_the_resolution_overrides_that_within_its_range(ortho, tmp_path):
    assert site_metres(ortho, tmp_path, resolution=0.5) == pytest.approx(1)
    assert site_metres(ortho, tmp_path, resolution=0.25) == pytest.approx(0.5)
    with pytest.raises(DrfError, match=r"resolution must be a number from 0\.1 to 2"):
        api.detect(ortho, resolution=30)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([0.15, 0.2, 0.25, 0.3, 0.41, 0.6, 1.17]),
    st.sampled_from([0, 0.5, 0.25]) | st.floats(-1e4, 1e4),
    st.integers(0, 60),
    st.integers(0, 60),
)
def test_a_crop_has_the_same_working_pixels_in_the_same_places(tmp_path, pixel, offset, top, left):
    pixels = np.random.default_rng(0).integers(20, 230, (3, 200, 200), np.uint8)
    transform = Affine(pixel, 0, WEST + offset * pixel, 0, -pixel, NORTH - offset * pixel)
    rasters = (
        write_raster(tmp_path / "whole.tif", pixels, transform),
        write_raster(tmp_path / "crop.tif", pixels[:, top:, left:], transform * Affine.translation(left, top)),
    )
    whole, crop = (Ortho(api.open_raster(each), ON_GROUND) for each in rasters)
    periods = (np.linalg.inv(whole.grid.transform) @ crop.grid.transform)[:2, 2] / GROUND_PERIOD
    assert periods == pytest.approx(periods.round(), abs=1e-7)
    across, down = (periods.round() * GROUND_PERIOD).astype(int)
    inner = crop.grid.window.expand(-4)
    assert crop.read(crop.grid.window).valid.all()
    difference = (
        crop.read(inner).pixels.astype(int) - whole.read(inner.relative_to(Window(-down, -across, 0, 0))).pixels
    )
    assert np.abs(difference).max() <= 1


def test_imagery_at_a_working_size_is_not_resampled(tmp_path):
    pixels = np.random.default_rng(0).integers(20, 230, (3, 40, 50), np.uint8)
    raster = write_raster(tmp_path / "a.tif", pixels, Affine(0.4, 0, WEST + 0.13, 0, -0.4, NORTH + 7.77))
    ortho = Ortho(api.open_raster(raster), ON_GROUND)
    assert np.array_equal(ortho.read(ortho.grid.window).pixels, pixels.transpose(1, 2, 0))


def test_a_crop_gives_the_same_buildings(town, clean, tmp_path):
    raster = write_raster(tmp_path / "a.tif", town.pixels[:, 37:, 53:], town.transform * Affine.translation(53, 37))
    whole = polygons_in(clean)
    inner = whole[shapely.within(whole, town_box(54, 50, 320, 320))]
    cropped = api.detect(raster).polygons
    same = cropped[shapely.STRtree(cropped).nearest(shapely.point_on_surface(inner))]
    assert len(inner) > 20
    assert (shapely.area(inner & same) / shapely.area(inner | same)).min() > 0.95


def test_a_trained_network_keeps_the_grid_that_it_learned_on(ortho, truth, tmp_path):
    api.train(ortho, truth, tmp_path / "m.drf", steps=1)
    assert load_model(tmp_path / "m.drf").card.grid == GridRule(0.3, 0.3, on_ground=True)


def test_two_dates_are_compared_on_the_grid_of_the_coarser(town, ortho, tmp_path):
    coarse = town.pixels.reshape(3, 640, 2, 640, 2).mean((2, 4)).round().astype(np.uint8)
    earlier = write_raster(tmp_path / "a.tif", coarse, town.transform * Affine.scale(2))
    changes = api.change(earlier, ortho)
    assert changes["unchanged"] == len(changes.polygons) == api.detect(ortho, resolution=0.5)["count"]
    assert shapely.equals_exact(changes.polygons, api.detect(ortho, resolution=0.5).polygons, 1e-6).all()
