import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from shapely.affinity import rotate

from drf.geometry.polygons import affine, as_array, clip, rasterize_polygons
from drf.geometry.windows import Window
from drf.options import OUTLINES
from drf.outlines.cells import CellImages, gather_cells
from drf.outlines.objects import draw_objects, outline_regions
from drf.outlines.regularising import regularise
from drf.outlines.trimming import Trimmer
from tests.helpers import iou, overlap

seeds = st.integers(0, 10**6)


def drawn(log_odds, style, walls=None):
    window, found = Window(0, 0, *log_odds.shape), log_odds > 0
    images = CellImages(found, found & False if walls is None else walls, log_odds.astype("f4"), found * np.uint8(99))
    cells = gather_cells(images, window, window, 4)
    trimmer = Trimmer()
    trimmer.add(draw_objects(cells, style, 0.5, 1, 1.0))
    return trimmer.release(np.inf)[0]


def blurred(shape, side=80):
    """The log-odds that a good model would give for a shape."""
    cover = (rasterize_polygons(affine(as_array(shape), np.diag([4, 4, 1])), (4 * side, 4 * side)) > 0).astype(float)
    return (ndimage.gaussian_filter(cover, 3).reshape(side, 4, side, 4).mean((1, 3)) - 0.5) * 6


def corners(polygon):
    return len(polygon.exterior.coords) - 1


@given(seeds)
def test_traced_regions_are_valid_and_cover_exactly_their_cells(seed):
    index = np.random.default_rng(seed).integers(-1, 2, (9, 11))
    polygons, values = outline_regions(index, Window(0, 0, 9, 11), 1)
    assert shapely.is_valid(polygons).all()
    assert (np.append(-1, values)[rasterize_polygons(polygons, index.shape)] == index).all()
    assert shapely.area(polygons).sum() == (index >= 0).sum()


@given(seeds, st.sampled_from(OUTLINES), st.sampled_from([0.1, 1, 2.5]))
def test_any_field_gives_valid_polygons_that_stay_off_each_other_and_off_no_data(seed, style, grain):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((3, 40, 50)), (0, grain, grain))
    log_odds, walls, void = noise / noise.std()
    polygons = drawn(np.where(void > 1.3, np.nan, 3 * log_odds), style, np.abs(walls) < 0.3)
    assert shapely.is_valid(polygons).all()
    assert (shapely.get_type_id(polygons) == shapely.GeometryType.POLYGON).all()
    assert overlap(polygons) < 1e-6
    no_data = shapely.union_all(outline_regions((void > 1.3) - 1, Window(0, 0, 40, 50), 1)[0])
    assert shapely.area(shapely.intersection(polygons, no_data)).sum() < 1e-6


def test_a_wall_separates_touching_buildings():
    log_odds, walls = np.full((12, 24), -5.0), np.zeros((12, 24), bool)
    log_odds[2:10, 2:22], walls[:, 9:11] = 5, True
    assert shapely.bounds(drawn(log_odds, "sites", walls)).tolist() == [[2, 2, 10, 10], [10, 2, 22, 10]]


@given(st.floats(0, 90))
def test_an_l_shaped_house_gets_six_right_angles(angle):
    house = rotate(shapely.box(30, 30, 48, 39) | shapely.box(30, 30, 38, 47), angle)
    (polygon,) = drawn(blurred(house), "regularised")
    sides = np.diff(np.array(polygon.exterior.coords), axis=0)
    assert corners(polygon) == 6
    assert (sides * np.roll(sides, 1, 0)).sum(1) == pytest.approx(0, abs=1e-6)
    assert iou([polygon], [house]) > 0.94


@pytest.mark.parametrize(
    ("shape", "least", "most"),
    [
        (shapely.Point(40, 40).buffer(5), 10, 40),
        (shapely.Point(40, 40).buffer(25), 20, 80),
        (shapely.Polygon([(10, 10), (60, 10), (45, 35), (10, 35)]), 4, 5),
        (shapely.Polygon([(10, 10), (60, 15), (30, 55)]), 3, 5),
        (shapely.box(10, 30, 70, 60) | shapely.Point(40, 30).buffer(18), 10, 30),
    ],
)
def test_round_and_oblique_shapes_stay_true(shape, least, most):
    (polygon,) = drawn(blurred(shape), "regularised")
    assert least <= corners(polygon) <= most
    assert iou([polygon], [shape]) > 0.95


def test_a_courtyard_is_kept_and_squared():
    block = rotate(shapely.box(20, 20, 60, 55) - shapely.box(32, 32, 48, 44), 17)
    (polygon,) = drawn(blurred(block), "regularised")
    assert [len(ring.coords) - 1 for ring in shapely.get_rings(polygon)] == [4, 4]
    assert iou([polygon], [block]) > 0.97


@given(st.floats(0, 90), st.floats(0.5, 80), st.floats(3, 80))
def test_a_rectangle_is_left_as_it_is(angle, width, depth):
    rectangle = rotate(shapely.box(0, 0, width, depth), angle)
    assert iou(regularise(as_array(rectangle), 1.25), [rectangle]) > 0.999


@given(st.integers(0, 10**6))
def test_clipping_to_a_detailed_limit_is_a_plain_intersection(seed):
    random = np.random.default_rng(seed)
    limit = shapely.union_all(shapely.buffer(shapely.points(random.integers(0, 40, (60, 2))), 2, quad_segs=2))
    corners = random.integers(0, 40, (2, 80))
    boxes = shapely.box(*corners, *(corners + random.integers(1, 9, corners.shape)))
    expected = shapely.buffer(shapely.intersection(boxes, limit), 0)
    assert shapely.area(shapely.symmetric_difference(clip(boxes, limit), expected)).max() < 1e-9
