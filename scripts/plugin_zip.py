"""Build the plugin zip, and install it into a private QGIS profile."""

import os
import subprocess
import zipfile
from importlib.metadata import distribution
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NAME = "drf_structures"
_SHIPPED = (
    *("__init__.py", "plugin.py", "metadata.txt", "icon.svg", "LICENSE", "README.md", "CHANGELOG.md"),
    *("algorithms/**/*.py", "desktop/*.py", "drf/**/*.py", "drf/models/*.drf", "examples/*.model3", "docs/*"),
)
#: A zip keeps a file's Unix permissions in the upper 16 bits of its attributes.
_FILE_ATTRIBUTES = 0o644 << 16


def build(path: Path = ROOT / "dist" / f"{NAME}.zip") -> Path:
    """Write the zip, and return its path."""
    files = {}
    for pattern in _SHIPPED:
        for file in ROOT.glob(pattern):
            files[file.relative_to(ROOT).as_posix()] = file.read_bytes()
    # QGIS lacks threadpoolctl, without which BLAS's threads halve the speed. Its command line is cut off,
    # since the plugin repository refuses the exec() in it.
    for installed in distribution("threadpoolctl").files or ():
        if installed.name in ("threadpoolctl.py", "LICENSE"):
            name = installed.name.replace("LICENSE", "threadpoolctl-LICENSE")
            content, _, _ = installed.read_binary().partition(b"def _main(")
            files[f"drf/runtime/{name}"] = content
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in sorted(files.items()):
            member = zipfile.ZipInfo(f"{NAME}/{name}")
            member.external_attr = _FILE_ATTRIBUTES
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return path


def install(folder: Path) -> dict[str, str]:
    """Install and enable the plugin in a new profile, and return the environment in which QGIS uses it."""
    with zipfile.ZipFile(build(folder / f"{NAME}.zip")) as archive:
        archive.extractall(folder / "profiles/default/python/plugins")
    environment = {"QT_QPA_PLATFORM": "offscreen", **os.environ, "QGIS_CUSTOM_CONFIG_PATH": str(folder)}
    subprocess.run(["qgis_process", "plugins", "enable", NAME], env=environment, check=True, capture_output=True)
    return environment


if __name__ == "__main__":
    print(build())
