import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio import Affine

from drf import api
from drf.errors import DrfError
from drf.geometry.ground import Shapes
from drf.geometry.polygons import as_array
from drf.geometry.windows import Window, blocks
from drf.imagery.ortho import Ortho
from drf.imagery.resampling import Axis, resample
from drf.io.vectors import read_shapes
from tests import forms
from tests.helpers import columns_in, iou, polygons_in, town_box, write_raster


@pytest.mark.parametrize("name", forms.FORMS)
def test_every_form_agrees_with_the_clean_file(name, town, clean, tmp_path):
    form = forms.FORMS[name](town, tmp_path)
    api.detect(form.path, tmp_path / "found.gpkg")
    form.check(town, tmp_path / "found.gpkg", clean)


@pytest.mark.parametrize("message", forms.REFUSED)
def test_unusable_rasters_are_refused_with_the_cause(message, town, tmp_path):
    with pytest.raises(DrfError, match=message):
        api.detect(forms.REFUSED[message](town, tmp_path), tmp_path / "found.gpkg")
    assert not (tmp_path / "found.gpkg").exists()


def test_a_white_roof_is_not_no_data(town, tmp_path):
    for raster in forms.white_roofs(town, tmp_path, town.buildings):
        api.detect(raster, raster.with_suffix(".gpkg"))
    assert iou(polygons_in(tmp_path / "flagged.gpkg"), polygons_in(tmp_path / "unflagged.gpkg")) > 0.999
    found, white = (
        shapely.union_all(each)
        for each in (polygons_in(tmp_path / "flagged.gpkg"), shapely.buffer(town.buildings, -1.5))
    )
    assert (white - found).area < 0.03 * white.area


@pytest.mark.parametrize("value", [0, 255])
def test_the_tip_of_a_collar_is_no_data_in_a_window_that_sees_little_of_it(value, town, tmp_path):
    pixels = np.tile(town.pixels, (1, 2, 2))
    pixels[:, 1000:1100, :1300] = value
    ortho = Ortho(api.open_raster(forms.plain(town, tmp_path, pixels)))
    window = Window(400, 586, 700, 900)
    valid = ortho.read(window).valid
    assert not valid[102:148, :62].any()
    assert (valid == ortho.read(ortho.grid.window).valid[window.slices(ortho.grid.window)]).all()


def test_the_user_can_supply_the_crs_the_scale_and_the_bands(town, clean, tmp_path):
    bare = forms.plain(town, tmp_path, town.pixels[::-1], crs=None)
    api.detect(api.open_raster(bare, crs="EPSG:32633", bands=(3, 2, 1)), tmp_path / "crs.gpkg")
    api.detect(api.open_raster(bare, pixel_size=0.25, bands=(3, 2, 1)), tmp_path / "scale.gpkg")
    assert read_shapes(tmp_path / "scale.gpkg").crs is None
    for name in ("crs.gpkg", "scale.gpkg"):
        assert iou(polygons_in(tmp_path / name), polygons_in(clean)) > 0.999
        assert columns_in(tmp_path / name)["area_m2"] == pytest.approx(columns_in(clean)["area_m2"], rel=0.002)


def test_a_small_area_gets_the_stretch_of_the_whole_raster(town, tmp_path):
    source = api.open_raster(forms.plain(town, tmp_path, town.pixels.astype("u2") * 3 + 100))
    wood = Shapes(as_array(town_box(290, 0, 320, 40)), None)
    assert (Ortho(source, areas=[wood]).radiometry.stretch == Ortho(source).radiometry.stretch).all()


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (300, 300)])
@pytest.mark.parametrize("pixels", [np.uint8(0), np.uint8(90), np.uint16(700), np.float32("nan")], ids=str)
def test_a_raster_without_buildings_gives_an_empty_layer(shape, pixels, town, tmp_path):
    raster = forms.plain(town, tmp_path, np.full((3, *shape), pixels))
    assert api.detect(raster, tmp_path / "found.gpkg", probability=tmp_path / "p.tif") == {"count": 0}
    assert list(columns_in(tmp_path / "found.gpkg")) == ["id", "area_m2", "confidence"]
    assert read_shapes(tmp_path / "found.gpkg").crs.code == "EPSG:32633"


