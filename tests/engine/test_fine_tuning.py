"""What fine-tuning learns from and which weights it returns, on a network of two layers."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

from drf import api
from drf.imagery.ortho import Picture
from drf.learning.examples import Example
from drf.learning.holdout import hold_out
from drf.learning.recipe import Recipe, train_on_examples
from drf.models.file import load_model
from tests.by_hand import painted, red_roof_model, scene
from tests.helpers import iou, town_box, write_layer

#: The starting model is unsure, with log-odds of -1, 1 and -1, so that a few steps can change its mind.
GROUND, RED_ROOF, GREEN_ROOF = (135, 60, 80), (165, 60, 80), (135, 230, 80)
#: One in each square of 32 m, with an empty plot 16 m to its east.
HOUSES = [(left + 4, top + 8, left + 12, top + 24) for left in range(0, 128, 32) for top in range(0, 128, 32)]


@pytest.fixture
def start(tmp_path):
    return red_roof_model(tmp_path / "start.drf")


@pytest.fixture
def example():
    pixels = painted(*((RED_ROOF, each) for each in HOUSES), ground=GROUND)
    everywhere = np.ones(pixels.shape[:2], bool)
    instances = (pixels == RED_ROOF).all(2).astype(np.uint8)
    return Example(Picture(pixels, everywhere), instances, known=everywhere, is_site_grid=False, ground=everywhere)


def held_out(example):
    (held,) = hold_out([example])[1]
    return held.known


def mislabelled(example, where):
    """With the labels there moved from the houses to the empty plots."""
    moved = replace(example, instances=np.where(where, np.roll(example.instances, 32, axis=1), example.instances))
    assert (held_out(moved) == held_out(example)).all()
    return moved


def trained(example, start, steps, buildings):
    return train_on_examples([example], Recipe(start=start, steps=steps), "a drawing", buildings=buildings)


def weights(model):
    return np.concatenate([each.ravel() for each in model.weights])


def test_all_labelled_ground_is_either_learned_from_or_held_out(example):
    (learning,), (held,) = hold_out([example])
    assert held.known.mean() == 1 / 8
    assert (learning.known == ~held.known).all()
    assert (learning.ground == ~held.known).all()


def test_labels_on_held_out_ground_change_the_score_but_not_the_weights(example, start):
    right = trained(example, start, 3, buildings=False)
    wrong = trained(mislabelled(example, held_out(example)), start, 3, buildings=False)
    assert (right.after.iou, wrong.after.iou) == (1, 0)
    assert (weights(right.model) != weights(load_model(start))).any()
    assert (weights(right.model) == weights(wrong.model)).all()


def test_training_that_harms_the_held_out_score_returns_the_starting_model(example, start):
    result = trained(mislabelled(example, ~held_out(example)), start, 40, buildings=False)
    assert result.curve[-1][1] < 0.5
    assert (weights(result.model) == weights(load_model(start))).all()
    assert result.after.iou == result.before.iou == 1
    assert any("the model is the starting one" in remark for remark in result.remarks)


def test_weights_for_buildings_end_halfway_between_the_starting_and_the_trained_ones(example, start):
    first = weights(load_model(start))
    # With all ground labelled, both runs take the same steps.
    last, averaged = (weights(trained(example, start, 5, buildings).model) for buildings in (False, True))
    assert np.abs(last - first).max() > 1e-3
    assert averaged == pytest.approx((first + last) / 2, abs=1e-5)


def test_a_site_grid_teaches_the_network_roofs_that_no_threshold_would_find(start, tmp_path):
    raster = scene(tmp_path / "a.tif", *((GREEN_ROOF, each) for each in HOUSES), ground=GROUND)
    houses, grid = [town_box(*each) for each in HOUSES], api.sitegrid(raster)
    touched = shapely.area(shapely.intersection(grid.polygons, shapely.union_all(houses))) > 1
    labels = write_layer(tmp_path / "grid.gpkg", grid.polygons, **{**grid.columns, "label": touched.astype(int)})
    scores = api.train(raster, labels, tmp_path / "m.drf", start=start, steps=120)
    assert scores["iou_before"] == 0
    assert scores["iou"] > 0.9
    assert iou(api.detect(raster, model=tmp_path / "m.drf").polygons, houses) > 0.7


def test_training_goes_on_from_the_model_that_is_given(start, tmp_path):
    raster = scene(tmp_path / "a.tif", *((RED_ROOF, each) for each in HOUSES), ground=GROUND)
    api.train(raster, [town_box(*each) for each in HOUSES], tmp_path / "m.drf", start=start, steps=1)
    assert load_model(tmp_path / "m.drf").layers == load_model(start).layers
