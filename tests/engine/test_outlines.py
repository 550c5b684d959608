import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from shapely.affinity import rotate, scale

from drf.geometry.polygons import affine, as_array, clip, rasterize_polygons, scaled
from drf.geometry.windows import Window
from drf.options import OUTLINES
from drf.outlines.cells import CellImages, gather_cells
from drf.outlines.coverage import ROUNDING, SLIVER_M
from drf.outlines.objects import Drawing, outline_regions
from drf.outlines.regularising import Squaring, densified, regularise
from drf.outlines.trimming import Trimmer
from tests.helpers import iou, overlap, unmatched_vertices

seeds = st.integers(0, 10**6)


def drawn(log_odds, style, walls=None, picture=None, **options):
    """On cells of 1 m, which have two pixels each way in the picture."""
    window, found = Window(0, 0, *log_odds.shape), log_odds > 0
    walls = found & False if walls is None else walls
    images = CellImages(found, walls, log_odds.astype("f4"), found * np.uint8(99), picture)
    drawing = Drawing(style, 0.5, 1, 1.0, **options)
    trimmer = Trimmer(ROUNDING if style == "sites" else SLIVER_M, drawing.squaring is Squaring.ALWAYS)
    trimmer.add(drawing.draw(gather_cells(images, window, window, 4)))
    return trimmer.release(np.inf)[0]


def pictured(shape, side=80):
    cover = rasterize_polygons(affine(as_array(shape), np.diag([8, 8, 1])), (8 * side, 8 * side)) > 0
    return (60 + 120 * cover.reshape(2 * side, 4, 2 * side, 4).mean((1, 3))).astype(np.uint8)


def sides_of(polygons):
    """As complex numbers."""
    return np.concatenate([np.diff(np.array(ring.coords) @ [1, 1j]) for ring in shapely.get_rings(polygons)])


def degrees_off(polygons, angle):
    """How far each side is from running along the angle or across it."""
    return np.abs(np.angle((sides_of(polygons) * np.exp(-1j * np.radians(angle))) ** 4, deg=True)) / 4


def blurred(shape, side=80, blur=3):
    """The log-odds that a good model would give for a shape."""
    cover = (rasterize_polygons(affine(as_array(shape), np.diag([4, 4, 1])), (4 * side, 4 * side)) > 0).astype(float)
    return (ndimage.gaussian_filter(cover, blur).reshape(side, 4, side, 4).mean((1, 3)) - 0.5) * 6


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
    assert unmatched_vertices(polygons) == 0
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


@given(st.floats(0, 90))
def test_the_picture_turns_a_small_house_that_the_probability_shows_as_a_blob(angle):
    house = rotate(shapely.box(36, 36, 43, 43), angle)
    blob = blurred(house.centroid.buffer(np.sqrt(house.area / np.pi)))
    (polygon,) = drawn(blob, "regularised", picture=pictured(house))
    assert degrees_off([polygon], angle).max() < 2
    assert iou([polygon], [house]) > 0.88


@given(st.floats(0, 90), st.floats(20, 45))
def test_a_wing_at_an_angle_is_square_in_itself_and_has_no_stairs(angle, turn):
    wing = rotate(shapely.box(38, 35, 66, 45), turn, origin=(40, 40))
    house = rotate(shapely.box(8, 35, 42, 45) | wing, angle, origin=(40, 40))
    (polygon,) = drawn(blurred(house), "regularised", picture=pictured(house))
    assert corners(polygon) <= 10
    off = np.minimum(degrees_off([polygon], angle), degrees_off([polygon], angle + turn))
    assert np.average(off < 2.5, weights=np.abs(sides_of([polygon]))) > 0.95
    assert iou([polygon], [house]) > 0.94


@given(st.floats(0, 90))
def test_a_trapezoid_plot_keeps_its_one_oblique_wall(angle):
    house = rotate(shapely.Polygon([(25, 30), (55, 30), (48, 46), (25, 46)]), angle)
    (polygon,) = drawn(blurred(house), "regularised", picture=pictured(house))
    assert np.sort(degrees_off([polygon], angle)) == pytest.approx([0, 0, 0, 23.6], abs=2)


def test_a_tank_is_a_circle_unless_right_angles_are_forced():
    tank = shapely.Point(40, 40).buffer(7)
    (polygon,) = drawn(blurred(tank), "regularised", picture=pictured(tank))
    assert np.hypot(*(np.array(polygon.exterior.coords) - 40).T) == pytest.approx(7, abs=0.2)
    (polygon,) = drawn(blurred(tank), "regularised", picture=pictured(tank), squaring=Squaring.ALWAYS)
    assert degrees_off([polygon], np.angle(sides_of([polygon])[0], deg=True)).max() < 1e-6


