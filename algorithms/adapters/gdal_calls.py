"""Calling GDAL inside QGIS, whose settings for the whole process are not ours to change."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from osgeo import gdal


def checked(action: Callable[[], Any]) -> Any:
    """Run `action`, and raise OSError if GDAL fails in it, whether or not GDAL is set to raise."""
    failures: list[str] = []

    def note(level: int, _: int, message: str) -> None:
        if level >= gdal.CE_Failure:
            failures.append(message)

    gdal.PushErrorHandler(note)
    try:
        result = action()
    except (RuntimeError, OSError) as error:
        # Only its text is kept, since its traceback would hold the file open.
        failures.append(str(error))
    finally:
        gdal.PopErrorHandler()
        del action
    if failures:
        raise OSError(failures[0])
    return result


@contextmanager
def thread_options(options: Mapping[str, str]) -> Iterator[None]:
    """Set GDAL's configuration for this thread alone."""
    earlier = {name: gdal.GetThreadLocalConfigOption(name) for name in options}
    try:
        for name, value in options.items():
            gdal.SetThreadLocalConfigOption(name, value)
        yield
    finally:
        for name, value in earlier.items():
            gdal.SetThreadLocalConfigOption(name, value)
