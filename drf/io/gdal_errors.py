"""Catching the errors of GDAL and PROJ that rasterio passes on."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gdal_errors_as_os_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Not all of rasterio's exceptions have a public base class.
        if type(error).__module__.partition(".")[0] != "rasterio":
            raise
        raise OSError(error.__cause__ or error) from error
