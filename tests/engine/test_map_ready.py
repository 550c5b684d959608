"""Layers that go into a map as they are: a coverage, whole at borders, and fitted to what is mapped already."""

import numpy as np
import pytest
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from shapely.affinity import rotate, translate

from drf import api
from drf.errors import DrfError
from drf.geometry.ground import Shapes
from drf.geometry.windows import Window
from drf.io.crs import parse_crs
from drf.io.vectors import read_shapes
from drf.outlines import stitching
from drf.outlines.cells import CellImages, gather_cells
from scripts.town import CRS
from tests import forms
from tests.by_hand import red_roof_model, scene
from tests.helpers import columns_in, iou, overlap, polygons_in, town_box, unmatched_vertices, write_layer

RED_ROOF = (200, 60, 60)


def share_with_invalid_edges(polygons, gap):
    if not hasattr(shapely, "coverage_invalid_edges"):  # before Shapely 2.1
        return unmatched_vertices(polygons) / len(polygons) + overlap(polygons)
    return (~shapely.is_empty(shapely.coverage_invalid_edges(polygons, gap))).mean()


@pytest.mark.parametrize("vast", [False, True])
def test_a_dense_town_is_a_valid_coverage(data, vast, monkeypatch):
    if vast:
        monkeypatch.setattr(stitching, "_VAST", 10_000)
    polygons = api.detect(data / "train/banepa/ortho.tif").polygons
    assert len(polygons) > 1000
    assert share_with_invalid_edges(polygons, 0.2) < 0.01
    assert api.assess(polygons, read_shapes(data / "train/banepa/buildings.gpkg").polygons)["iou"] > 0.7


def test_a_settlement_whose_roofs_all_touch_is_passed_on_house_by_house(monkeypatch):
    monkeypatch.setattr(stitching, "_VAST", 5000)
    stitcher = stitching.Stitcher(
        lambda cells: np.unique(cells.rows // 10 * 99 + cells.columns // 10, return_inverse=True)[1]
    )
    held, most_held, houses = 0, 0, []
    for top, left in np.ndindex(8, 8):
        block = Window(64 * top, 64 * left, 64 * top + 64, 64 * left + 64)
        held += 64 * 64
        cells = gather_cells(CellImages.of_mask(np.ones(block.shape, bool)), block, block, 0)
        for done in stitcher.add(cells, block.right if left < 7 else np.inf, block.bottom if top < 7 else np.inf):
            held -= len(done)
            houses += np.unique(done.rows // 10 * 99 + done.columns // 10).tolist()
        most_held = max(most_held, held)
    assert held == 0
    assert len(houses) == len(set(houses)) == 52 * 52
    assert most_held < 512 * 512 / 4


@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(100, 220), st.floats(100, 220))
def test_districts_add_up_to_the_town_with_each_building_whole_and_once(ortho, clean, north, south):
    left, bottom, _, top = forms.WHOLE.bounds
    west = shapely.Polygon([(left, top), (left + north, top), (left + south, bottom), (left, bottom)])
    districts = np.concatenate([api.detect(ortho, area=each).polygons for each in (west, forms.WHOLE - west)])
    whole = polygons_in(clean)
    assert len(districts) == len(whole)
    assert overlap(districts) < 0.1
    assert iou(districts, whole) > 0.995


def test_a_hall_far_larger_than_the_extent_comes_out_whole_from_the_one_that_holds_its_middle(tmp_path):
    hall = (4, 50, 504, 80)
    raster, model = scene(tmp_path / "a.tif", (RED_ROOF, hall), side=512), red_roof_model(tmp_path / "m.drf")
    (found,) = api.detect(raster, model=model, extent=town_box(250, 60, 260, 70).bounds).polygons
    assert iou([found], [town_box(*hall)]) > 0.97
    assert api.detect(raster, model=model, extent=town_box(0, 0, 60, 128).bounds)["count"] == 0
    (piece,) = api.detect(raster, model=model, extent=town_box(0, 0, 60, 128).bounds, clip=True).polygons
    assert iou([piece], [town_box(4, 50, 60, 80)]) > 0.97


def test_only_buildings_that_are_not_kept_are_written(town, ortho, clean, tmp_path):
    mapped = [translate(each, 2, -1.5) for each in town.buildings[::2]]
    in_degrees = Shapes(np.array(mapped), parse_crs(CRS)).to_crs(parse_crs("EPSG:4326"))
    found = api.detect(ortho, keep=write_layer(tmp_path / "map.gpkg", in_degrees, "EPSG:4326")).polygons
    assert shapely.area(shapely.intersection(found, shapely.union_all(mapped))).sum() < 1e-3
    assert shapely.area(shapely.intersection(found, shapely.union_all(town.buildings[::2]))).sum() < 50
    assert api.assess(found, town.buildings[1::2])["object_f1"] > 0.9


def test_a_house_that_is_built_onto_a_kept_one_meets_it_exactly(tmp_path):
    raster, model = scene(tmp_path / "a.tif", (RED_ROOF, (20, 20, 50, 32))), red_roof_model(tmp_path / "m.drf")
    kept = town_box(20.1, 19.9, 30, 32.1)
    (found,) = api.detect(raster, model=model, keep=[kept]).polygons
    assert (found & kept).area < 1e-6
    assert (found.boundary & kept.buffer(1e-6)).length > 11.5
    assert iou([found], [town_box(30, 20, 50, 32)]) > 0.95


def test_both_sides_of_a_kept_house_are_written_though_its_record_is_doubled(tmp_path):
    raster, model = scene(tmp_path / "a.tif", (RED_ROOF, (10, 20, 110, 40))), red_roof_model(tmp_path / "m.drf")
    found = api.detect(raster, model=model, keep=[town_box(45, 19, 75, 41)] * 2).polygons
    assert sorted(shapely.area(found)) == pytest.approx([700, 700], rel=0.03)


def test_districts_of_a_dense_town_meet_exactly_if_the_first_is_kept(data):
    raster = data / "train/banepa/ortho.tif"
    x, y = shapely.union_all(read_shapes(data / "train/banepa/buildings.gpkg").polygons).centroid.coords[0]
    west, east = (x - 60, y - 60, x, y + 60), (x, y - 60, x + 60, y + 60)
    first, unaided = (api.detect(raster, extent=each).polygons for each in (west, east))
    second = api.detect(raster, extent=east, keep=first).polygons
    assert len(unaided) == len(second) > 20
    assert overlap(np.append(first, unaided)) < 2
    assert overlap(np.append(first, second)) < 1e-6
    joined = shapely.get_coordinates(second)[:, None] == shapely.get_coordinates(first)
    assert joined.all(2).any()


@given(st.integers(0, 10**6))
def test_regularize_opens_no_gaps_in_a_coverage(seed):
    points = shapely.multipoints(np.random.default_rng(seed).uniform(0, 80, (25, 2)))
    cells = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(points)), shapely.box(0, 0, 80, 80))
    drawn = api.regularize(cells).polygons
    assert (shapely.box(5, 5, 75, 75) - shapely.union_all(drawn)).area < 1e-3