def test_another_target_is_squared_only_where_the_picture_shows_it():
    pond = scale(shapely.Point(20, 20).buffer(4), 1.6, 1)
    panel = rotate(shapely.box(50, 50, 62, 56), 25)
    both = pond | panel
    first, second = drawn(blurred(both), "regularised", picture=pictured(both), squaring=Squaring.IF_SEEN)
    assert corners(first) > 10
    assert iou([first], [pond]) > 0.94
    assert corners(second) == 4


def terrace(angle):
    """Five houses of 7 m, with the log-odds and the walls that a model would give."""
    houses = [rotate(shapely.box(left, 34, left + 7, 46), angle, origin=(40, 40)) for left in range(22, 57, 7)]
    walls = rasterize_polygons(shapely.buffer(shapely.boundary(houses), 0.8), (80, 80)) > 0
    return houses, blurred(shapely.union_all(shapely.buffer(houses, 0.01))), walls


@given(st.floats(0, 90))
def test_a_terrace_shares_its_party_walls_its_direction_and_its_front(angle):
    houses, log_odds, walls = terrace(angle)
    polygons = drawn(log_odds, "regularised", walls, pictured(shapely.union_all(shapely.buffer(houses, 0.01))))
    assert [corners(each) for each in polygons] == [4] * 5
    assert len(np.unique(shapely.get_coordinates(polygons), axis=0)) == 12
    assert corners(shapely.union_all(polygons).normalize().simplify(1e-6)) == 4
    assert degrees_off(polygons, angle).max() < 1.5


def test_attached_buildings_can_stay_one_block():
    houses, log_odds, walls = terrace(20)
    (block,) = drawn(log_odds, "regularised", walls, as_blocks=True)
    assert corners(block) == 4
    assert iou([block], houses) > 0.96


@given(seeds)
def test_forced_right_angles_hold_between_neighbours_that_are_turned(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((2, 50, 50)), (0, 3, 3))
    log_odds, walls = noise / noise.std()
    polygons = drawn(3 * log_odds + 2, "regularised", np.abs(walls) < 0.2, squaring=Squaring.ALWAYS)
    assert overlap(polygons) < 1e-6
    for polygon in polygons:
        sides = sides_of([polygon])
        main = np.angle(sides[np.abs(sides).argmax()], deg=True)
        assert degrees_off([polygon], main)[np.abs(sides) > 1e-5].max() < 0.3


@given(st.floats(0, 90))
def test_the_stairs_of_a_traced_mask_do_not_set_the_direction(angle):
    house = rotate(shapely.box(30, 30, 62, 50), angle)
    (stairs,), _ = outline_regions(rasterize_polygons(as_array(house), (90, 90)) - 1, Window(0, 0, 90, 90), 1)
    (polygon,) = regularise(densified(scaled(as_array(stairs), 0.5)))
    assert corners(polygon) == 4
    assert degrees_off([polygon], angle).max() < 2


def test_a_courtyard_is_kept_and_squared():
    block = rotate(shapely.box(20, 20, 60, 55) - shapely.box(32, 32, 48, 44), 17)
    (polygon,) = drawn(blurred(block), "regularised")
    assert [len(ring.coords) - 1 for ring in shapely.get_rings(polygon)] == [4, 4]
    assert iou([polygon], [block]) > 0.97


@given(st.floats(0, 90), st.floats(0.5, 80), st.floats(3, 80))
def test_a_rectangle_is_left_as_it_is(angle, width, depth):
    rectangle = rotate(shapely.box(0, 0, width, depth), angle)
    assert iou(regularise(densified(as_array(rectangle))), [rectangle]) > 0.999


@given(st.integers(0, 10**6))
def test_clipping_to_a_detailed_limit_is_a_plain_intersection(seed):
    random = np.random.default_rng(seed)
    limit = shapely.union_all(shapely.buffer(shapely.points(random.integers(0, 40, (60, 2))), 2, quad_segs=2))
    corners = random.integers(0, 40, (2, 80))
    boxes = shapely.box(*corners, *(corners + random.integers(1, 9, corners.shape)))
    expected = shapely.buffer(shapely.intersection(boxes, limit), 0)
    assert shapely.area(shapely.symmetric_difference(clip(boxes, limit), expected)).max() < 1e-9
