import os
import sys
import time

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
import threadpoolctl

from drf import api
from drf.labels.site_files import read_labels
from drf.models.file import load_model
from tests import forms
from tests.helpers import columns_in, contents, disk_full_after, iou, polygons_in, town_box, write_layer


def test_detect_gives_what_the_command_line_gives(run, ortho, clean, tmp_path):
    result = run("detect", INPUT=ortho, OUTPUT=tmp_path / "a.gpkg", PROBABILITY=tmp_path / "p.tif")
    api.detect(ortho, tmp_path / "b.gpkg", probability=tmp_path / "q.tif")
    assert result["COUNT"] == len(polygons_in(clean))
    assert shapely.equals_exact(polygons_in(result["OUTPUT"]), polygons_in(clean), 1e-4).all()
    with rasterio.open(result["PROBABILITY"]) as ours, rasterio.open(tmp_path / "q.tif") as theirs:
        assert (ours.crs, ours.transform) == (theirs.crs, theirs.transform)
        assert (ours.read() == theirs.read()).all()


def test_outlines_are_finished_as_on_the_command_line(run, town, ortho, truth, tmp_path):
    kept = write_layer(tmp_path / "map.gpkg", town.buildings[::2])
    area = write_layer(tmp_path / "area.gpkg", [town_box(30, 30, 200, 200)])
    for options in ({"keep": kept}, {"area": area}, {"area": area, "clip": True, "right_angles": True}):
        parameters = {name.upper(): value for name, value in options.items()}
        found = run("detect", INPUT=ortho, OUTPUT=tmp_path / "found.gpkg", **parameters)["OUTPUT"]
        assert shapely.equals_exact(polygons_in(found), api.detect(ortho, **options).polygons, 1e-4).all()
    drawn = run("regularize", INPUT=truth, RASTER=ortho, OUTPUT=tmp_path / "drawn.gpkg")["OUTPUT"]
    assert shapely.equals_exact(polygons_in(drawn), api.regularize(truth, raster=ortho).polygons, 1e-4).all()
    scores = run("assess", INPUT=kept, REFERENCE=truth, ERRORS=tmp_path / "errors.gpkg")
    assert scores["TIGHT_F1"] == scores["OBJECT_F1"] < 0.7
    assert set(columns_in(scores["ERRORS"])["error"]) == {"missed"}


def test_every_algorithm_has_help_a_group_and_help_for_each_input(core):
    algorithms = core.QgsApplication.processingRegistry().providerById("drf").algorithms()
    assert len(algorithms) == 11
    for algorithm in algorithms:
        assert algorithm.shortHelpString()
        assert algorithm.group()
        assert all(each.help() or each.isDestination() for each in algorithm.parameterDefinitions())


def test_train_then_detect_then_assess(run, ortho, truth, tmp_path):
    area = write_layer(tmp_path / "area.gpkg", [forms.WHOLE])
    options = {"METHOD": "descriptors", "DESCRIPTORS": ["statistics", "indices"], "SITE_SIZE": 8, "BASIS": "linear"}
    trained = run(
        "train", INPUT=ortho, LABELS=truth, AREA=area, OUTPUT=tmp_path / "m.drf", REPORT=tmp_path / "t.html", **options
    )
    found = run("detect", INPUT=ortho, MODEL=trained["OUTPUT"], OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]
    scores = run("assess", INPUT=found, REFERENCE=truth, REPORT=tmp_path / "a.html")
    assert load_model(tmp_path / "m.drf").describer.families == ("statistics", "indices")
    assert 0.55 < scores["IOU"] <= min(scores["PRECISION"], scores["RECALL"])
    assert "Learning curve" in (tmp_path / "t.html").read_text("utf-8")
    assert f"{scores['OBJECT_F1']:.3f}" in (tmp_path / "a.html").read_text("utf-8")


def test_attributes_survive_regularize_density_audit_and_describe(run, town, ortho, tmp_path):
    names = np.array([f"<b>č. {number}" for number in range(len(town.buildings))], object)
    layer = write_layer(tmp_path / "map.gpkg", town.buildings, name=names, count=np.arange(len(names)))
    run("regularize", INPUT=layer, OUTPUT=tmp_path / "1.gpkg")
    totals = run("density", INPUT=layer, ZONES=layer, OUTPUT=tmp_path / "2.gpkg")
    audited = run("audit", INPUT=ortho, MAP=layer, OUTPUT=tmp_path / "3.gpkg")
    run("describe", INPUT=ortho, POLYGONS=layer, OUTPUT=tmp_path / "4.gpkg")
    for number in "1234":
        assert set(columns_in(tmp_path / f"{number}.gpkg")["name"]) - {None} == set(names)
    assert totals["COUNT"] == audited["CONFIRMED"] == len(names)
    assert totals["COVERAGE"] == pytest.approx(1)
    assert columns_in(tmp_path / "2.gpkg")["count_in"].tolist() == list(range(len(names)))
    assert iou(polygons_in(tmp_path / "1.gpkg"), town.buildings) > 0.995


