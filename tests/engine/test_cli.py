import doctest
import json
import pkgutil
from importlib import import_module

import pytest

import drf
from drf.cli import main
from drf.errors import DrfError
from drf.runtime.requirements import require
from tests.helpers import iou, polygons_in


def test_results_are_one_line_of_json(ortho, clean, tmp_path, capsys):
    assert main(["detect", str(ortho), str(tmp_path / "a.gpkg"), "--workers", "1"]) == 0
    assert json.loads(capsys.readouterr().out) == {"count": len(polygons_in(clean))}
    assert iou(polygons_in(tmp_path / "a.gpkg"), polygons_in(clean)) > 0.9999


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("detect none.tif a.gpkg", "Cannot open"),
        ("detect ORTHO a.xlsx", "Cannot tell the format"),
        ("detect ORTHO a.gpkg --threshold 50", "between 0 and 1"),
        ("detect ORTHO a.gpkg --workers 0", "at least 1"),
        ("detect ORTHO a.gpkg --bands 1,2,9", "has 3 bands"),
        ("detect ORTHO a.gpkg --crs nowhere", "is not a CRS"),
        ("detect ORTHO a.gpkg --model ORTHO", "not a .drf model"),
        ("assess ORTHO ORTHO", "as a vector layer"),
        ("train-chips . m.drf", "no chips"),
    ],
)
def test_errors_are_a_message_and_a_status(arguments, message, ortho, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([str(ortho) if word == "ORTHO" else word for word in arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_missing_or_old_library_comes_with_its_install_step():
    with pytest.raises(DrfError, match=r"needs absent_library.*install.*absent_library"):
        require("absent_library")
    with pytest.raises(DrfError, match=r'shapely 99 or newer.*"shapely>=99"'):
        require("shapely", 99)


def test_the_examples_in_docstrings_run(town, tmp_path, monkeypatch):
    town.save(tmp_path)
    monkeypatch.chdir(tmp_path)
    names = [module.name for module in pkgutil.walk_packages(drf.__path__, "drf.")]
    # The functions of `api` have the examples of their jobs. That of `adapt` needs the encoder, and has its own test.
    left_out = ("drf.__main__", "drf.api", "drf.jobs.adapt")
    results = [doctest.testmod(import_module(name)) for name in names if name not in left_out]
    assert sum(each.attempted for each in results) > 0
    assert not any(each.failed for each in results)