def test_regularize_keeps_an_octagon_and_makes_steps_of_a_wing_only_when_forced():
    octagon = shapely.Point(0, 0).buffer(14, quad_segs=2)
    assert shapely.get_num_coordinates(api.regularize(octagon).polygons[0]) <= 9
    bent = shapely.LineString([(0, 0), (40, 0), (70, 30)]).buffer(5, cap_style="flat", join_style="mitre")
    assert iou(api.regularize(bent).polygons, [bent]) > 0.99
    assert api.regularize(bent, right_angles=True).polygons[0].hausdorff_distance(bent) < 4


def test_regularize_keeps_a_drawn_trapezoid_and_squares_a_sloppy_rectangle():
    trapezoid = shapely.Polygon([(0, 0), (12, 0), (8, 8), (0, 8)])
    sloppy = shapely.Polygon([(50, 0), (62, 0.4), (61.5, 8), (50.3, 8.3)])
    kept, squared = api.regularize([trapezoid, sloppy]).polygons
    assert iou([kept], [trapezoid]) > 0.99
    assert squared.area == pytest.approx(squared.minimum_rotated_rectangle.area)


def roughened(polygons):
    """As if traced from a mask, with the shared walls still shared."""
    dense = shapely.transform(shapely.segmentize(polygons, 0.51), lambda points: points.round(6))
    return shapely.transform(dense, lambda points: points + 0.2 * np.sin(points[:, ::-1] * 2.3))


@pytest.mark.parametrize("crs", [CRS, "EPSG:4326"])
def test_regularize_keeps_shared_walls_shared(crs, tmp_path):
    centre = town_box(0, 0, 40, 40).centroid
    houses = [rotate(town_box(x, 10, x + 8, 22), 17, origin=centre) for x in range(0, 40, 8)]
    rough = Shapes(roughened(houses), parse_crs(CRS)).to_crs(parse_crs(crs))
    api.regularize(write_layer(tmp_path / "in.gpkg", rough, crs), tmp_path / "out.gpkg")
    drawn = read_shapes(tmp_path / "out.gpkg").polygons
    assert (shapely.get_num_coordinates(drawn) == 5).all()
    assert len(np.unique(shapely.get_coordinates(drawn), axis=0)) == 12
    assert iou(polygons_in(tmp_path / "out.gpkg"), houses) > 0.98


def test_regularize_turns_polygons_onto_the_edges_of_a_raster(town, ortho):
    houses = town.buildings[2:]
    turned = [rotate(each, 7) for each in houses]
    far = translate(houses[0], 5000)
    *drawn, beyond = api.regularize([*turned, far], raster=ortho).polygons
    assert iou(drawn, houses) > iou(api.regularize(turned).polygons, houses) + 0.04
    assert iou([beyond], [far]) > 0.99
    with pytest.raises(DrfError, match="No polygon of"):
        api.regularize([far], raster=ortho)


def test_assess_names_each_error_and_counts_tight_matches(tmp_path):
    def boxes(*spans):
        return [town_box(left, 0, right, 10) for left, right in spans]

    true = boxes((0, 10), (20, 30), (40, 50), (60, 70), (70, 80), (100, 130), (140, 150))
    found = boxes((0, 10), (20, 26), (60, 80), (100, 115), (115, 130), (146, 156), (170, 180))
    layers = [write_layer(tmp_path / f"{name}.gpkg", each) for name, each in (("found", found), ("true", true))]
    scores = api.assess(*layers, errors=tmp_path / "errors.gpkg")
    assert (scores["object_f1"], scores["tight_f1"]) == pytest.approx((4 / 14, 2 / 14))
    errors = dict(
        zip(columns_in(tmp_path / "errors.gpkg")["error"], polygons_in(tmp_path / "errors.gpkg"), strict=True)
    )
    assert errors == {"missed": true[2], "false": found[6], "merged": found[2], "split": true[5], "misshapen": true[6]}
    api.assess(layers[1], layers[1], errors=tmp_path / "none.gpkg")
    assert not len(polygons_in(tmp_path / "none.gpkg"))
