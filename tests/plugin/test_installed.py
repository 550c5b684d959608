"""The zip, installed in an empty profile and run through qgis_process."""

import configparser
import json
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from scripts.plugin_zip import NAME, ROOT, build
from tests import forms
from tests.helpers import columns_in, iou, polygons_in, signalled_at_work, town_box, write_layer


def results(finished):
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)["results"]


def test_detect_needs_nothing_but_what_qgis_ships(qgis_process, ortho, clean, tmp_path):
    assert results(qgis_process("drf:detect", INPUT=ortho, OUTPUT="out.gpkg"))["COUNT"] == len(polygons_in(clean))
    assert iou(polygons_in(tmp_path / "out.gpkg"), polygons_in(clean)) > 0.999


@pytest.mark.parametrize(("hidden", "package"), [("scipy", "scipy"), ("shapely", "shapely"), ("", "scikit-image")])
def test_the_plugin_loads_without_a_library_and_names_the_install_step(hidden, package, qgis_process, ortho):
    finished = qgis_process("drf:describe", {"ALSO_HIDDEN": hidden}, INPUT=ortho, SUPPORT="slic", OUTPUT="out.gpkg")
    assert finished.returncode != 0
    assert f"This needs {package}" in finished.stderr
    assert "install -c conda-forge" in finished.stderr
    assert "Traceback" not in finished.stderr


def test_ctrl_c_fails_and_writes_nothing(profile, ortho, truth, tmp_path):
    command = [
        "qgis_process",
        "run",
        "drf:train",
        "--",
        f"INPUT={ortho}",
        f"LABELS={truth}",
        "STEPS=600",
        "OUTPUT=m.drf",
    ]
    with subprocess.Popen(command, env=profile, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "No area was given" in line)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) != 0
    assert not list(tmp_path.iterdir())


def test_sigterm_fails_and_leaves_no_drafts(profile, vast_ortho, out):
    command = ["qgis_process", "run", "drf:detect", "--", f"INPUT={vast_ortho}", "OUTPUT=a.gpkg", "PROBABILITY=p.tif"]
    assert signalled_at_work(command, out, signal.SIGTERM, env=profile, cwd=out) > 0
    assert not list(out.iterdir())


def test_the_example_model_from_sheets_to_density(profile, town, clean, tmp_path):
    sheets = [f"SHEETS={each}" for each in forms.sheets(town, tmp_path / "sheets")]
    command = ["qgis_process", "run", ROOT / "examples/sheets-to-density.model3", "--json", "--", *sheets]
    outputs = [f"buildings={tmp_path}/b.gpkg", f"density={tmp_path}/d.gpkg", "CELL_SIZE=100"]
    results(subprocess.run([*command, *outputs], env=profile, capture_output=True, text=True, check=False))
    assert iou(polygons_in(tmp_path / "b.gpkg"), polygons_in(clean)) > 0.98
    assert np.sum(columns_in(tmp_path / "d.gpkg")["count"]) == len(polygons_in(tmp_path / "b.gpkg"))


def test_the_example_model_that_trains_detects_and_assesses(qgis_process, town, ortho, truth, tmp_path):
    areas = {
        "TRAINING_AREA": write_layer(tmp_path / "north.gpkg", [town_box(0, 0, 320, 160)]),
        "TEST_AREA": write_layer(tmp_path / "south.gpkg", [town_box(0, 160, 320, 320)]),
    }
    outputs = {"model": tmp_path / "m.drf", "buildings": tmp_path / "b.gpkg", "report": tmp_path / "r.html"}
    model = ROOT / "examples/train-detect-assess.model3"
    results(qgis_process(model, ORTHOPHOTO=ortho, LABELS=truth, STEPS=10, **areas, **outputs))
    assert iou(polygons_in(outputs["buildings"]), town.buildings) > 0.8
    assert all(path.exists() for path in outputs.values())


def test_the_zip_meets_the_plugin_repositorys_rules(tmp_path):
    with zipfile.ZipFile(path := build(tmp_path / "plugin.zip")) as archive:
        archive.extractall(tmp_path)
        names = archive.namelist()
    metadata = configparser.ConfigParser()
    metadata.read(tmp_path / NAME / "metadata.txt")
    assert path.stat().st_size < 25e6
    assert {name.partition("/")[0] for name in names} == {NAME}
    assert not [name for name in names if name.endswith((".pyc", ".so", ".dll", ".pyd", ".exe")) or "/." in name]
    assert {f"{NAME}/LICENSE", f"{NAME}/drf/runtime/threadpoolctl.py"} <= set(names)
    assert f'version = "{metadata["general"]["version"]}"' in (ROOT / "pyproject.toml").read_text()
    for check in (["bandit", "-q", "-r"], ["flake8", "--select=QGS4"]):
        finished = subprocess.run(
            [sys.executable, "-m", *check, tmp_path / NAME], capture_output=True, text=True, check=False
        )
        assert finished.returncode == 0, finished.stdout
