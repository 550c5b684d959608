"""The engine, installed outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from scripts.plugin_zip import ROOT
from tests.helpers import polygons_in


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_installed_command_finds_the_town(origin, ortho, clean, tmp_path):
    def call(*command, **options):
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True, **options).stdout

    source = tmp_path / "source"
    shutil.copytree(ROOT / "drf", source / "drf", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    if origin == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", source)
        (package,) = tmp_path.glob("*.whl")
    else:
        for step in ("init", "add .", "-c user.name=test -c user.email=test commit -m test"):
            call("git", "-C", source, *step.split())
        package = f"git+{source.as_uri()}"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", package)
    installed = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    assert call(sys.executable, "-c", "import drf; print(drf.__file__)", env=installed).startswith(
        str(tmp_path / "site")
    )
    assert json.loads(call(tmp_path / "site/bin/drf", "detect", ortho, "a.gpkg", env=installed)) == {
        "count": len(polygons_in(clean))
    }
