import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio import Affine
from rasterio.features import geometry_mask
from shapely.affinity import translate

from drf import api
from drf.errors import DrfError
from drf.geometry.assessment import score_polygons
from drf.geometry.ground import Shapes, areas_m2
from drf.geometry.polygons import as_array
from drf.io.crs import parse_crs
from drf.jobs.density import count_per_zone, grid_cells
from drf.jobs.regularization import regularize_shapes
from scripts.town import CRS
from tests import forms
from tests.helpers import columns_in, iou, overlap, polygons_in, town_box, write_layer, write_raster

box = shapely.box


def shapes(*polygons, crs=None):
    return Shapes(as_array(*polygons), parse_crs(crs))


def test_areas_are_true_square_metres():
    # A hundredth of a degree at the equator is 1113.2 m east and 1105.7 m north.
    assert areas_m2(as_array(box(0, 0, 0.01, 0.01)), parse_crs("EPSG:4326")) == pytest.approx(
        1113.2 * 1105.74, rel=1e-4
    )
    at_sixty = areas_m2(as_array(box(0, 8_399_730, 20, 8_399_750)), parse_crs("EPSG:3857"))
    assert at_sixty == pytest.approx(100, rel=0.005)


def test_scores_that_can_be_checked_by_hand():
    reference = shapes(box(0, 0, 10, 10), box(20, 0, 30, 10), box(40, 0, 42, 2))
    found = shapes(box(0, 0, 10, 8), box(0, 0, 10, 8), box(60, 0, 70, 10), shapely.Polygon(), None)
    expected = {"iou": 80 / 304, "precision": 80 / 180, "recall": 80 / 204, "object_f1": 2 / 5, "tight_f1": 2 / 5}
    assert score_polygons(found, reference).figures == pytest.approx(expected)
    assert score_polygons(found, reference, shapes(box(0, 0, 15, 8))).area.iou == pytest.approx(1)
    assert score_polygons(shapes(), reference).figures["iou"] == 0
    with pytest.raises(DrfError, match="no polygons"):
        score_polygons(found, shapes())


def test_a_dissolved_layer_counts_building_by_building(town):
    separate, dissolved = shapes(*town.buildings), shapes(shapely.union_all(town.buildings))
    assert score_polygons(separate, dissolved).objects.f1 == 1
    assert count_per_zone(dissolved, shapes(forms.WHOLE)).columns["count"].tolist() == [len(town.buildings)]
    assert count_per_zone(shapes(box(0, 0, 5, 5) | box(6, 0, 9, 5)), shapes(box(0, 0, 9, 9))).columns[
        "count"
    ].tolist() == [1]
    with pytest.raises(DrfError, match="only points or lines"):
        shapes(*shapely.centroid(town.buildings))


def test_a_building_on_a_border_is_counted_once_and_its_area_split():
    table = count_per_zone(
        shapes(box(90, 0, 110, 10), box(0, 0, 10, 5), box(150, 0, 160, 4)),
        shapes(box(0, 0, 100, 100), box(100, 0, 200, 100), box(0, 200, 9, 209)),
    )
    assert table.columns["count"].tolist() == [2, 1, 0]
    assert table.columns["built_m2"].tolist() == [150, 140, 0]
    assert table.columns["coverage"].tolist() == [0.015, 0.014, 0]
    assert table.columns["per_km2"].tolist() == [200, 100, 0]
    assert table.columns["median_m2"] == pytest.approx([125, 40, np.nan], nan_ok=True)


@given(st.floats(15, 900), st.sampled_from(["square", "hexagon"]), st.sampled_from([CRS, "EPSG:4326", "EPSG:3857"]))
def test_density_totals_add_up(town, size, shape, crs):
    buildings = shapes(*shapes(*town.buildings, crs=CRS).to_crs(parse_crs(crs)), crs=crs)
    columns = count_per_zone(buildings, grid_cells(buildings, size, shape)).columns
    assert columns["count"].sum() == len(town.buildings)
    assert columns["built_m2"].sum() == pytest.approx(areas_m2(town.buildings, parse_crs(CRS)).sum(), rel=1e-5)
    assert columns["zone_m2"] == pytest.approx(size**2 * (1 if shape == "square" else 0.75**0.5), rel=0.005)


def test_too_many_cells_are_refused(town):
    with pytest.raises(DrfError, match="larger size"):
        grid_cells(shapes(*town.buildings), 0.01, "square")


@pytest.mark.parametrize("crs", [CRS, "EPSG:4326"])
def test_regularize_straightens_any_layer_and_keeps_its_attributes(crs, town, tmp_path):
    rng = np.random.default_rng(0)
    wobbly = shapely.transform(shapely.segmentize(town.buildings, 1.5), lambda xy: xy + 0.2 * np.sin(xy[:, ::-1] * 2))
    polygons = [*shapes(*wobbly, crs=CRS).to_crs(parse_crs(crs)), None]
    floors = np.ma.masked_equal(rng.integers(0, 3, len(polygons)), 0)
    api.regularize(write_layer(tmp_path / "in.gpkg", polygons, crs, floors=floors), tmp_path / "out.gpkg")
    drawn = polygons_in(tmp_path / "out.gpkg")[:-1]
    assert iou(drawn, town.buildings) > 0.97
    assert np.median(shapely.get_num_coordinates(drawn)) == 5
    assert columns_in(tmp_path / "out.gpkg")["floors"].tolist() == floors.tolist()


