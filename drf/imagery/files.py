"""What GDAL does not tell about the files of a raster."""

from collections.abc import Callable, Iterable
from pathlib import Path

from ..geometry.layer_files import refuse_shorter
from .source import RasterInfo


def with_nested_files(files: Iterable[str], files_of: Callable[[str], Iterable[str]]) -> list[str]:
    """A dataset's files, and those of each VRT among them."""
    found = dict.fromkeys(files)
    waiting = list(found)
    while waiting:
        if (file := waiting.pop()).lower().endswith(".vrt"):
            fresh = [each for each in files_of(file) if each not in found]
            found.update(dict.fromkeys(fresh))
            waiting += fresh
    return list(found)


def check_raw_raster(file: str, driver: str, info: RasterInfo, bytes_per_pixel: int) -> None:
    """GDAL fills what a cut ENVI file has lost with zeros."""
    if driver == "ENVI" and (path := Path(file)).is_file() and path.suffix != ".gz":
        refuse_shorter(path, info.shape[0] * info.shape[1] * bytes_per_pixel)
