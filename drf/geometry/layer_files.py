"""The names of vector layers, and what GDAL does not tell about their files."""

from pathlib import Path

from ..errors import DrfError


def split_layer(path: str | Path) -> tuple[str, str | None]:
    """A file and a layer in it, written as in QGIS: `town.gpkg|layername=roofs`."""
    file, _, layer = str(path).partition("|layername=")
    return file, layer or None


def crs_beside_dxf(file: str | Path) -> str | None:
    """Return the WKT in the `.prj` beside a DXF file, which GDAL does not read."""
    prj = Path(file).with_suffix(".prj") if Path(file).suffix.lower() == ".dxf" else None
    return prj.read_text("utf-8-sig", "replace") if prj and prj.is_file() else None


def refuse_shorter(path: Path, size: int) -> None:
    if path.stat().st_size < size:
        raise DrfError(f"Cannot read {path}: it is damaged or incomplete (it should have {size:,} bytes).")


def check_shapefile(file: str) -> None:
    """GDAL reads the features that a cut Shapefile has lost as having no geometry."""
    if (path := Path(file)).suffix.lower() == ".shp" and path.is_file():
        with path.open("rb") as opened:
            refuse_shorter(path, 2 * int.from_bytes(opened.read(28)[24:], "big"))