def test_describe_writes_a_raster_and_superpixels(run, ortho, tmp_path):
    outputs = {"RASTER": tmp_path / "d.tif", "OUTPUT": tmp_path / "d.gpkg"}
    run(
        "describe",
        INPUT=ortho,
        DESCRIPTORS=["entropy"],
        SUPPORT="slic",
        EXTENT="500000,500064,5499936,5500000",
        **outputs,
    )
    with rasterio.open(tmp_path / "d.tif") as raster:
        assert list(raster.descriptions) == list(columns_in(tmp_path / "d.gpkg"))
        assert raster.shape == (128, 128)


def test_a_partly_labelled_site_grid_trains_a_model(run, town, ortho, tmp_path):
    run("sitegrid", INPUT=ortho, OUTPUT=tmp_path / "empty.gpkg")
    run("sitegrid", INPUT=ortho, PRESET="footprints", OUTPUT=tmp_path / "grid.gpkg")
    assert columns_in(tmp_path / "empty.gpkg")["label"].mask.all()
    sites, columns = polygons_in(tmp_path / "grid.gpkg"), columns_in(tmp_path / "grid.gpkg")
    assert (columns["label"] == shapely.intersects(sites, shapely.union_all(town.buildings))).mean() > 0.93
    columns["label"][(columns["site_col"] % 9 == 0) & (columns["label"] == 0)] = 2
    columns["label"] = np.ma.masked_where(columns["site_row"] > 24, columns["label"])
    half = write_layer(tmp_path / "half.gpkg", sites, **columns)
    for options in ({"METHOD": "descriptors", "DESCRIPTORS": ["statistics"]}, {"STEPS": 20}):
        run("train", INPUT=ortho, LABELS=half, OUTPUT=tmp_path / "m.drf", **options)
        run("detect", INPUT=ortho, MODEL=tmp_path / "m.drf", OUTPUT=tmp_path / "found.gpkg")
        assert shapely.intersects(town.buildings, shapely.union_all(polygons_in(tmp_path / "found.gpkg"))).mean() > 0.9
    run("exportchips", INPUT=ortho, LABELS=half, COUNT=2, OUTPUT=tmp_path / "chips")
    assert set(read_labels(tmp_path / "chips/001.txt", (256, 256)).ravel()) == {0, 1, 2}


def test_chips_are_seeded_and_their_labels_open_over_them(core, run, ortho, truth, tmp_path):
    for name in ("a", "b"):
        run("exportchips", INPUT=ortho, LABELS=truth, COUNT=3, ROTATE=True, OUTPUT=tmp_path / name)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    with pytest.raises(core.QgsProcessingException, match="already holds chips"):
        run("exportchips", INPUT=ortho, LABELS=truth, OUTPUT=tmp_path / "a")
    run("sitegrid", INPUT=tmp_path / "a/002.jpg", LABEL_FILE=tmp_path / "a/002.txt", OUTPUT=tmp_path / "grid.gpkg")
    assert (
        columns_in(tmp_path / "grid.gpkg")["label"] == read_labels(tmp_path / "a/002.txt", (256, 256)).ravel()
    ).all()
    assert shapely.total_bounds(polygons_in(tmp_path / "grid.gpkg")).tolist() == [0, -256, 256, 0]


