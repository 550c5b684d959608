"""Many map sheets as one raster, through a VRT that is built in memory."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring  # nosec B405: it only writes

import numpy as np
import shapely
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.enums import MaskFlags

from ..errors import DrfError
from .crs import parse_crs
from .rasters import FileSource, open_dataset

_SHEET_ENDINGS = (".tif", ".tiff", ".jp2", ".jpg", ".jpeg", ".png", ".img", ".ecw", ".sid", ".bil", ".bsq", ".vrt")

#: A collar is the blank border around a sheet's picture. Its values: black, and white in 8 and in 16 bits.
_COLLAR_VALUES = (0, 255, 65535)
#: The side, in pixels, of the square at each corner in which a collar is looked for. Set by judgement.
_CORNER_SIDE = 4
#: A sheet's place in the mosaic is rounded to this many decimals of a pixel, to drop floating-point noise.
_PLACE_DECIMALS = 4

#: The VRT element, and its text, that says which pixels of a sheet let the sheets beneath show.
Transparency = tuple[str, object]


class _Sheet(NamedTuple):
    path: str
    files: list[str]
    crs: Any
    #: Left, bottom, right and top, in the CRS.
    bounds: tuple[float, ...]
    #: A pixel's width and height, in the CRS.
    resolution: tuple[float, float]
    shape: tuple[int, int]
    dtype: str
    #: The colour interpretation of each band.
    roles: list[str]
    descriptions: tuple[str | None, ...]
    no_data: float | None
    #: Whether it has a mask or an alpha band.
    masked: bool


def _sheets_in(path: str) -> list[str]:
    """Return the rasters in a folder, or the path itself if it is no folder."""
    if not Path(path).is_dir():
        return [path]
    visible = Path(path).glob("[!.]*")
    found = sorted(str(each.resolve()) for each in visible if each.suffix.lower() in _SHEET_ENDINGS)
    if not found:
        raise DrfError(f"There are no rasters ({', '.join(_SHEET_ENDINGS)}) in {path}.")
    return found


def _sheet_info(path: str) -> _Sheet:
    """Describe a sheet, or refuse one that cannot join a mosaic."""
    with open_dataset(path) as dataset:
        transform = dataset.transform
        rotated = transform.b or transform.d
        flipped = transform.a < 0 or transform.e > 0
        if transform.is_identity or rotated or flipped:
            raise DrfError(
                f"{path} is not georeferenced north-up, so it cannot join a mosaic. Warp it, or run it alone."
            )
        roles = [colour.name for colour in dataset.colorinterp]
        if "palette" in roles:
            raise DrfError(f"{path} has a palette, so it cannot join a mosaic. Convert it to RGB, or run it alone.")
        return _Sheet(
            path=path,
            files=dataset.files,
            crs=dataset.crs,
            bounds=dataset.bounds,
            resolution=dataset.res,
            shape=dataset.shape,
            dtype=dataset.dtypes[0],
            roles=roles,
            descriptions=dataset.descriptions,
            no_data=dataset.nodata,
            masked=dataset.mask_flag_enums[0] == [MaskFlags.per_dataset] or "alpha" in roles,
        )


def _end_ranges(length: int) -> tuple[tuple[int, int], tuple[int, int]]:
    return (0, _CORNER_SIDE), (max(0, length - _CORNER_SIDE), length)


def _collar_value(path: str) -> int | None:
    """Return the value of black or white, if a corner of a sheet is filled with it."""
    with open_dataset(path) as dataset:
        for corner in product(_end_ranges(dataset.height), _end_ranges(dataset.width)):
            values = np.unique(dataset.read(window=corner))
            if len(values) == 1 and values[0] in _COLLAR_VALUES:
                return int(values[0])
    return None


def _add_source(band: Element, sheet: _Sheet, place: list[float], transparency: Transparency | None) -> None:
    """Add a sheet to a VRT's band. `place` is its left, top, right and bottom in the mosaic's pixels."""
    left, top, right, bottom = place
    height, width = sheet.shape
    source = SubElement(band, "ComplexSource" if transparency else "SimpleSource")
    SubElement(source, "SourceFilename").text = sheet.files[0]
    SubElement(source, "SourceBand").text = band.get("band")
    SubElement(source, "SrcRect", xOff="0", yOff="0", xSize=str(width), ySize=str(height))
    SubElement(source, "DstRect", xOff=str(left), yOff=str(top), xSize=str(right - left), ySize=str(bottom - top))
    if transparency:
        tag, value = transparency
        SubElement(source, tag).text = str(value)


def _drawing_order(sheets: list[_Sheet], places: np.ndarray) -> list[tuple[int, Transparency | None]]:
    """Return the indices of the sheets to draw, bottom first, so that no sheet's collar hides another's picture."""
    # Shrunk by half a pixel, so that sheets which only touch do not count as overlapping.
    boxes = shapely.buffer(shapely.box(*places.T), -0.5)
    meeting, _ = shapely.STRtree(boxes).query(boxes)
    overlapping = np.bincount(meeting, minlength=len(boxes)) > 1  # every box meets itself
    beneath: list[tuple[int, Transparency | None]] = []
    above: list[tuple[int, Transparency | None]] = []
    for index, sheet in enumerate(sheets):
        transparency: Transparency | None = None
        if sheet.masked:
            transparency = ("UseMaskBand", "true")
        elif sheet.no_data is not None:
            transparency = ("NODATA", sheet.no_data)
        elif overlapping[index]:
            collar = _collar_value(sheet.path)
            if collar is not None:
                transparency = ("NODATA", collar)
                # It is also drawn whole beneath all others, since a white roof has the collar's value too.
                beneath.append((index, None))
        above.append((index, transparency))
    return beneath + above


def _vrt(sheets: list[_Sheet]) -> str:
    """Return the XML of a VRT that holds all the sheets, at the finest of their resolutions."""
    first = sheets[0]
    bounds = np.array([sheet.bounds for sheet in sheets])
    pixel_width, pixel_height = np.min([sheet.resolution for sheet in sheets], axis=0)
    left = bounds[:, 0].min()
    top = bounds[:, 3].max()
    # Each sheet's left, top, right and bottom, from the mosaic's top left corner.
    offsets = bounds[:, [0, 3, 2, 1]] - [left, top, left, top]
    places = (offsets / [pixel_width, -pixel_height, pixel_width, -pixel_height]).round(_PLACE_DECIMALS)
    width = round(places[:, 2].max())
    height = round(places[:, 3].max())
    root = Element("VRTDataset", rasterXSize=str(width), rasterYSize=str(height))
    SubElement(root, "SRS").text = first.crs.to_wkt() if first.crs else ""
    SubElement(root, "GeoTransform").text = ",".join(map(str, (left, pixel_width, 0, top, 0, -pixel_height)))
    no_data = next((sheet.no_data for sheet in sheets if sheet.no_data is not None), None)
    order = _drawing_order(sheets, places)
    for number, role in enumerate(first.roles, 1):
        band = SubElement(root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[first.dtype]], band=str(number))
        SubElement(band, "ColorInterp").text = role
        SubElement(band, "Description").text = first.descriptions[number - 1]
        if no_data is not None:
            SubElement(band, "NoDataValue").text = str(no_data)
        for index, transparency in order:
            _add_source(band, sheets[index], places[index].tolist(), transparency)
    return tostring(root, "unicode")


def _mosaic(paths: list[str], any_crs: bool) -> FileSource:
    """Open sheets as one raster. With `any_crs`, their own CRSs need not agree."""
    sheets = [_sheet_info(path) for path in paths]
    first = sheets[0]
    for sheet in sheets:
        same_bands = sheet.roles == first.roles and sheet.dtype == first.dtype
        if not (same_bands and (any_crs or sheet.crs == first.crs)):
            raise DrfError(f"{sheet.path} differs from {first.path} in CRS, bands or data type. Run it alone.")
    source = FileSource(_vrt(sheets))
    source.files += [file for sheet in sheets for file in sheet.files]
    resolutions = np.array([sheet.resolution for sheet in sheets])
    source.info = replace(source.info, coarsest_ratio=float((resolutions / resolutions.min(0)).max()))
    return source


def open_raster(
    rasters: str | Path | Sequence[str | Path],
    crs: str | None = None,
    bands: Sequence[int] | None = None,
    pixel_size: float | None = None,
) -> FileSource:
    """Open one raster, a folder of map sheets, or several of either as one mosaic.

    `crs` and `pixel_size` (in metres) override the file's own. `bands` are red, green and blue, counted from 1.
    """
    named = [str(rasters)] if isinstance(rasters, str | Path) else [str(each) for each in rasters]
    if not named or (bands and len(bands) != 3):
        raise DrfError("Give at least one raster, and either three bands (red, green, blue) or none.")
    paths = []
    for name in named:
        # Absolute, since Dask workers run in other folders. What is no file, such as a URL, stays as it is.
        address = str(Path(name).resolve()) if Path(name).exists() else name
        paths += _sheets_in(address)
    source = FileSource(paths[0]) if len(paths) == 1 else _mosaic(paths, any_crs=bool(crs))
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
