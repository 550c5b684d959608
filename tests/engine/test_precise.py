"""The precise preset, and models with a head on the encoder."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import shapely
from rasterio import Affine

from drf import api
from drf.encoder.transformer import Transformer
from drf.errors import DrfError
from drf.imagery.ortho import Picture
from drf.jobs import expected_time
from drf.models.file import choose_model, load_model, preset_path
from drf.network.losses import site_loss
from drf.progress import Progress
from drf.runtime.workers import Workers
from tests.helpers import iou, town_box, write_raster
from tests.hub import real_weights

CORNER = town_box(0, 0, 100, 100)


@pytest.fixture(scope="module")
def corner(town, tmp_path_factory):
    real_weights()
    return write_raster(tmp_path_factory.mktemp("corner") / "a.tif", town.pixels[:, :400, :400], town.transform)


@pytest.fixture(scope="module")
def found(corner):
    return api.detect(corner, preset="precise").polygons


@pytest.fixture
def encoded(monkeypatch):
    """The number of patches in each picture that the real encoder is given."""
    counts = []
    tokens = Transformer.tokens

    def counted(self, pixels, kept, depths):
        if max(depths) == 12:
            counts.append(kept.sum())
        return tokens(self, pixels, kept, depths)

    monkeypatch.setattr(Transformer, "tokens", counted)
    return counts


def test_it_finds_the_town(found, town):
    assert iou(found, town.buildings, CORNER) > 0.85


def test_it_beats_the_default_on_real_imagery(corner, data):
    scene = data / "test/kampala"
    default, precise = (api.detect(scene / "ortho.tif", preset=each) for each in ("footprints", "precise"))
    assert api.assess(precise, scene / "buildings.gpkg")["iou"] > api.assess(default, scene / "buildings.gpkg")["iou"]


def test_an_area_changes_no_building(corner, found):
    largest = found[shapely.area(found).argmax()]
    within = api.detect(corner, preset="precise", area=[largest.buffer(3)], workers=1).polygons
    assert iou(within, [largest], largest) > 0.999


def test_roofs_reach_up_to_no_data(corner, town, tmp_path):
    pixels = town.pixels[:, :400, :400].copy()
    pixels[:, :, 224:] = 1
    raster = write_raster(tmp_path / "a.tif", pixels, town.transform, nodata=1)
    assert iou(api.detect(raster, preset="precise").polygons, town.buildings, town_box(54, 0, 55.5, 100)) > 0.7


@pytest.mark.xfail(strict=True, reason="The guide still sends over a tenth of this forest to the encoder")
def test_the_encoder_is_not_spent_on_a_forest(corner, data, encoded):
    assert api.detect(data / "train/forest-us/ortho.tif", preset="precise")["count"] == 0
    patches = 0.2e6 / 3.2**2
    assert sum(encoded) < 0.05 * patches


@pytest.mark.parametrize("is_long", [False, True])
def test_the_log_starts_with_the_expected_time_and_names_adapt_if_that_is_long(is_long, corner, encoded, monkeypatch):
    if is_long:
        monkeypatch.setattr(expected_time, "LONG_SECONDS", 0)
    notes = []
    progress = Progress(note=lambda text: notes.append((text, len(encoded))))
    api.detect(corner, preset="precise", extent=town_box(40, 40, 50, 50).bounds, progress=progress)
    assert notes[0] == ("Expected time: under a minute.", 0)
    assert any("drf:adapt" in text for text, _ in notes) == is_long


def test_the_expected_time_grows_with_the_blocks_and_falls_with_the_cores(corner, monkeypatch):
    model = replace(choose_model("precise"), encoder=type("Timed", (), {"seconds_per_token": lambda: 1.0}))
    picture = Picture(np.zeros((32, 160, 3), np.uint8), np.ones((32, 160), bool))
    monkeypatch.setattr(Workers, "cores", 4)
    notes = []
    expected_time.announce_time(model, lambda _: picture, [None] * 720, Workers(), Progress(note=notes.append))
    # A block has 20 tokens, and the rest of its work counts as 40.
    assert notes == ["Expected time: about 3.0 h."]


def test_change_and_audit_take_it(corner):
    extent = town_box(0, 0, 50, 50).bounds
    inside = api.detect(corner, preset="precise", extent=extent, clip=True).polygons
    assert iou(api.change(corner, corner, preset="precise", extent=extent).polygons, inside) > 0.999
    assert (
        iou(api.audit(corner, [town_box(99, 99, 100, 100)], preset="precise", extent=extent).polygons, inside) > 0.999
    )


def test_training_encodes_each_example_once_and_names_the_encoder(corner, town, encoded, out):
    area = [town_box(0, 0, 60, 60)]
    counts = []
    for steps in (1, 12):
        scores = api.train(corner, town.buildings, out / "m.drf", area=area, preset="precise", steps=steps)
        counts.append(sum(encoded))
        encoded.clear()
    assert counts[0] == counts[1] > 0
    assert scores["iou"] > 0.8
    with zipfile.ZipFile(out / "m.drf") as archive:
        assert json.loads(archive.read("model.json"))["settings"]["encoder"] == "facebook/dinov2-base"
    trained, start = load_model(out / "m.drf"), choose_model("precise")
    assert all((new != old).any() for new, old in zip(trained.weights, start.weights, strict=True))
    assert iou(api.detect(corner, model=out / "m.drf", area=area).polygons, town.buildings, area[0]) > 0.85


def test_training_learns_a_target_that_is_no_building(corner, town, out):
    pixels = town.pixels[:, :256, :256].copy()
    corners = [(left, top) for left in range(4, 60, 16) for top in range(4, 60, 16)]
    for left, top in corners:
        pixels[:, 4 * top : 4 * top + 20, 4 * left : 4 * left + 20] = np.reshape([40, 200, 230], (3, 1, 1))
    pools = [town_box(left, top, left + 5, top + 5) for left, top in corners]
    raster = write_raster(out / "a.tif", pixels, town.transform)
    api.train(raster, pools, out / "m.drf", area=[town_box(0, 0, 64, 64)], preset="precise", steps=80)
    assert iou(api.detect(raster, model=out / "m.drf").polygons, pools) > 0.7


def test_the_descriptors_method_refuses_it(ortho, truth, out):
    with pytest.raises(DrfError, match="cannot start from precise"):
        api.train(ortho, truth, out / "m.drf", preset="precise", method="descriptors")


def test_a_model_for_another_encoder_is_refused(tmp_path):
    with zipfile.ZipFile(preset_path("precise")) as old, zipfile.ZipFile(tmp_path / "a.drf", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"dinov2-base", b"dinov2-huge"))
    with pytest.raises(DrfError, match="needs the encoder facebook/dinov2-huge"):
        load_model(tmp_path / "a.drf")


def test_every_weight_of_the_head_has_the_right_gradient():
    rng = np.random.default_rng(0)
    model = choose_model("precise")
    model = replace(model, weights=[each.astype(float) for each in model.weights])
    pixels = rng.integers(0, 256, (64, 96, 3), np.uint8)
    picture = Picture(pixels, np.ones((64, 96), bool), rng.standard_normal((4, 6, 768 * len(model.depths))))
    wanted, counted = rng.random((2, 32, 48, 3))
    gradients = model.differentiate(picture, lambda logits: site_loss(logits, wanted, counted)[1])

    def loss(number, change):
        weights = [*model.weights[:number], model.weights[number] + change, *model.weights[number + 1 :]]
        logits = np.dstack(replace(model, weights=weights).outputs(picture).planes(2))
        return site_loss(logits, wanted, counted)[0]

    for number, gradient in enumerate(gradients):
        direction = rng.standard_normal(gradient.shape)
        slope = (loss(number, 1e-8 * direction) - loss(number, -1e-8 * direction)) / 2e-8
        assert (gradient * direction).sum() == pytest.approx(slope, rel=2e-3, abs=1e-6), number
    assert len(gradients) == len(model.weights)


def test_a_sheet_of_no_data_gives_nothing(corner, tmp_path):
    raster = write_raster(tmp_path / "a.tif", np.zeros((3, 300, 300), np.uint8), Affine(0.3, 0, 5e5, 0, -0.3, 5e6))
    assert api.detect(raster, preset="precise")["count"] == 0
