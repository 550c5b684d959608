"""Coordinate systems through rasterio."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.warp import transform

from ..errors import DrfError
from ..geometry.ground import without_axis_order
from .gdal_errors import gdal_errors_as_os_errors

#: It names no datum, so PROJ looks for no shift grid, which could be missing and would not change a scale.
_LONGITUDE_LATITUDE = CRS.from_proj4("+proj=longlat +ellps=WGS84")
#: How sure PROJ must be, in percent, that a CRS is the one with a code. At 90 only their names may differ.
_CODE_CONFIDENCE = 90
#: This many characters of WKT hold its keyword and the first word of the CRS's name.
_WKT_HEAD = 24


@dataclass(frozen=True)
class FileCrs:
    """See `geometry.ground.Crs`."""

    crs: CRS

    @property
    def wkt(self) -> str:
        return self.crs.to_wkt()

    @property
    def wkt1(self) -> str:
        return self.wkt

    @cached_property
    def code(self) -> str:
        return ":".join(self.crs.to_authority(confidence_threshold=_CODE_CONFIDENCE) or ())

    @property
    def geographic(self) -> bool:
        return self.crs.is_geographic

    @property
    def local_unit(self) -> float | None:
        return None if self.crs.is_geographic or self.crs.is_projected else self.crs.units_factor[1]

    def is_defined_by(self, text: str) -> bool:
        try:
            other = CRS.from_user_input(text)
        except (CRSError, ValueError):
            return False
        if other == self.crs:
            return True
        return CRS.from_wkt(without_axis_order(other.to_wkt())) == without_axis_order(self.wkt)

    def project(self, points: np.ndarray, target: "FileCrs | None") -> np.ndarray:
        target_crs = target.crs if target else _LONGITUDE_LATITUDE
        x, y = points.T.tolist()
        try:
            with gdal_errors_as_os_errors():
                moved = transform(self.crs, target_crs, x, y)
        except OSError:
            return np.full(points.shape, np.nan)
        return np.column_stack(moved)


def parse_crs(text: object) -> FileCrs | None:
    """Return the CRS for a code such as EPSG:2994, WKT or a PROJ string, or None if there is none."""
    try:
        crs = CRS.from_user_input(text) if text else None
    except (CRSError, ValueError) as error:
        raise DrfError(f"'{text}' is not a CRS. Give a code such as EPSG:32633.") from error
    # A GeoPackage must name some CRS, so GDAL makes one up for a layer that has none.
    return FileCrs(crs) if crs and "Undefined " not in crs.to_wkt()[:_WKT_HEAD] else None