def test_a_failure_or_a_cancel_leaves_earlier_outputs_as_they_were(core, run, town, ortho, tmp_path):
    outputs = {"OUTPUT": tmp_path / "out/a.gpkg", "PROBABILITY": tmp_path / "out/p.tif"}
    run("detect", INPUT=ortho, **outputs)
    earlier, feedback = contents(tmp_path / "out"), core.QgsProcessingFeedback()
    feedback.progressChanged.connect(lambda done: done > 96 and feedback.cancel())
    with pytest.raises(core.QgsProcessingException, match=r"cut\.tif"):
        run("detect", INPUT=forms.truncated(town, tmp_path), **outputs)
    with pytest.raises(core.QgsProcessingException, match="Cancelled"):
        run("detect", feedback, INPUT=ortho, MIN_AREA=0, **outputs)
    assert contents(tmp_path / "out") == earlier


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson", "a.fgb", "a.shp", "p.tif"])
@pytest.mark.parametrize("short_by", [0.5, 0.01])
def test_a_full_disk_is_never_a_success(name, short_by, core, run, large_ortho, clean, tmp_path):
    def job():
        if name == "p.tif":
            return run("detect", INPUT=large_ortho, OUTPUT="memory:", PROBABILITY=tmp_path / name)
        return run("regularize", INPUT=clean, OUTPUT=tmp_path / name)

    job()
    earlier, refusal = contents(tmp_path), pytest.raises(core.QgsProcessingException, match=f"Cannot write.*{name}")
    with disk_full_after(int(len(earlier[name]) * (1 - short_by))), refusal:
        job()
    assert contents(tmp_path) == earlier


def test_a_geopackage_keeps_its_other_layers_and_inputs_are_safe(core, run, ortho, tmp_path):
    work = write_layer(tmp_path / "area.gpkg", [town_box(0, 0, 150, 150)]).rename(tmp_path / "work.gpkg")
    area = f"{work}|layername=area"
    assert run("detect", INPUT=ortho, OUTPUT=work)["OUTPUT"] == f"{work}|layername=work"
    run("detect", INPUT=ortho, AREA=area, OUTPUT=f"ogr:dbname='{work}' table=\"it's\" (geom)")
    assert [name for name, _ in pyogrio.list_layers(work)] == ["area", "work", "it's"]
    for outputs in (
        {"OUTPUT": f"ogr:dbname='{work}' table=\"area\" (geom)"},
        {"OUTPUT": "memory:", "PROBABILITY": ortho},
    ):
        with pytest.raises(core.QgsProcessingException, match="would overwrite"):
            run("detect", INPUT=ortho, AREA=area, **outputs)


@pytest.mark.parametrize("name", ["ortho_0.5m.gpkg", "work.sqlite"])
def test_tables_of_one_database_add_up(name, run, clean, tmp_path):
    first = run("regularize", INPUT=clean, OUTPUT=tmp_path / name)["OUTPUT"]
    run("density", INPUT=first, OUTPUT=f"ogr:dbname='{tmp_path / name}' table=\"density\" (geom)")
    assert len(pyogrio.list_layers(tmp_path / name)) == 2


def test_a_selection_does_not_hide_that_the_output_is_the_input(core, run, clean, tmp_path):
    layer, context = (
        core.QgsVectorLayer(str(write_layer(tmp_path / "a.shp", polygons_in(clean)))),
        core.QgsProcessingContext(),
    )
    context.temporaryLayerStore().addMapLayer(layer)
    layer.selectByIds([1, 2])
    with pytest.raises(core.QgsProcessingException, match="would overwrite"):
        run(
            "regularize",
            context=context,
            INPUT=core.QgsProcessingFeatureSourceDefinition(layer.id(), True),
            OUTPUT=tmp_path / "a.shp",
        )


def test_two_runs_at_once_agree_and_leave_the_process_as_it_was(core, ortho, clean, tmp_path):
    def state():
        return dict(os.environ), list(sys.path), [each["num_threads"] for each in threadpoolctl.threadpool_info()]

    algorithm, layer, held = (
        core.QgsApplication.processingRegistry().algorithmById("drf:detect"),
        core.QgsRasterLayer(str(ortho)),
        [],
    )
    core.QgsApplication.processEvents()  # as the desktop would have, since the earlier runs
    before = state()
    for name in "ab":
        held.append((core.QgsProcessingContext(), core.QgsProcessingFeedback()))
        task = core.QgsProcessingAlgRunnerTask(
            algorithm, {"INPUT": layer, "OUTPUT": f"{tmp_path}/both.gpkg|layername={name}"}, *held[-1]
        )
        core.QgsApplication.taskManager().addTask(task)
    while core.QgsApplication.taskManager().countActiveTasks():
        core.QgsApplication.processEvents()
        time.sleep(0.01)
    assert state() == before
    assert [feedback.textLog() for _, feedback in held] == ["", ""]
    for name in "ab":
        assert iou(polygons_in(f"{tmp_path}/both.gpkg|layername={name}"), polygons_in(clean)) > 0.9999
