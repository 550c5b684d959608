"""Each job on a few rectangles, where the right answer is plain arithmetic."""

import numpy as np
import pytest
import rasterio
import shapely
from shapely import box
from shapely.affinity import translate

from drf import api
from drf.labels.site_files import format_labels, read_labels
from tests.by_hand import ROOF, WALL, feature_weights, red_roof_model, scene
from tests.helpers import contents, iou, town_box

HOUSES = [(left, top, left + 12, top + 10) for left in (10, 50, 90) for top in (10, 50)]
#: Log-odds of 1, so a probability of 0.73.
FAINT_ROOF = (165, 100, 80)


@pytest.fixture
def model(tmp_path):
    return red_roof_model(tmp_path / "red.drf")


def roofs(*bounds):
    return [(ROOF, each) for each in bounds]


def rows_where(result, field, value):
    return np.flatnonzero(np.array(result.columns[field]) == value)


@pytest.mark.parametrize(
    ("merging", "areas"),
    [
        ((), [100, 100]),
        # A half touches the other on a quarter of its sides: log-odds of -4.5 for each, and 3 for the whole.
        (feature_weights({"bias": 3, "share of sides that touch others": -30}), [200]),
        # Here the whole is no likelier than either half.
        (feature_weights({"bias": 3}), [100, 100]),
    ],
    ids=["no weights", "likelier whole", "likelier apart"],
)
def test_the_halves_of_a_roof_are_merged_if_the_whole_is_likelier(merging, areas, tmp_path):
    raster = scene(tmp_path / "a.tif", (ROOF, (10, 10, 30, 20)), (WALL, (19, 10, 20, 20)))
    found = api.detect(raster, model=red_roof_model(tmp_path / "m.drf", merging=merging), outline="sites")
    assert shapely.area(found.polygons).tolist() == pytest.approx(areas)


def test_doubtful_objects_are_dropped_unless_the_threshold_is_lowered(tmp_path):
    raster = scene(tmp_path / "a.tif", (ROOF, HOUSES[0]), (FAINT_ROOF, HOUSES[1]))
    model = red_roof_model(tmp_path / "m.drf", least_confidence=0.8)
    assert api.detect(raster, model=model).columns["confidence"] == pytest.approx([0.982], abs=0.005)
    lowered = api.detect(raster, model=model, threshold=0.4)
    assert sorted(lowered.columns["confidence"]) == pytest.approx([0.731, 0.982], abs=0.005)


@pytest.mark.parametrize(("threshold", "count"), [(0.2, 1), (0.9, 0)])
def test_the_threshold_does_not_move_the_probabilities(threshold, count, model, tmp_path):
    raster = scene(tmp_path / "a.tif", (FAINT_ROOF, HOUSES[0]))
    assert api.detect(raster, model=model, threshold=threshold, probability=tmp_path / "p.tif")["count"] == count
    with rasterio.open(tmp_path / "p.tif") as written:
        assert written.read(1)[15, [15, 40]] == pytest.approx([0.731, 0.018], abs=0.005)


def test_change_leaves_out_what_is_under_the_smallest_area(model, tmp_path):
    before = scene(tmp_path / "before.tif", *roofs(*HOUSES))
    after = scene(tmp_path / "after.tif", *roofs(*HOUSES, (10, 90, 18, 98), (50, 90, 70, 100)))
    assert api.change(before, after, model=model) == {"new": 2, "demolished": 0, "changed": 0, "unchanged": 6}
    large = api.change(before, after, model=model, min_area=100)
    assert iou(large.polygons[rows_where(large, "change", "new")], [town_box(50, 90, 70, 100)]) > 0.95


def test_small_houses_are_unchanged_between_pictures_that_lie_four_metres_apart(model, tmp_path):
    sheds = np.array([(left, top, left + 4, top + 8) for left in (10, 50, 90) for top in (10, 50)])
    before = scene(tmp_path / "before.tif", *roofs(*sheds))
    after = scene(tmp_path / "after.tif", *roofs(*(sheds + np.array([4, 0, 4, 0]))))
    assert api.change(before, after, model=model) == {"new": 0, "demolished": 0, "changed": 0, "unchanged": 6}


def test_audit_reports_an_unmapped_wing_but_not_a_fringe(model, tmp_path):
    wing, fringe = (30, 90, 42, 100), (60, 100, 90, 102)
    mapped = [*HOUSES, (10, 90, 30, 100), (60, 90, 90, 100)]
    raster = scene(tmp_path / "a.tif", *roofs(*mapped, wing, fringe))
    result = api.audit(raster, [town_box(*each) for each in mapped], model=model)
    assert result == {"confirmed": 8, "unmapped": 1, "not_seen": 0, "offset_m": 0}
    assert iou(result.polygons[rows_where(result, "status", "unmapped")], [town_box(*wing)]) > 0.95


