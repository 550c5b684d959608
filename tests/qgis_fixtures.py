"""Real QGIS, in this process and as `qgis_process`."""

import importlib.util
import os
import subprocess
import sys

import pytest

from scripts.plugin_zip import NAME, ROOT, install
from tests.helpers import need


@pytest.fixture(scope="session")
def core(tmp_path_factory):
    """`qgis.core`, with real QGIS started and the checkout loaded as the plugin."""
    need(importlib.util.find_spec("qgis"), "QGIS")
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    os.environ["QGIS_CUSTOM_CONFIG_PATH"] = str(tmp_path_factory.mktemp("settings"))
    import qgis.core

    application = qgis.core.QgsApplication([], False)
    application.initQgis()
    spec = importlib.util.spec_from_file_location(NAME, ROOT / "__init__.py", submodule_search_locations=[str(ROOT)])
    sys.modules[NAME] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[NAME])
    plugin = sys.modules[NAME].classFactory(None)
    plugin.initProcessing()
    yield qgis.core
    plugin.unload()
    # QGIS is never shut down: it keeps the layers of failed runs for ever, and would close them after GDAL.
    importlib.import_module("qgis.PyQt.sip").transferto(application, None)


@pytest.fixture(scope="session")
def run(core):
    """Runs an algorithm on this thread, as a script does."""
    import processing

    def run(name, feedback=None, context=None, **parameters):
        given = {key: str(value) if isinstance(value, os.PathLike) else value for key, value in parameters.items()}
        return processing.run(f"drf:{name}", given, feedback=feedback, context=context)

    return run


@pytest.fixture(scope="session")
def profile(core, tmp_path_factory):
    """The environment of an empty profile with the zip installed, where only what QGIS ships can be imported."""
    folder = tmp_path_factory.mktemp("profile")
    environment = install(folder)
    hidden = ("rasterio", "pyogrio", "threadpoolctl", "skimage", "tqdm", "drf")
    (folder / "sitecustomize.py").write_text(
        f"import os, sys\nsys.modules.update(dict.fromkeys([*{hidden}, *os.environ.get('ALSO_HIDDEN', '').split()]))\n"
    )
    return environment | {"PYTHONPATH": f"{folder}{os.pathsep}{environment.get('PYTHONPATH', '')}"}


@pytest.fixture
def qgis_process(profile, tmp_path):
    def qgis_process(algorithm, environment=None, **parameters):
        command = [
            "qgis_process",
            "run",
            str(algorithm),
            "--json",
            "--",
            *(f"{key}={value}" for key, value in parameters.items()),
        ]
        return subprocess.run(
            command, env=profile | (environment or {}), cwd=tmp_path, capture_output=True, text=True, check=False
        )

    return qgis_process