def test_map_sheets_are_one_seamless_mosaic(town, clean, tmp_path):
    sheets = forms.sheets(town, tmp_path / "sheets")
    for rasters in (sheets, tmp_path / "sheets"):
        api.detect(rasters, tmp_path / "found.gpkg")
        assert shapely.equals_exact(polygons_in(tmp_path / "found.gpkg"), polygons_in(clean), 1e-3).all()
    api.detect(sheets[:3], tmp_path / "found.gpkg")
    assert not shapely.intersects(polygons_in(tmp_path / "found.gpkg"), town_box(153, 153, 320, 320)).any()
    with pytest.raises(DrfError, match=r"other.tif differs.*CRS"):
        other = write_raster(tmp_path / "other.tif", town.pixels, town.transform, "EPSG:32632")
        api.detect([*sheets, other], tmp_path / "found.gpkg")


def test_the_collar_of_one_sheet_does_not_hide_another(town, clean, tmp_path):
    whole = write_raster(tmp_path / "1.tif", town.pixels, town.transform)
    masked = write_raster(tmp_path / "2.tif", forms.collared(town, 0), town.transform, mask=~forms.outside(town))
    api.detect([whole, masked], tmp_path / "found.gpkg")
    assert iou(polygons_in(tmp_path / "found.gpkg"), polygons_in(clean)) > 0.999


@pytest.mark.parametrize("value", [0, 255])
def test_nor_does_an_unflagged_collar(value, town, clean, tmp_path):
    write_raster(tmp_path / "1.tif", np.where(forms.outside(town), town.pixels, np.uint8(value)), town.transform)
    write_raster(tmp_path / "2.tif", forms.collared(town, value), town.transform)
    api.detect(tmp_path, tmp_path / "found.gpkg")
    assert iou(polygons_in(tmp_path / "found.gpkg"), polygons_in(clean)) > 0.999


def test_one_coarse_sheet_is_refused(town, ortho, tmp_path):
    coarse = write_raster(tmp_path / "1.tif", town.pixels[:, :9, :9], town.transform * Affine(40, 0, 1280, 0, 40, 0))
    with pytest.raises(DrfError, match="up to 10 m"):
        api.detect([ortho, coarse], tmp_path / "found.gpkg")


def test_published_files_give_buildings(data, tmp_path):
    for path in sorted(data.glob("formats/*.tif")):
        assert api.detect(path, tmp_path / "found.gpkg")["count"] > 0, path
    autzen = api.open_raster(data / "formats/autzen.jpg", crs="EPSG:2994")
    assert api.detect(autzen, tmp_path / "found.gpkg")["count"] > 10


@given(
    st.integers(1, 5000),
    st.integers(1, 5000),
    st.integers(0, 999),
    st.sampled_from([256, 1024]),
    st.sampled_from([6, 32]),
)
def test_blocks_cover_the_region_once(width, height, offset, side, unit):
    region = shapely.Polygon([(offset, offset), (offset + width, offset + 1), (offset, offset + height)])
    windows = [window for row in blocks(region, side, unit) for window in row]
    boxes = [window.box for window in windows]
    assert (region - shapely.union_all(boxes)).area < 1e-6
    assert shapely.union_all(boxes).area == shapely.area(boxes).sum()
    assert all(edge % unit == 0 for window in windows for edge in window)


@given(st.integers(0, 60), st.integers(1, 200), st.sampled_from([0.25, 5 / 6, 1, 13 / 12, 2.5]))
def test_resampling_gives_the_same_pixels_in_any_window(start, length, ratio):
    plane = np.random.default_rng(0).integers(0, 256, (1, 700, 700), np.uint8)

    def read(first, last):
        axis, out = Axis(first, last, ratio, 700), np.empty((last - first, last - first, 1), np.uint8)
        resample(plane[:, axis.first : axis.last, axis.first : axis.last], axis, axis, out)
        return out

    assert (read(start, start + length) == read(0, 260)[start : start + length, start : start + length]).all()


def test_shrinking_averages(tmp_path):
    pixels = np.tile(np.array([[10, 30], [50, 70]], np.uint8), (3, 4, 4))
    raster = write_raster(tmp_path / "a.tif", pixels, Affine(0.25, 0, 500_000, 0, -0.25, 0))
    picture = Ortho(api.open_raster(raster)).read(Window(0, 0, 1, 5))
    assert picture.pixels[0, :, 0].tolist() == [40, 40, 40, 40, 128]
    assert picture.valid[0].tolist() == [True, True, True, True, False]