def test_audit_is_surest_that_a_building_is_not_seen_where_the_ground_is_barest(model, tmp_path):
    # Log-odds of -2 at the first, and the ground's -4 at the second.
    doubtful, bare = (10, 90, 22, 100), (50, 90, 62, 100)
    raster = scene(tmp_path / "a.tif", *roofs(*HOUSES), ((120, 100, 80), doubtful))
    result = api.audit(raster, [town_box(*each) for each in (*HOUSES, doubtful, bare)], model=model)
    rows = rows_where(result, "status", "not_seen")
    assert np.take(result.columns["confidence"], rows) == pytest.approx([0.982, 0.881], abs=0.005)
    assert shapely.equals(result.polygons[rows], [town_box(*bare), town_box(*doubtful)]).all()


def test_audit_gives_the_offset_in_metres_whatever_the_size_of_a_site(tmp_path):
    model = red_roof_model(tmp_path / "m.drf", pixel_size=0.25)
    squares = [(left, top, left + 4, top + 4) for left, top, _, _ in HOUSES]
    mapped = [translate(town_box(*each), 3, 4) for each in squares]
    result = api.audit(scene(tmp_path / "a.tif", *roofs(*squares)), mapped, model=model)
    assert result["offset_m"] == pytest.approx(5, abs=0.6)


def test_ground_under_overlapping_buildings_is_built_once():
    totals = api.density([box(0, 0, 10, 10), box(5, 0, 15, 10)], zones=box(0, 0, 100, 10))
    assert totals == {"count": 2, "built_m2": 150, "coverage": 0.15}


@pytest.mark.parametrize(("width", "f1"), [(4.5, 0), (5.5, 1), (19, 1), (21, 0)])
def test_buildings_match_above_an_iou_of_a_half(width, f1):
    assert api.assess(box(0, 0, width, 10), box(0, 0, 10, 10))["object_f1"] == f1


def test_what_is_found_outside_the_assessed_area_is_no_error():
    scores = api.assess([box(0, 0, 10, 10), box(50, 0, 60, 10)], box(0, 0, 10, 10), area=box(0, 0, 20, 20))
    assert scores == {"iou": 1, "precision": 1, "recall": 1, "object_f1": 1, "tight_f1": 1}


@pytest.mark.parametrize(("tolerance", "corners"), [(0.5, 6), (6, 4)])
def test_a_step_in_a_wall_stays_only_if_it_exceeds_the_tolerance(tolerance, corners):
    (drawn,) = api.regularize(box(0, 0, 40, 20) | box(0, 0, 20, 22), tolerance=tolerance).polygons
    assert len(drawn.exterior.coords) - 1 == corners


def test_each_described_site_has_the_values_of_its_own_ground(tmp_path):
    raster = scene(tmp_path / "a.tif", (ROOF, (16, 8, 24, 16)))
    sites = api.describe(raster, descriptors=["statistics"], extent=town_box(0, 0, 64, 32).bounds)
    on_roof = shapely.within(shapely.centroid(sites.polygons), town_box(16, 8, 24, 16))
    assert on_roof.sum() == 1
    assert sites.columns["red_mean_1"] == pytest.approx(np.where(on_roof, 210, 90))


def test_a_site_grid_marks_the_rows_and_columns_that_touch_a_building(model, tmp_path):
    # The house fills the site in row 1 and column 3, and a quarter of the next to the east.
    grid = api.sitegrid(scene(tmp_path / "a.tif", (ROOF, (24, 8, 34, 16))), model=model)
    marked = rows_where(grid, "label", 1)
    assert [(grid.columns["site_row"][each], grid.columns["site_col"][each]) for each in marked] == [(1, 3), (1, 4)]
    assert iou(grid.polygons[marked], [town_box(24, 8, 40, 16)]) == pytest.approx(1)


def test_a_chips_labels_mark_each_site_that_touches_a_building(out, tmp_path):
    house = (24, 8, 34, 16)
    api.exportchips(scene(tmp_path / "a.tif", (ROOF, house)), town_box(*house), out, count=1)
    assert np.argwhere(read_labels(out / "000.txt", (256, 256))).tolist() == [[1, 3], [1, 4]]


def test_another_seed_cuts_other_chips(ortho, truth, tmp_path):
    def chips(name, seed):
        api.exportchips(ortho, truth, tmp_path / name, count=2, seed=seed)
        return contents(tmp_path / name)

    assert chips("a", 1) == chips("b", 1) != chips("c", 2)


def test_chips_teach_the_class_that_is_named_positive(out, tmp_path):
    # The reddish sites are class 1 and the bluish ones class 2.
    classes = np.random.default_rng(0).integers(0, 3, (4, 8, 8))
    colours = np.array([(90, 100, 80), (210, 100, 80), (90, 100, 210)])
    for number, labels in enumerate(classes):
        patches = [
            (colours[labels[row, column]], 8 * np.array([column, row, column + 1, row + 1]))
            for row, column in np.ndindex(8, 8)
        ]
        scene(out / f"{number}.png", *patches, side=64, driver="PNG")
        (out / f"{number}.txt").write_text(format_labels(labels))
    api.train_chips(out, tmp_path / "m.drf", positive=[2], descriptors=["statistics"], basis="linear")
    api.label_chips(out, tmp_path / "predicted", model=tmp_path / "m.drf")
    assert (read_labels(tmp_path / "predicted/predicted0.txt", (128, 128)) == (classes[0] == 2)).all()
