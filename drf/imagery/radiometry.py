"""Which bands are the picture, and how their values become bytes. Decided once for a whole raster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import DrfError
from ..geometry.windows import Window
from .source import RasterInfo, Source

RGB = ("red", "green", "blue")
_SAMPLE_SIDE = 24
#: The values that mean white in imagery that has been balanced for display.
_FULL_SCALES = (1, 255, 1023, 2047, 4095, 10000, 16383, 65535)
#: Photographs vary within a metre by at least this share of their range; terrain does not.
_ROUGHNESS_OF_PHOTOGRAPHS = 0.015


@dataclass(frozen=True)
class Radiometry:
    #: The raster's band for each channel that the model takes.
    channels: tuple[int, ...]
    #: The bands in which 0 means no-data.
    masks: tuple[int, ...]
    #: Per channel: the values of black and white, and a gamma. None for bytes, which are taken as they are.
    stretch: np.ndarray | None = None
    #: Red, green, blue and alpha per value, if the raster has a palette.
    palette: np.ndarray | None = None

    def to_bytes(self, planes: np.ndarray) -> np.ndarray:
        if self.palette is not None:
            return self.palette.T[:3].take(planes[0], axis=1, mode="clip")
        if self.stretch is None:
            return planes
        stretched = np.empty(planes.shape, np.uint8)
        for out, plane, (black, white, gamma) in zip(stretched, planes, self.stretch.tolist(), strict=True):
            level = np.fmin(np.fmax(plane, black), white).astype(np.float32)
            out[:] = (np.maximum(level - black, 0) / (white - black)) ** gamma * 255 + 0.5
        return stretched


def no_data_mask(planes: np.ndarray, info: RasterInfo, bands: Sequence[int]) -> np.ndarray:
    """Where every band that has no-data values holds one. A single band at 255 is only a bright colour."""
    per_band = [
        np.logical_or.reduce([(plane >= low) & (plane <= high) for low, high in info.bands[band].no_data])
        for plane, band in zip(planes, bands, strict=True)
        if info.bands[band].no_data
    ]
    return np.logical_and.reduce(per_band) if per_band else np.zeros(planes.shape[1:], bool)


def _varies(patch: np.ndarray) -> bool:
    return bool(patch.max() > patch.min())


def _sample(
    source: Source, step: int, bands: Sequence[int], has_data: Callable[[np.ndarray], object] = _varies
) -> np.ndarray:
    """Small patches on a fixed lattice over the whole raster, stacked: (bands, rows, columns)."""
    rows, columns = (length // step for length in source.info.shape)
    for count in (8, 32):
        tops, lefts = (
            np.unique(((np.arange(count) + 0.5) / count * max(0, length - _SAMPLE_SIDE)).astype(int)).tolist()
            for length in (rows, columns)
        )
        windows = [Window(top, left, top + _SAMPLE_SIDE, left + _SAMPLE_SIDE) for top in tops for left in lefts]
        patches = [source.read(each.intersection(Window(0, 0, rows, columns)), step, bands) for each in windows]
        # A corridor survey fills so little of its extent that it takes the finer lattice to meet it.
        if sum(bool(has_data(np.nan_to_num(patch[0]))) for patch in patches) >= 8:
            break
    return np.concatenate(patches, axis=1)


def _is_transparency(values: np.ndarray) -> bool:
    """A real alpha band is mostly opaque where it is not clear. Near-infrared is often mistagged as alpha."""
    seen = values[values > 0]
    return not seen.size or (seen == seen.max()).mean() > 0.5


def _colour_bands(info: RasterInfo, roles: list[str]) -> tuple[int, ...]:
    if info.rgb_bands:
        if not all(0 <= band < len(roles) for band in info.rgb_bands):
            raise DrfError(f"{info.name} has {len(roles)} bands. Choose red, green and blue among those.")
        return info.rgb_bands
    if all(colour in roles for colour in RGB):
        return tuple(roles.index(colour) for colour in RGB)
    pictures = [band for band, role in enumerate(roles) if role not in ("alpha", "mask")] or [0]
    return tuple(pictures[:3] if len(pictures) >= 3 else pictures[:1] * 3)


def _near_infrared_band(info: RasterInfo, roles: list[str], colours: tuple[int, ...]) -> int:
    spare = [band for band, role in enumerate(roles) if band not in colours and role not in (*RGB, "alpha", "mask")]
    if not spare:
        raise DrfError(
            f"The model needs a near-infrared band, and {info.name} has none. "
            "Use four-band imagery, or a model trained on red, green and blue."
        )
    return roles.index("nir") if "nir" in roles else spare[0]


def _stretch(values: np.ndarray) -> np.ndarray:
    """Black, white and gamma per channel, for valid values shaped (channels, n)."""
    low, middle, high = np.percentile(values, [0.5, 50, 99.5], axis=1)
    for full in _FULL_SCALES:
        if low.min() >= 0 and 0.7 * full <= high.max() <= full and middle.mean() >= 0.22 * full:
            return np.tile([0.0, full, 1.0], (len(values), 1))
    span = np.maximum(high - low, 1e-6 * np.maximum(np.abs(high), 1))
    black, white = low - 0.04 * span, high + 0.08 * span
    # Raw sensor values are linear, so they look dark beside the orthophotos that models learn from.
    gamma = np.log(0.4) / np.log(np.mean((middle - black) / (white - black)))
    return np.column_stack([black, white, np.full(len(values), np.clip(gamma, 0.5, 1))])


def _refuse_elevation(name: str, plane: np.ndarray, valid: np.ndarray, lag: int) -> None:
    spaced, seen = np.where(valid, plane, 0)[:, ::lag].astype(float), valid[:, ::lag]
    bends = np.abs(np.diff(spaced, 2))[seen[:, 2:] & seen[:, 1:-1] & seen[:, :-2]]
    if len(bends) and np.percentile(bends, 75) < _ROUGHNESS_OF_PHOTOGRAPHS * np.ptp(
        np.percentile(plane[valid], [1, 99])
    ):
        raise DrfError(f"{name} looks like an elevation model, not a photograph. Use an orthophoto.")


def choose_radiometry(source: Source, step: int, wanted: Sequence[str], per_metre: float = 2) -> Radiometry:
    """How to get the `wanted` channels (red, green, blue and perhaps nir) from a raster with `per_metre` samples."""
    info = source.info
    if info.dtype.kind not in "uif":
        raise DrfError(f"{info.name} holds complex numbers, not a photograph. Use an orthophoto.")
    roles = [band.role for band in info.bands]
    for band, role in enumerate(roles):
        if role == "alpha" and not _is_transparency(_sample(source, step, [band], np.any)):
            roles[band] = "unknown"
    channels = _colour_bands(info, roles)
    if "nir" in wanted:
        channels += (_near_infrared_band(info, roles, channels),)
    radiometry = Radiometry(channels, tuple(band for band, role in enumerate(roles) if role in ("alpha", "mask")))
    if info.dtype == np.uint8 or info.palette is not None:
        return replace(radiometry, palette=info.palette)
    sample = _sample(source, step, channels + radiometry.masks)
    planes, masks = sample[: len(channels)], sample[len(channels) :]
    valid = np.isfinite(planes).all(0) & masks.all(0) & ~no_data_mask(planes, info, channels) & planes.any(0)
    # An unflagged collar, white or at some value such as -9999, must not set the stretch.
    lowest, highest = (extreme(planes[:, valid] if valid.any() else 0) for extreme in (np.min, np.max))
    valid &= (planes > lowest).any(0) & (planes < highest).any(0)
    if len(set(roles) - {"alpha", "mask"}) == len(set(channels)) == 1:
        _refuse_elevation(info.name, planes[0], valid, min(8, max(1, round(per_metre))))
    values = planes[:, valid] if valid.any() else np.full((len(channels), 1), highest)
    return replace(radiometry, stretch=_stretch(values.astype(float)))
