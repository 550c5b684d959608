"""Algorithms as the Toolbox runs them: each as a task whose thread then ends, with its result fed to the next."""

import os
import time

import pytest
from rasterio.crs import CRS
from rasterio.transform import from_origin

from drf import api
from tests.helpers import write_raster
from tests.hub import real_weights


@pytest.fixture
def project(core):
    project = core.QgsProject()
    yield project
    project.clear()


@pytest.fixture
def toolbox(core, project):
    """Runs an algorithm, ends its thread, and returns its results with the temporary layers loaded."""

    def toolbox(name, **parameters):
        context, feedback, finished = core.QgsProcessingContext(), core.QgsProcessingFeedback(), []
        context.setProject(project)
        given = {key: str(value) if isinstance(value, os.PathLike) else value for key, value in parameters.items()}
        algorithm = core.QgsApplication.processingRegistry().algorithmById(name)
        task = core.QgsProcessingAlgRunnerTask(algorithm, given, context, feedback)
        task.executed.connect(lambda succeeded, results: finished.extend([succeeded, results]))
        core.QgsApplication.taskManager().addTask(task)
        while not finished:
            core.QgsApplication.processEvents()
            time.sleep(0.01)
        # This ends the idle threads, as Qt does by itself after 30 s.
        core.QgsApplication.taskManager().threadPool().waitForDone()
        succeeded, results = finished
        assert succeeded, feedback.textLog()
        layers = {key: context.takeResultLayer(value) for key, value in results.items() if isinstance(value, str)}
        return results | {key: project.addMapLayer(layer) for key, layer in layers.items() if layer}

    return toolbox


# QGIS keeps each CRS for good once the main thread has asked for it, so these are used by no other test.
@pytest.mark.parametrize("crs", ["EPSG:32621", "+proj=tmerc +lon_0=11.1 +x_0=500000 +datum=WGS84"])
def test_every_algorithms_layer_keeps_its_crs_and_serves_the_next(crs, toolbox, town, tmp_path):
    raster = write_raster(tmp_path / "a.tif", town.pixels, from_origin(500_000, 5_500_000, 0.5, 0.5), crs)
    temporary = {"OUTPUT": "TEMPORARY_OUTPUT"}
    found = toolbox("drf:detect", INPUT=raster, **temporary)["OUTPUT"]
    straight = toolbox("drf:regularize", INPUT=found, **temporary)["OUTPUT"]
    cells = toolbox("drf:density", INPUT=straight, CELL_SIZE=400, **temporary)["OUTPUT"]
    audit = toolbox("drf:audit", INPUT=raster, MAP=straight, AREA=cells, **temporary)["OUTPUT"]
    change = toolbox("drf:change", BEFORE=raster, AFTER=raster, AREA=cells, **temporary)["OUTPUT"]
    described = toolbox("drf:describe", INPUT=raster, POLYGONS=change, **temporary)["OUTPUT"]
    grid = toolbox("drf:sitegrid", INPUT=raster, PRESET="footprints", AREA=cells, **temporary)["OUTPUT"]
    assert toolbox("drf:assess", INPUT=described, REFERENCE=audit)["IOU"] > 0.95
    toolbox("drf:exportchips", INPUT=raster, LABELS=grid, COUNT=1, OUTPUT=tmp_path / "chips")
    toolbox("drf:train", INPUT=raster, LABELS=audit, STEPS=2, OUTPUT=tmp_path / "m.drf")
    assert toolbox("drf:detect", INPUT=raster, MODEL=tmp_path / "m.drf", AREA=cells, **temporary)["COUNT"]
    for layer in (found, straight, cells, audit, change, described, grid):
        assert CRS.from_wkt(layer.crs().toWkt()).to_dict() == CRS.from_user_input(crs).to_dict()


def test_a_target_crs_outlives_the_task(toolbox, ortho):
    found = toolbox("drf:detect", INPUT=ortho, TARGET_CRS="EPSG:25833", OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]
    assert CRS.from_wkt(found.crs().toWkt()).to_epsg() == 25833
    assert toolbox("drf:density", INPUT=found, OUTPUT="TEMPORARY_OUTPUT")["COUNT"] == found.featureCount()


def test_the_temporary_layer_of_one_of_qgiss_own_algorithms_serves_too(core, toolbox, truth):
    from qgis.analysis import QgsNativeAlgorithms

    core.QgsApplication.processingRegistry().addProvider(QgsNativeAlgorithms())
    moved = toolbox("native:reprojectlayer", INPUT=truth, TARGET_CRS="EPSG:3067", OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]
    assert toolbox("drf:assess", INPUT=moved, REFERENCE=truth)["IOU"] > 0.999
    straight = toolbox("drf:regularize", INPUT=moved, OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]
    assert CRS.from_wkt(straight.crs().toWkt()).to_epsg() == 3067


def test_precise_and_adapt_run_as_tasks_and_adapts_model_serves_detect(toolbox, town, tmp_path, monkeypatch):
    monkeypatch.setenv("DRF_ENCODER", str(real_weights().parent))
    monkeypatch.setattr("drf_structures.drf.learning.adapting.MAX_STEPS", 20)
    raster = write_raster(tmp_path / "a.tif", town.pixels[:, :400, :400], town.transform)
    temporary = {"OUTPUT": "TEMPORARY_OUTPUT"}
    precise = toolbox("drf:detect", INPUT=raster, PRESET="precise", **temporary)["OUTPUT"]
    adapted = toolbox("drf:adapt", INPUT=raster, REPORT=tmp_path / "r.html", **temporary)
    fast = toolbox("drf:detect", INPUT=raster, MODEL=adapted["OUTPUT"], **temporary)["OUTPUT"]
    assert adapted["IOU"] >= adapted["IOU_BEFORE"] > 0.5
    assert toolbox("drf:assess", INPUT=fast, REFERENCE=precise)["IOU"] > 0.8
    api.detect(raster, tmp_path / "command.gpkg", preset="precise")
    assert toolbox("drf:assess", INPUT=precise, REFERENCE=tmp_path / "command.gpkg")["IOU"] > 0.99
