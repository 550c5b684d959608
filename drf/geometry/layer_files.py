"""The names of vector layers, and what GDAL does not tell about their files."""

from pathlib import Path

from ..errors import DrfError

#: Where a Shapefile's header gives the file's length, in 16-bit words (ESRI's specification).
_SHAPEFILE_LENGTH = slice(24, 28)


def split_layer(path: str | Path) -> tuple[str, str | None]:
    """Return the file and the layer, if any, of a name written as in QGIS: `town.gpkg|layername=roofs`."""
    file, _, layer = str(path).partition("|layername=")
    return file, layer or None


def crs_beside_dxf(file: str | Path) -> str | None:
    """Return the WKT in the `.prj` beside a DXF file, which GDAL does not read."""
    if Path(file).suffix.lower() != ".dxf":
        return None
    prj = Path(file).with_suffix(".prj")
    return prj.read_text("utf-8-sig", "replace") if prj.is_file() else None


def refuse_shorter(path: Path, size: int) -> None:
    """Refuse a file of fewer than `size` bytes."""
    if path.stat().st_size < size:
        raise DrfError(f"Cannot read {path}: it is damaged or incomplete (it should have {size:,} bytes).")


def check_shapefile(file: str) -> None:
    """Refuse a truncated Shapefile. GDAL would read its lost features as having no geometry."""
    path = Path(file)
    if path.suffix.lower() == ".shp" and path.is_file():
        with path.open("rb") as opened:
            header = opened.read(_SHAPEFILE_LENGTH.stop)
        words = int.from_bytes(header[_SHAPEFILE_LENGTH], "big")
        refuse_shorter(path, 2 * words)
