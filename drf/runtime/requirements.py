"""Imports that may be missing, with the step that installs them on the user's platform."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from ..errors import DrfError

_OLDEST_PYTHON = (3, 10)
#: By module: the name of its package, where that differs.
_PACKAGES = {"skimage": "scikit-image"}


def install_step(package: str) -> str:
    """Return how to install a package into this Python, as the end of a sentence."""
    if Path(sys.prefix, "conda-meta").is_dir():
        return f"run: conda install -c conda-forge {package}"
    if sys.prefix != sys.base_prefix:
        return f"run: python -m pip install {package}"
    if sys.platform == "win32":
        return f"open the OSGeo4W Shell (or your Python's prompt) and run: python -m pip install {package}"
    if sys.platform == "darwin":
        return f"run, with the Python inside QGIS.app: python3 -m pip install {package}"
    return f"run: python3 -m pip install --user {package} (if pip refuses, add --break-system-packages)"


def require(module: str, version: int = 0) -> ModuleType:
    """Import `module`, whose major version must be at least `version`."""
    top_module = module.partition(".")[0]
    package = _PACKAGES.get(top_module, top_module)
    step = install_step(f'"{package}>={version}"' if version else package)
    try:
        imported = import_module(module)
    except ImportError as error:
        raise DrfError(f"This needs {package}, which cannot be imported ({error}). To install it, {step}") from error
    if version and int(imported.__version__.partition(".")[0]) < version:
        raise DrfError(f"This needs {package} {version} or newer, not {imported.__version__}. To upgrade, {step}")
    return imported


def require_engine() -> None:
    """Raise an error that names what the engine lacks. All that QGIS loads before this call must run on Python 3.9."""
    if sys.version_info[:2] < _OLDEST_PYTHON:
        major, minor = _OLDEST_PYTHON
        raise DrfError(
            f"This needs Python {major}.{minor} or newer, with NumPy, SciPy and Shapely 2, "
            f"and this QGIS has Python {sys.version.split()[0]}. Install a newer QGIS, or the one from conda-forge."
        )
    require("numpy")
    require("scipy")
    require("shapely", 2)
