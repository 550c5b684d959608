"""QGIS 3.40 for macOS has Python 3.9 and Shapely 1.7. There the plugin must load, and say what it needs."""

import subprocess
import sys
from pathlib import Path

from scripts.plugin_zip import NAME, ROOT
from tests.helpers import need

OLD_PYTHON = ROOT / ".env/macos/bin/python"
#: Prints the files that QGIS runs before the plugin checks what it needs.
LOADING = f"""
import importlib, os, sys
from qgis.core import QgsApplication
application = QgsApplication([], False)
application.initQgis()
plugin = importlib.import_module("{NAME}").classFactory(None)
plugin.initProcessing()
importlib.import_module("{NAME}.desktop.menus")
print(*(module.__file__ for name, module in sys.modules.items() if name.startswith("{NAME}")), sep="\\n", flush=True)
os._exit(0)
"""


def output(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def test_all_that_qgis_loads_at_its_start_is_written_for_python_3_9(tmp_path):
    (tmp_path / NAME).symlink_to(ROOT)
    files = output(sys.executable, "-c", LOADING, cwd=tmp_path).splitlines()
    assert str(tmp_path / NAME / "drf/options.py") in files
    output(sys.executable, "-m", "ruff", "check", "--isolated", "--target-version=py39", "--select=FA102", *files)
    output(
        Path(sys.executable).with_name("vermin"), "--target=3.9-", "--violations", "--no-tips", "--processes=1", *files
    )


def test_python_3_9_is_told_what_is_needed():
    need(OLD_PYTHON.exists(), "Python 3.9")
    script = (
        "import drf.options, drf.errors, drf.output.formats, drf.runtime.requirements\n"
        "try: drf.runtime.requirements.require_engine()\n"
        "except drf.errors.DrfError as error: print(error)"
    )
    message = output(OLD_PYTHON, "-B", "-E", "-c", script, cwd=ROOT)
    assert "needs Python 3.10 or newer, with NumPy, SciPy and Shapely 2" in message
    assert "has Python 3.9" in message
