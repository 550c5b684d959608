"""Many map sheets as one raster, through a VRT that is built in memory."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring  # nosec B405: it only writes

import numpy as np
import shapely
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.enums import MaskFlags

from ..errors import DrfError
from .crs import parse_crs
from .rasters import FileSource, open_dataset

_SHEETS = (".tif", ".tiff", ".jp2", ".jpg", ".jpeg", ".png", ".img", ".ecw", ".sid", ".bil", ".bsq", ".vrt")


def _sheets_in(path: str) -> list[str]:
    if not Path(path).is_dir():
        return [path]
    found = sorted(str(each.resolve()) for each in Path(path).glob("[!.]*") if each.suffix.lower() in _SHEETS)
    if not found:
        raise DrfError(f"There are no rasters ({', '.join(_SHEETS)}) in {path}.")
    return found


def _sheet_info(path: str) -> dict:
    with open_dataset(path) as sheet:
        transform = sheet.transform
        if transform.is_identity or transform.b or transform.d or transform.a < 0 or transform.e > 0:
            raise DrfError(
                f"{path} is not georeferenced north-up, so it cannot join a mosaic. Warp it, or run it alone."
            )
        roles = [colour.name for colour in sheet.colorinterp]
        if "palette" in roles:
            raise DrfError(f"{path} has a palette, so it cannot join a mosaic. Convert it to RGB, or run it alone.")
        info = {name: getattr(sheet, name) for name in ("bounds", "res", "shape", "nodata", "files", "descriptions")}
        masked = sheet.mask_flag_enums[0] == [MaskFlags.per_dataset]
        return {
            **info,
            "path": path,
            "masked": masked or "alpha" in roles,
            "crs": sheet.crs,
            "kind": (roles, sheet.dtypes[0]),
        }


def _collar(path: str) -> int | None:
    """Black or white, if a corner of a sheet is filled with it."""
    with open_dataset(path) as sheet:
        for rows, columns in product(*(((0, 4), (max(0, length - 4), length)) for length in sheet.shape)):
            values = np.unique(sheet.read(window=(rows, columns)))
            if len(values) == 1 and values[0] in (0, 255, 65535):
                return int(values[0])
    return None


def _source(band: Element, sheet: dict, place: list[float], hidden: tuple[str, object] | None) -> None:
    """`hidden` is the element, and its text, that says which pixels let the sheets beneath show."""
    source, (x, y, right, bottom) = SubElement(band, "ComplexSource" if hidden else "SimpleSource"), place
    SubElement(source, "SourceFilename").text = sheet["files"][0]
    SubElement(source, "SourceBand").text = band.get("band")
    SubElement(source, "SrcRect", xOff="0", yOff="0", xSize=str(sheet["shape"][1]), ySize=str(sheet["shape"][0]))
    SubElement(source, "DstRect", xOff=str(x), yOff=str(y), xSize=str(right - x), ySize=str(bottom - y))
    if hidden:
        SubElement(source, hidden[0]).text = str(hidden[1])


def _layers(sheets: list[dict], places: np.ndarray) -> list[tuple[int, tuple[str, object] | None]]:
    """The sheets to draw, in order, so that no sheet's collar hides another's picture."""
    boxes = shapely.buffer(shapely.box(*places.T), -0.5)
    overlapping = np.bincount(shapely.STRtree(boxes).query(boxes)[0], minlength=len(boxes)) > 1
    beneath: list[tuple[int, tuple[str, object] | None]] = []
    above = beneath.copy()
    for index, sheet in enumerate(sheets):
        if sheet["masked"] or sheet["nodata"] is not None:
            above.append((index, ("UseMaskBand", "true") if sheet["masked"] else ("NODATA", sheet["nodata"])))
        elif overlapping[index] and (collar := _collar(sheet["path"])) is not None:
            # Drawn whole beneath all, since a white roof has the collar's value too.
            beneath.append((index, None))
            above.append((index, ("NODATA", collar)))
        else:
            above.append((index, None))
    return beneath + above


def _vrt(sheets: list[dict]) -> str:
    crs, (roles, dtype) = sheets[0]["crs"], sheets[0]["kind"]
    bounds, size = np.array([sheet["bounds"] for sheet in sheets]), np.min([sheet["res"] for sheet in sheets], axis=0)
    left, top = bounds[:, 0].min(), bounds[:, 3].max()
    places = (((bounds - [left, top] * 2) / [*size, *size] * [1, -1, 1, -1])[:, [0, 3, 2, 1]]).round(4)
    root = Element("VRTDataset", rasterXSize=str(round(places[:, 2].max())), rasterYSize=str(round(places[:, 3].max())))
    SubElement(root, "SRS").text = crs.to_wkt() if crs else ""
    SubElement(root, "GeoTransform").text = ",".join(map(str, (left, size[0], 0, top, 0, -size[1])))
    no_data = next((sheet["nodata"] for sheet in sheets if sheet["nodata"] is not None), None)
    layers = _layers(sheets, places)
    for number, role in enumerate(roles, 1):
        band = SubElement(root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[dtype]], band=str(number))
        SubElement(band, "ColorInterp").text = role
        SubElement(band, "Description").text = sheets[0]["descriptions"][number - 1]
        if no_data is not None:
            SubElement(band, "NoDataValue").text = str(no_data)
        for index, hidden in layers:
            _source(band, sheets[index], places[index].tolist(), hidden)
    return tostring(root, "unicode")


def _mosaic(paths: list[str], any_crs: bool) -> FileSource:
    sheets = [_sheet_info(path) for path in paths]
    for sheet in sheets:
        if sheet["kind"] != sheets[0]["kind"] or not (any_crs or sheet["crs"] == sheets[0]["crs"]):
            raise DrfError(f"{sheet['path']} differs from {paths[0]} in CRS, bands or data type. Run it alone.")
    source = FileSource(_vrt(sheets))
    source.files += [file for sheet in sheets for file in sheet["files"]]
    sizes = np.array([sheet["res"] for sheet in sheets])
    source.info = replace(source.info, coarsest=float((sizes / sizes.min(0)).max()))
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
    source = FileSource(paths[0]) if len(paths) == 1 else _mosaic(paths, bool(crs))
    if crs and source.unplaced:
        raise DrfError(
            f"{named[0]} has no position, so a CRS cannot place it. Georeference it, or give its pixel size."
        )
    source.info = replace(
        source.info,
        name=named[0] if len(named) == 1 else f"the mosaic of {len(paths)} rasters",
        crs=parse_crs(crs) or source.info.crs,
        rgb_bands=tuple(band - 1 for band in bands) if bands else None,
        pixel_size=pixel_size,
    )
    return source