@given(st.integers(0, 10**6))
def test_regularize_creates_no_overlaps_and_loses_no_feature(seed):
    points = shapely.multipoints(np.random.default_rng(seed).uniform(0, 40, (25, 2)))
    cells = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(points)), box(0, 0, 40, 40))
    drawn = regularize_shapes(shapes(*cells), 1.25).geometries
    assert shapely.is_valid(drawn).all()
    assert (shapely.area(drawn) > 0).all()
    assert overlap(drawn) < 1e-6


def without_houses(town, polygons):
    pixels = town.pixels.copy()
    lawn = ~geometry_mask(shapely.buffer(polygons, 4), pixels.shape[1:], town.transform)
    pixels[:, lawn] = np.array([[92], [116], [70]]) + np.random.default_rng(0).normal(0, 3, lawn.sum())
    return pixels


def test_change_finds_what_changed_despite_light_shift_crs_and_coverage(town, tmp_path):
    shared = town.buildings[2:][shapely.within(town.buildings[2:], town_box(10, 10, 215, 310))]
    new, demolished, wing = shared[3::15], shared[9::15], town.buildings[0] & town_box(80, 100, 110, 220)
    before = type(town)(without_houses(town, [*new, wing]), town.transform, None)
    earlier = write_raster(tmp_path / "before.tif", *forms.warped(before, "EPSG:4326"), "EPSG:4326")
    later = (without_houses(town, demolished)[:, :, :960] * np.array([[[0.8]], [[0.8]], [[0.9]]]) + 20).astype("u1")
    later = write_raster(tmp_path / "after.tif", later, Affine.translation(1.5, -1.3) * town.transform)
    counts = api.change(earlier, later, tmp_path / "change.gpkg")
    polygons, kinds = polygons_in(tmp_path / "change.gpkg"), columns_in(tmp_path / "change.gpkg")["change"]
    assert (counts["new"], counts["demolished"]) == (len(new), len(demolished))
    assert iou(polygons[kinds == "changed"], town.buildings[:1], within=town.buildings[0]) > 0.85
    assert shapely.dwithin(polygons[kinds == "changed"], town.buildings[0], 1).all()
    assert iou(polygons[kinds == "new"], new) > 0.5
    assert iou(polygons[kinds == "demolished"], demolished) > 0.7
    assert counts["unchanged"] >= len(shared) - len(new) - len(demolished)


def test_change_needs_common_ground(town, ortho, tmp_path):
    far = write_raster(tmp_path / "far.tif", town.pixels, Affine.translation(5000, 0) * town.transform)
    with pytest.raises(DrfError, match="lies outside"):
        api.change(ortho, far, tmp_path / "change.gpkg")


def test_audit_allows_for_an_offset_and_keeps_the_maps_attributes(town, ortho, tmp_path):
    missing, extra = town.buildings[5::10], [town_box(295, 150, 305, 160), town_box(900, 0, 910, 10)]
    mapped = [translate(each, 4, -3) for each in [*np.delete(town.buildings, np.s_[5::10]), *extra]]
    in_degrees = shapes(*mapped, crs=CRS).to_crs(parse_crs("EPSG:4326"))
    layer = write_layer(tmp_path / "map.gpkg", in_degrees, "EPSG:4326", status=np.arange(len(mapped)))
    counts = api.audit(ortho, layer, tmp_path / "audit.gpkg")
    polygons, columns = polygons_in(tmp_path / "audit.gpkg"), columns_in(tmp_path / "audit.gpkg")
    unmapped = columns["status"] == "unmapped"
    assert (counts["confirmed"], counts["not_seen"]) == (len(mapped) - 2, 1)
    assert counts["offset_m"] == pytest.approx(5, abs=1)
    assert iou(polygons[unmapped][: len(missing)], missing) > 0.8
    assert (np.diff(columns["confidence"][unmapped]) <= 0).all()
    assert columns["status_in"][columns["status"] == "not_seen"].tolist() == [len(mapped) - 2]
    assert columns["status_in"].mask.tolist() == unmapped.tolist()


def test_analysis_of_ground_without_buildings_is_empty(town, truth, tmp_path):
    lawn = forms.plain(town, tmp_path, np.full((3, 200, 200), 90, np.uint8))
    api.detect(lawn, tmp_path / "none.gpkg")
    assert set(api.change(lawn, lawn, tmp_path / "change.gpkg").values()) == {0}
    assert set(api.audit(lawn, tmp_path / "none.gpkg", tmp_path / "audit.gpkg").values()) == {0}
    assert set(api.density(tmp_path / "none.gpkg", tmp_path / "density.gpkg").values()) == {0}
    assert api.density(tmp_path / "none.gpkg", tmp_path / "density.gpkg", zones=truth)["count"] == 0
    assert api.regularize(tmp_path / "none.gpkg", tmp_path / "straight.gpkg") == {"count": 0}
