import json
import os
import shutil
import subprocess
from pathlib import Path

from scripts.plugin_zip import NAME, build
from tests.helpers import columns_in, need

OFFLINE = """
[app]
news-feed\\items\\httpsfeedqgisorg\\disabled=true
[fonts]
downloadMissingFonts=false
[plugin-manager]
automatically-check-for-updates=false
"""


def test_a_new_user_installs_the_zip_and_does_each_job(town, tmp_path):
    need(shutil.which("xvfb-run"), "Xvfb")
    town.save(tmp_path)
    build(tmp_path / f"{NAME}.zip")
    settings = tmp_path / "profiles/default/QGIS/QGIS3.ini"
    settings.parent.mkdir(parents=True)
    settings.write_text(OFFLINE)
    screen = ["xvfb-run", "-a", "-s", "-screen 0 1400x900x24", "timeout", "300"]
    options = [
        "--nologo",
        "--noversioncheck",
        "--profiles-path",
        tmp_path,
        "--code",
        Path(__file__).with_name("in_desktop.py"),
    ]
    subprocess.run([*screen, "qgis", *options], cwd=tmp_path, env=os.environ | {"QT_QPA_PLATFORM": "xcb"}, check=True)
    seen = json.loads((tmp_path / "seen.json").read_text())
    assert seen["errors"] == []
    assert [each["succeeded"] for each in seen.values() if isinstance(each, dict)] == [True] * 10
    assert seen["detect"]["layers"] == {"found": "singleSymbol"}
    assert seen["density"]["layers"] == {"Density": "graduatedSymbol"}
    assert seen["change"]["layers"] == {"Change": "categorizedSymbol"}
    assert seen["audit"]["layers"] == {"Audit": "categorizedSymbol"}
    assert seen["clicked"] == seen["undone"] == columns_in(tmp_path / "grid.gpkg")["label"].compressed().tolist() == [1]
    assert set(seen["dragged"]) == {2}
    assert len(seen["dragged"]) > 5
    assert (seen["reloaded"], seen["unloaded"]) == ([True, 1, 1], [False, 0, 0])
