from dataclasses import replace

import numpy as np
import pytest
import shapely
from rasterio.features import geometry_mask

from drf import api
from drf.errors import DrfError
from drf.geometry.ground import Shapes
from drf.geometry.polygons import as_array
from drf.geometry.tables import Table
from drf.imagery.ortho import Ortho
from drf.io.crs import parse_crs
from drf.labels.layers import choose_labels
from drf.learning.sampling import MAX_WINDOWS, Sampler
from drf.models.descriptors import DescriptorModel
from drf.models.file import choose_model, load_model
from drf.progress import Progress
from scripts.town import CRS
from tests import forms
from tests.helpers import iou, polygons_in, town_box, write_layer

NORTH_HALF, SOUTH_HALF = town_box(0, 0, 320, 190), town_box(0, 190, 320, 320)


@pytest.fixture
def area(tmp_path):
    return write_layer(tmp_path / "area.gpkg", [NORTH_HALF])


def found_with(model, raster):
    api.detect(raster, model.with_suffix(".fgb"), model=model)
    return polygons_in(model.with_suffix(".fgb"))


def test_the_network_learns_another_target(town, area, tmp_path):
    rng = np.random.default_rng(0)
    pools = shapely.buffer(shapely.points(rng.uniform(forms.WHOLE.bounds[:2], forms.WHOLE.bounds[2:], (150, 2))), 4)
    pools = pools[~shapely.intersects(pools, shapely.union_all(town.buildings))]
    pixels = town.pixels.copy()
    pixels[:, ~geometry_mask(pools, pixels.shape[1:], town.transform)] = [[60], [170], [200]]
    raster, labels = forms.plain(town, tmp_path, pixels), write_layer(tmp_path / "pools.gpkg", pools)
    scores = api.train(raster, labels, tmp_path / "m.drf", area=area, steps=60, report=tmp_path / "r.html")
    assert scores["iou"] > max(0.7, 2 * scores["iou_before"])
    assert choose_model(path=tmp_path / "m.drf").shortcuts is None
    assert iou(found_with(tmp_path / "m.drf", raster), pools, SOUTH_HALF) > 0.7
    assert f"{scores['iou']:.3f}" in (tmp_path / "r.html").read_text("utf-8")


def test_scattered_and_untidy_labels_do_not_make_the_model_worse(town, ortho, clean, tmp_path):
    some = Shapes(town.buildings[2::5], parse_crs(CRS)).to_crs(parse_crs("EPSG:4326"))
    bow_tie = shapely.Polygon(np.array(some[0].exterior.coords)[[0, 2, 1, 3]])
    untidy = [shapely.MultiPolygon(some[1:4].tolist()), bow_tie, *some[4:], shapely.box(0, 0, 1, 1), shapely.Polygon()]
    api.train(ortho, write_layer(tmp_path / "labels.gpkg", untidy, "EPSG:4326"), tmp_path / "m.drf", steps=60)
    assert iou(found_with(tmp_path / "m.drf", ortho), town.buildings) >= iou(polygons_in(clean), town.buildings) - 0.005


def test_the_same_seed_gives_the_same_model_on_any_number_of_cores(ortho, truth, area, tmp_path):
    def trained(**options):
        api.train(ortho, truth, tmp_path / "m.drf", area=area, steps=4, **options)
        return (tmp_path / "m.drf").read_bytes()

    assert trained(workers=1) == trained(workers=2) != trained(seed=1)


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({"descriptors": ("orientation", "statistics", "words")}, 0.4),
        ({"site_size": 6, "stride": 3, "descriptors": ("statistics", "indices"), "basis": "linear"}, 0.65),
        ({"support": "pixels", "descriptors": ("indices",), "basis": "linear"}, 0.55),
        ({"support": "slic", "descriptors": ("statistics", "indices"), "basis": "linear"}, 0.65),
        ({"support": "felzenszwalb", "descriptors": ("statistics", "indices"), "basis": "linear"}, 0.65),
    ],
    ids=["sites", "patches", "pixels", "slic", "felzenszwalb"],
)
def test_every_support_learns_and_shows_no_block_edges(options, least, town, ortho, truth, area, tmp_path, monkeypatch):
    if options.get("support") in ("slic", "felzenszwalb"):
        pytest.importorskip("skimage")
    api.train(ortho, truth, tmp_path / "m.drf", area=area, **options)
    layout, results = load_model(tmp_path / "m.drf").layout, []
    for block in (256, 1024):
        monkeypatch.setattr(DescriptorModel, "layout", replace(layout, block=block))
        results.append(found_with(tmp_path / "m.drf", ortho))
    assert iou(results[0], town.buildings, SOUTH_HALF) > least
    assert iou(*results) > 0.97


