import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st

from drf import api, descriptors
from drf.errors import DrfError
from drf.imagery.ortho import Picture
from drf.models.descriptors import Describer
from drf.options import FAMILIES
from drf.sites.supports import Support
from tests import forms
from tests.helpers import columns_in, overlap, polygons_in, town_box, write_layer

ROWS, COLUMNS = np.indices((80, 80))


def middle_site(image, *families, valid=None):
    pixels = (np.dstack([image] * 3) if image.ndim == 2 else image).astype(np.uint8)
    picture = Picture(pixels, np.ones(pixels.shape[:2], bool) if valid is None else valid)
    learned = descriptors.learn(families, [picture], np.random.default_rng(0))
    return {
        name: values[12]
        for name, values in Describer(Support.from_name(), families, learned).describe(picture)[1].items()
    }


def test_right_angles_tell_a_grid_from_slanting_lines():
    waves = 50 * np.sin(COLUMNS / 1.5) * (ROWS // 8 % 2)
    crossed = middle_site(128 + waves + 50 * np.sin(ROWS / 1.5) * (1 - ROWS // 8 % 2), "orientation")
    slanting = middle_site(
        np.where(ROWS < 40, 128 + 50 * np.sin(COLUMNS / 2), 128 + 50 * np.sin((ROWS + COLUMNS) / 2)), "orientation"
    )
    assert crossed["right_angle_3"] == pytest.approx(1)
    assert slanting["right_angle_3"] == pytest.approx(0.5**0.5, abs=0.05)
    assert len(crossed) == 14


def test_a_ramp_has_the_gradient_and_direction_that_it_should():
    across, down = (middle_site(2 * each, "orientation", "upright") for each in (COLUMNS, ROWS))
    assert across["gradient_1"] == pytest.approx(np.log1p(2 * 256 / 50), abs=1e-3)
    assert across["peakedness_2"] == pytest.approx(down["peakedness_2"])
    assert (across["upright_1"], down["upright_1"], across["alignment_1"]) == pytest.approx((0, 1, 1))


def test_colour_families_on_two_equal_halves():
    site = middle_site(np.where(COLUMNS < 40, 40, 200), "statistics", "entropy", "histogram")
    names = ("mean", "deviation", "range", "energy", "entropy", "bin2", "bin7", "bin1")
    assert [site[f"red_{name}_1"] for name in names] == pytest.approx([120, 80, 160, 0.5, 1, 0.5, 0.5, 0])


def test_indices_use_near_infrared_when_it_is_there():
    site = middle_site(np.full((80, 80, 4), (40, 104, 40, 152)), "indices")
    assert (site["excess_green_mean_1"], site["ndvi_mean_1"]) == pytest.approx((128 / 192, 112 / 200))


def test_word_shares_add_up_to_one():
    site = middle_site(np.random.default_rng(0).integers(0, 255, (80, 80)), "words")
    assert sum(value**2 for name, value in site.items() if name.endswith("_1")) == pytest.approx(1)


def test_no_data_adds_no_edges():
    site = middle_site(np.where(COLUMNS < 43, 30, 128), "orientation", "statistics", valid=COLUMNS < 43)
    assert (site["gradient_3"], site["red_mean_3"]) == (0, 30)


@given(st.integers(2, 20), st.integers(1, 20))
def test_patches_of_any_size_and_stride_count_their_own_pixels(size, stride):
    describer = Describer(Support.from_name("patches", size, stride), tuple(set(FAMILIES) - {"words", "encoder"}), {})
    side = describer.layout.margin * 2 + describer.layout.unit
    cut = describer.support.cut(np.zeros((side, side, 3), np.uint8))
    counts = cut.pool(np.bincount(cut.atom_of_pixels.ravel())[:, None].astype("f4"), 2)
    assert counts.max() == (4 * size) ** 2


def test_describe_writes_a_raster_with_named_bands(town, tmp_path):
    raster = forms.plain(town, tmp_path, mask=~forms.outside(town))
    api.describe(raster, tmp_path / "d.tif", descriptors=["statistics"], site_size=8)
    with rasterio.open(tmp_path / "d.tif") as described:
        red = described.read(described.descriptions.index("red_mean_1") + 1)
        assert described.res == pytest.approx((4, 4))
    assert np.isnan(red[0, 0])
    assert red[40, 40] == pytest.approx(town.pixels[0, 640:656, 640:656].mean(), abs=4)


@pytest.mark.parametrize("support", ["slic", "felzenszwalb"])
def test_described_superpixels_tile_the_area(support, ortho, tmp_path):
    pytest.importorskip("skimage")
    area = town_box(100, 100, 180, 160)
    api.describe(ortho, tmp_path / "d.gpkg", descriptors=["entropy"], support=support, extent=area.bounds)
    polygons = polygons_in(tmp_path / "d.gpkg")
    assert shapely.area(polygons).sum() == pytest.approx(area.area)
    assert overlap(polygons) < 1e-6
    assert columns_in(tmp_path / "d.gpkg")["green_entropy_1"].max() > 1


def test_described_polygons_may_overlap_or_lie_off_the_raster(town, ortho, tmp_path):
    boxes = [town_box(20, 20, 60, 60), town_box(40, 40, 80, 80), town_box(900, 0, 950, 50)]
    layer = write_layer(tmp_path / "p.gpkg", boxes, name=np.array(["a", "b", "c"], object))
    api.describe(ortho, tmp_path / "d.gpkg", descriptors=["statistics"], polygons=layer)
    columns = columns_in(tmp_path / "d.gpkg")
    expected = [town.pixels[2, 80:240, 80:240].mean(), town.pixels[2, 160:320, 160:320].mean(), np.nan]
    assert columns["blue_mean"] == pytest.approx(expected, abs=0.3, nan_ok=True)
    assert columns["name"].tolist() == ["a", "b", "c"]


def test_an_unknown_family_is_named(ortho, tmp_path):
    with pytest.raises(DrfError, match=r"no descriptor 'sift'.*entropy"):
        api.describe(ortho, tmp_path / "d.tif", descriptors=["sift"])
