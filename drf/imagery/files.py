"""Listing a raster's files and checking their length, where GDAL does not."""

from collections.abc import Callable, Iterable
from pathlib import Path

from ..geometry.layer_files import refuse_shorter
from .source import RasterInfo


def with_nested_files(files: Iterable[str], files_of: Callable[[str], Iterable[str]]) -> list[str]:
    """Return a dataset's files, and those of each VRT among them, at any depth."""
    found = dict.fromkeys(files)  # an ordered set
    unvisited = list(found)
    while unvisited:
        file = unvisited.pop()
        if file.lower().endswith(".vrt"):
            nested = [each for each in files_of(file) if each not in found]
            found.update(dict.fromkeys(nested))
            unvisited += nested
    return list(found)


def check_raw_raster(file: str, driver: str, info: RasterInfo, bytes_per_pixel: int) -> None:
    """Refuse a truncated ENVI file, whose missing part GDAL would read as zeros."""
    path = Path(file)
    if driver == "ENVI" and path.is_file() and path.suffix != ".gz":
        refuse_shorter(path, info.shape[0] * info.shape[1] * bytes_per_pixel)