def test_a_model_that_needs_near_infrared_says_so(town, ortho, truth, area, tmp_path):
    four_bands = forms.FORMS["infrared_tagged_as_alpha"](town, tmp_path).path
    api.train(four_bands, truth, tmp_path / "m.drf", area=area, descriptors=("indices",), near_infrared=True)
    assert len(found_with(tmp_path / "m.drf", four_bands)) > 10
    with pytest.raises(DrfError, match="needs a near-infrared band"):
        found_with(tmp_path / "m.drf", ortho)


def test_labels_of_one_class_are_refused(ortho, area, tmp_path):
    with pytest.raises(DrfError, match="one class only"):
        api.train(ortho, area, tmp_path / "m.drf", area=area)
    with pytest.raises(DrfError, match="No structure is labelled"):
        api.train(ortho, write_layer(tmp_path / "far.gpkg", [town_box(900, 900, 910, 910)]), tmp_path / "m.drf")


def test_a_field_says_which_labels_count():
    table = Table(
        as_array(*[shapely.box(0, 0, 1, 1)] * 5), {"kind": np.array([" Barn", "2.0", "road", None, "0"], object)}
    )
    assert choose_labels(table, None, "labels", "kind", ["barn", 2]).classes.tolist() == [1, 1, 0, -1, 0]
    assert choose_labels(table[np.array([1, 3, 4])], None, "labels", "kind").classes.tolist() == [1, -1, 0]
    with pytest.raises(DrfError, match="Say which values"):
        choose_labels(table, None, "labels", "kind")
    with pytest.raises(DrfError, match=r"no field 'type'.*kind"):
        choose_labels(table, None, "labels", "type")
    with pytest.raises(DrfError, match=r"none in labels is positive.*road"):
        choose_labels(table, None, "labels", "kind", ["shed"])


def test_a_huge_raster_is_sampled_and_a_small_area_read_alone(town, ortho):
    source = api.open_raster(ortho)
    source.info = replace(source.info, shape=(900_000, 900_000))
    labels, rng = choose_labels(Table(town.buildings, {}), None, "labels"), np.random.default_rng(0)
    assert len(Sampler(Ortho(source), labels, True).windows(rng)) == MAX_WINDOWS
    small = Ortho(source, areas=[Shapes(as_array(town_box(32, 32, 96, 96)), None)])
    assert Sampler(small, labels, True).windows(rng) == [(64, 64, 192, 192)]


def test_dissolved_labels_teach_as_much_as_separate_ones(town, ortho):
    def windows(polygons):
        labels = choose_labels(Table(polygons, {}), None, "labels")
        return Sampler(Ortho(api.open_raster(ortho)), labels, False).windows(np.random.default_rng(0))

    assert windows(as_array(shapely.union_all(town.buildings))) == windows(town.buildings)


def test_background_drawn_around_buildings_leaves_them_buildings(town, ortho, tmp_path):
    houses, notes = town.buildings[5:11], []
    labels = write_layer(tmp_path / "labels.gpkg", [*houses, *shapely.buffer(houses, 4)], kind=[1] * 6 + [0] * 6)
    api.train(ortho, labels, tmp_path / "m.drf", field="kind", steps=1, progress=Progress(note=notes.append))
    assert "buildings without a label are left as they are" in notes[0]
