"""Many map sheets as one raster, through a VRT that is built in memory."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring  # nosec B405: it only writes

import numpy as np
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.enums import MaskFlags

from ..errors import DrfError
from .crs import parse_crs
from .rasters import FileSource, open_dataset

_SHEETS = (".tif", ".tiff", ".jp2", ".jpg", ".jpeg", ".png", ".img", ".ecw")


def _sheets_in(path: str) -> list[str]:
    if not Path(path).is_dir():
        return [path]
    found = sorted(str(each.resolve()) for each in Path(path).glob("[!.]*") if each.suffix.lower() in _SHEETS)
    if not found:
        raise DrfError(f"There are no rasters ({', '.join(_SHEETS)}) in {path}.")
    return found


def _facts(path: str) -> dict:
    with open_dataset(path) as sheet:
        transform = sheet.transform
        if transform.is_identity or transform.b or transform.d or transform.a < 0 or transform.e > 0:
            raise DrfError(
                f"{path} is not georeferenced north-up, so it cannot join a mosaic. Warp it, or run it alone."
            )
        roles = [colour.name for colour in sheet.colorinterp]
        if "palette" in roles:
            raise DrfError(f"{path} has a palette, so it cannot join a mosaic. Convert it to RGB, or run it alone.")
        facts = {name: getattr(sheet, name) for name in ("bounds", "res", "shape", "nodata", "files", "descriptions")}
        masked = sheet.mask_flag_enums[0] == [MaskFlags.per_dataset]
        return {**facts, "path": path, "masked": masked, "kind": (sheet.crs, roles, sheet.dtypes[0])}


def _vrt(sheets: list[dict]) -> str:
    crs, roles, dtype = sheets[0]["kind"]
    bounds, size = np.array([sheet["bounds"] for sheet in sheets]), np.min([sheet["res"] for sheet in sheets], axis=0)
    left, top = bounds[:, 0].min(), bounds[:, 3].max()
    places = (((bounds - [left, top] * 2) / [*size, *size] * [1, -1, 1, -1])[:, [0, 3, 2, 1]]).round(4)
    root = Element("VRTDataset", rasterXSize=str(round(places[:, 2].max())), rasterYSize=str(round(places[:, 3].max())))
    SubElement(root, "SRS").text = crs.to_wkt() if crs else ""
    SubElement(root, "GeoTransform").text = ",".join(map(str, (left, size[0], 0, top, 0, -size[1])))
    no_data = next((sheet["nodata"] for sheet in sheets if sheet["nodata"] is not None), None)
    for number, role in enumerate(roles, 1):
        band = SubElement(root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[dtype]], band=str(number))
        SubElement(band, "ColorInterp").text = role
        SubElement(band, "Description").text = sheets[0]["descriptions"][number - 1]
        if no_data is not None:
            SubElement(band, "NoDataValue").text = str(no_data)
        for sheet, (x, y, right, bottom) in zip(sheets, places.tolist(), strict=True):
            # Where sheets overlap, one's collar must not hide the other's picture.
            hides = sheet["masked"] or "alpha" in roles
            source = SubElement(band, "ComplexSource" if hides or sheet["nodata"] is not None else "SimpleSource")
            SubElement(source, "SourceFilename").text = sheet["files"][0]
            SubElement(source, "SourceBand").text = str(number)
            SubElement(
                source, "SrcRect", xOff="0", yOff="0", xSize=str(sheet["shape"][1]), ySize=str(sheet["shape"][0])
            )
            SubElement(source, "DstRect", xOff=str(x), yOff=str(y), xSize=str(right - x), ySize=str(bottom - y))
            if hides:
                SubElement(source, "UseMaskBand").text = "true"
            elif sheet["nodata"] is not None:
                SubElement(source, "NODATA").text = str(sheet["nodata"])
    return tostring(root, "unicode")


def _mosaic(paths: list[str]) -> FileSource:
    sheets = [_facts(path) for path in paths]
    for sheet in sheets:
        if sheet["kind"] != sheets[0]["kind"]:
            raise DrfError(f"{sheet['path']} differs from {paths[0]} in CRS, bands or data type. Run it alone.")
    source = FileSource(_vrt(sheets))
    source.files = [file for sheet in sheets for file in sheet["files"]]
    return source


def open_raster(
    rasters: str | Path | Sequence[str | Path],
    crs: str | None = None,
    bands: Sequence[int] | None = None,
    pixel_size: float | None = None,
) -> FileSource:
    """One raster, a folder of map sheets, or several of either as one mosaic.

    `crs` and `pixel_size` (in metres) override the file's own. `bands` are red, green and blue, counted from 1.
    """
    named = [str(each) for each in ([rasters] if isinstance(rasters, str | Path) else rasters)]
    if not named or (bands and len(bands) != 3):
        raise DrfError("Give at least one raster, and either three bands (red, green, blue) or none.")
    # Absolute, since Dask workers run in other folders.
    paths = [
        sheet for each in named for sheet in _sheets_in(str(Path(each).resolve()) if Path(each).exists() else each)
    ]
    source = FileSource(paths[0]) if len(paths) == 1 else _mosaic(paths)
    source.facts = replace(
        source.facts,
        name=named[0] if len(named) == 1 else f"the mosaic of {len(paths)} rasters",
        crs=parse_crs(crs) or source.facts.crs,
        shown=tuple(band - 1 for band in bands) if bands else None,
        pixel_size=pixel_size,
    )
    return source
