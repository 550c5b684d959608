"""Detect buildings in a raster, or in a drawn town, and make a preview."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .plugin_zip import ROOT, install
from .preview import draw_preview
from .town import draw_town


def main() -> int:
    parser = argparse.ArgumentParser("python -m scripts.demo", description=__doc__)
    parser.add_argument("raster", nargs="?", default=os.environ.get("RASTER"), help="by default the variable RASTER")
    given = parser.parse_args().raster
    folder = ROOT / "build" / "demo"
    folder.mkdir(parents=True, exist_ok=True)
    raster = Path(given).expanduser().resolve() if given else draw_town().save(folder)[0]
    layer = folder / "detected.gpkg"
    preview = folder / "preview.png"
    with tempfile.TemporaryDirectory() as profile:
        if shutil.which("qgis_process"):
            command = ["qgis_process", "run", "drf:detect", "--", f"INPUT={raster}", f"OUTPUT={layer}"]
            status = subprocess.call(command, env=install(Path(profile)))
        else:
            print("QGIS is not installed here, so this runs the drf command.", flush=True)
            status = subprocess.call([sys.executable, "-m", "drf", "detect", raster, layer])
    if not status:
        draw_preview(raster, layer, preview)
        print(f"Layer:   {layer}\nPreview: {preview}")
    return status


if __name__ == "__main__":
    sys.exit(main())
