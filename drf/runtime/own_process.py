"""Settings for the whole process. Only the `drf` command applies them: in QGIS or a user's program we are a guest."""

import ctypes
import os
import sys
from importlib.util import LazyLoader, find_spec, module_from_spec

#: glibc's numbers for its settings, and the values that it moves to by itself once it has freed a large array.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_TRIM_BYTES = 64 << 20
_MMAP_BYTES = 32 << 20


def _keep_freed_memory() -> None:
    """Have glibc keep one block's arrays for the next. GAIN_MALLOC"""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "mallopt"):
        library.mallopt(_M_MMAP_THRESHOLD, _MMAP_BYTES)
        library.mallopt(_M_TRIM_THRESHOLD, _TRIM_BYTES)


def _defer_numpy_tools() -> None:
    """SciPy imports all of NumPy's submodules, and no job uses these two. GAIN_LAZY"""
    for name in ("f2py", "testing"):
        if f"numpy.{name}" not in sys.modules and (spec := find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = LazyLoader(spec.loader)
            module = module_from_spec(spec)
            sys.modules[spec.name] = module
            spec.loader.exec_module(module)
            setattr(sys.modules["numpy"], name, module)


def tune_own_process() -> None:
    """Call it before NumPy and GDAL are imported."""
    # Jobs hold BLAS to one thread anyway, so its others need not be started.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # In MB. A job reads each pixel about once, and GDAL would fill a twentieth of the machine's memory. GAIN_CACHE
    os.environ.setdefault("GDAL_CACHEMAX", "32")
    _keep_freed_memory()
    _defer_numpy_tools()
