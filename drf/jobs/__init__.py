"""The jobs. Each is the function of its module's name, and serves QGIS, the command and the Python API.

Its first argument is a `host.Host`. The others are its options in `drf.options`, from which `drf.api` also adds
the Parameters section to its docstring. The examples run in a folder with the demo's files.
"""

from collections.abc import Callable
from importlib import import_module


def job_function(name: str) -> Callable[..., dict[str, float]]:
    """Import a job only when it runs, so that each starts without the libraries of the others."""
    return getattr(import_module(f"{__name__}.{name}"), name)
