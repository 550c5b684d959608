"""Facts about input files that GDAL does not give."""

from collections.abc import Callable, Iterable
from pathlib import Path

from .errors import DrfError
from .imagery.source import Facts


def split_layer(path: str | Path) -> tuple[str, str | None]:
    """A file and a layer in it, written as in QGIS: `town.gpkg|layername=roofs`."""
    file, _, layer = str(path).partition("|layername=")
    return file, layer or None


def with_nested(files: Iterable[str], files_of: Callable[[str], Iterable[str]]) -> list[str]:
    """A dataset's files, and those of each VRT among them."""
    found = dict.fromkeys(files)
    waiting = list(found)
    while waiting:
        if (file := waiting.pop()).lower().endswith(".vrt"):
            fresh = [each for each in files_of(file) if each not in found]
            found.update(dict.fromkeys(fresh))
            waiting += fresh
    return list(found)


def crs_beside_dxf(file: str | Path) -> str | None:
    """Return the WKT in the `.prj` beside a DXF file, which GDAL does not read."""
    prj = Path(file).with_suffix(".prj") if Path(file).suffix.lower() == ".dxf" else None
    return prj.read_text("utf-8-sig", "replace") if prj and prj.is_file() else None


def _refuse_shorter(path: Path, size: int) -> None:
    if path.stat().st_size < size:
        raise DrfError(f"Cannot read {path}: it is damaged or incomplete (it should have {size:,} bytes).")


def check_shapefile(file: str) -> None:
    """GDAL reads the features that a cut Shapefile has lost as having no geometry."""
    if (path := Path(file)).suffix.lower() == ".shp" and path.is_file():
        with path.open("rb") as opened:
            _refuse_shorter(path, 2 * int.from_bytes(opened.read(28)[24:], "big"))


def check_raw_raster(file: str, driver: str, facts: Facts, bytes_per_pixel: int) -> None:
    """GDAL fills what a cut ENVI file has lost with zeros."""
    if driver == "ENVI" and (path := Path(file)).is_file() and path.suffix != ".gz":
        _refuse_shorter(path, facts.shape[0] * facts.shape[1] * bytes_per_pixel)
