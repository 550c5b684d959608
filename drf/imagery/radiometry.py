"""Which bands are the picture, and how their values become bytes. Decided once for a whole raster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..errors import DrfError
from ..geometry.windows import Window
from .source import RasterInfo, Source

RGB = ("red", "green", "blue")
_MASK_ROLES = ("alpha", "mask")
#: The values that mean white in imagery that has been balanced for display.
_FULL_SCALES = (1, 255, 1023, 2047, 4095, 10000, 16383, 65535)

# The numbers below were set by judgement.

#: The side, in samples, of the patches from which a raster's values are estimated.
_PATCH_SIDE = 24
#: Patches per side of the lattice. The finer one serves a corridor survey, which fills little of its extent.
_LATTICE_SIDES = (8, 32)
#: The finer lattice is read if fewer patches than this hold data.
_MIN_PATCHES_WITH_DATA = 8
#: The percentiles that stand for a channel's dark, middle and bright values.
_STRETCH_PERCENTILES = (0.5, 50, 99.5)
#: In balanced imagery, the bright value reaches at least this share of a full scale.
_BALANCED_MIN_BRIGHT = 0.7
#: In balanced imagery, the middle value reaches at least this share of that scale.
_BALANCED_MIN_MIDDLE = 0.22
#: How far black lies below the dark value, as a share of the range from dark to bright.
_BLACK_HEADROOM = 0.04
#: How far white lies above the bright value, as a share of that range.
_WHITE_HEADROOM = 0.08
#: The gamma lifts the middle value to this share of white.
_TARGET_MIDDLE = 0.4
#: The strongest gamma that is applied.
_MIN_GAMMA = 0.5
#: Photographs vary within a metre by at least this share of their range; terrain does not.
_MIN_PHOTOGRAPH_ROUGHNESS = 0.015
#: The longest distance, in samples, over which roughness is measured, so that three points fit in a patch.
_MAX_ROUGHNESS_LAG = 8


@dataclass(frozen=True)
class Radiometry:
    """How a raster's bands become the bytes that a model takes."""

    #: The raster's band for each channel that the model takes.
    channels: tuple[int, ...]
    #: The bands in which 0 means no-data.
    masks: tuple[int, ...]
    #: Per channel: the values of black and white, and a gamma. None for bytes, which are taken as they are.
    stretch: np.ndarray | None = None
    #: Red, green, blue and alpha per value, if the raster has a palette.
    palette: np.ndarray | None = None

    def to_bytes(self, planes: np.ndarray) -> np.ndarray:
        """Convert stored values shaped (channels, rows, columns) to bytes."""
        if self.palette is not None:
            return self.palette.T[:3].take(planes[0], axis=1, mode="clip")
        if self.stretch is None:
            return planes
        stretched = np.empty(planes.shape, np.uint8)
        for out, plane, (black, white, gamma) in zip(stretched, planes, self.stretch.tolist(), strict=True):
            clipped = np.fmin(np.fmax(plane, black), white).astype(np.float32)  # NaN becomes black
            out[:] = (np.maximum(clipped - black, 0) / (white - black)) ** gamma * 255 + 0.5
        return stretched


def no_data_mask(planes: np.ndarray, info: RasterInfo, bands: Sequence[int]) -> np.ndarray:
    """Return where every band that has no-data values holds one. A single band at 255 is only a bright colour."""
    per_band = []
    for plane, band in zip(planes, bands, strict=True):
        in_ranges = [(plane >= low) & (plane <= high) for low, high in info.bands[band].no_data]
        if in_ranges:
            per_band.append(np.logical_or.reduce(in_ranges))
    return np.logical_and.reduce(per_band) if per_band else np.zeros(planes.shape[1:], bool)


def _varies(patch: np.ndarray) -> bool:
    return bool(patch.max() > patch.min())


def _patch_starts(length: int, count: int) -> list[int]:
    """Return the distinct starts of `count` patches that are spread evenly over `length` samples."""
    shares = (np.arange(count) + 0.5) / count
    return np.unique((shares * max(0, length - _PATCH_SIDE)).astype(int)).tolist()


def _read_patches(
    source: Source, step: int, bands: Sequence[int], has_data: Callable[[np.ndarray], object] = _varies
) -> np.ndarray:
    """Return small patches from a fixed lattice over the whole raster, stacked downward: (bands, rows, columns)."""
    rows, columns = (length // step for length in source.info.shape)
    raster = Window(0, 0, rows, columns)
    for count in _LATTICE_SIDES:
        corners = product(_patch_starts(rows, count), _patch_starts(columns, count))
        windows = [Window(top, left, top + _PATCH_SIDE, left + _PATCH_SIDE) for top, left in corners]
        patches = [source.read(window.intersection(raster), step, bands) for window in windows]
        with_data = sum(bool(has_data(np.nan_to_num(patch[0]))) for patch in patches)
        if with_data >= _MIN_PATCHES_WITH_DATA:
            break
    return np.concatenate(patches, axis=1)


def _is_transparency(values: np.ndarray) -> bool:
    """Return whether a band is mostly opaque where it is not clear. Near-infrared, often tagged as alpha, is not."""
    visible = values[values > 0]
    return not visible.size or (visible == visible.max()).mean() > 0.5


def _colour_bands(info: RasterInfo, roles: list[str]) -> tuple[int, ...]:
    """Return the red, green and blue bands: the user's, else those so tagged, else the first three or a grey one."""
    if info.rgb_bands:
        if not all(0 <= band < len(roles) for band in info.rgb_bands):
            raise DrfError(f"{info.name} has {len(roles)} bands. Choose red, green and blue among those.")
        return info.rgb_bands
    if all(colour in roles for colour in RGB):
        return tuple(roles.index(colour) for colour in RGB)
    image_bands = [band for band, role in enumerate(roles) if role not in _MASK_ROLES] or [0]
    return tuple(image_bands[:3] if len(image_bands) >= 3 else image_bands[:1] * 3)


def _near_infrared_band(info: RasterInfo, roles: list[str], colours: tuple[int, ...]) -> int:
    """Return the band tagged as near-infrared, else the first that is neither a colour nor a mask."""
    spare = [band for band, role in enumerate(roles) if band not in colours and role not in (*RGB, *_MASK_ROLES)]
    if not spare:
        raise DrfError(
            f"The model needs a near-infrared band, and {info.name} has none. "
            "Use four-band imagery, or a model trained on red, green and blue."
        )
    return roles.index("nir") if "nir" in roles else spare[0]


def _fit_stretch(values: np.ndarray) -> np.ndarray:
    """Return black, white and gamma per channel, shaped (channels, 3), for valid values shaped (channels, n)."""
    dark, middle, bright = np.percentile(values, _STRETCH_PERCENTILES, axis=1)
    for full_scale in _FULL_SCALES:
        fills_scale = dark.min() >= 0 and _BALANCED_MIN_BRIGHT * full_scale <= bright.max() <= full_scale
        if fills_scale and middle.mean() >= _BALANCED_MIN_MIDDLE * full_scale:
            return np.tile([0.0, full_scale, 1.0], (len(values), 1))
    min_span = 1e-6 * np.maximum(np.abs(bright), 1)  # for a constant channel
    span = np.maximum(bright - dark, min_span)
    black = dark - _BLACK_HEADROOM * span
    white = bright + _WHITE_HEADROOM * span
    # Raw sensor values are linear, so they look dark beside the orthophotos that models learn from.
    linear_middle = np.mean((middle - black) / (white - black))
    gamma = np.clip(np.log(_TARGET_MIDDLE) / np.log(linear_middle), _MIN_GAMMA, 1)
    return np.column_stack([black, white, np.full(len(values), gamma)])


def _refuse_elevation(name: str, plane: np.ndarray, valid: np.ndarray, lag: int) -> None:
    """Refuse a single band that is too smooth for a photograph, by its second differences over `lag` samples."""
    values = np.where(valid, plane, 0)[:, ::lag].astype(float)
    valid_values = valid[:, ::lag]
    valid_triples = valid_values[:, 2:] & valid_values[:, 1:-1] & valid_values[:, :-2]
    second_differences = np.abs(np.diff(values, 2))[valid_triples]
    if not len(second_differences):
        return
    roughness = np.percentile(second_differences, 75)
    value_range = np.ptp(np.percentile(plane[valid], [1, 99]))
    if roughness < _MIN_PHOTOGRAPH_ROUGHNESS * value_range:
        raise DrfError(f"{name} looks like an elevation model, not a photograph. Use an orthophoto.")


def choose_radiometry(
    source: Source, step: int, channel_names: Sequence[str], samples_per_metre: float = 2
) -> Radiometry:
    """Return how to get the named channels (red, green, blue and perhaps nir) from a raster."""
    info = source.info
    if info.dtype.kind not in "uif":
        raise DrfError(f"{info.name} holds complex numbers, not a photograph. Use an orthophoto.")
    roles = [band.role for band in info.bands]
    for band, role in enumerate(roles):
        if role == "alpha" and not _is_transparency(_read_patches(source, step, [band], has_data=np.any)):
            roles[band] = "unknown"
    channels = _colour_bands(info, roles)
    if "nir" in channel_names:
        channels += (_near_infrared_band(info, roles, channels),)
    masks = tuple(band for band, role in enumerate(roles) if role in _MASK_ROLES)
    if info.dtype == np.uint8 or info.palette is not None:
        return Radiometry(channels, masks, palette=info.palette)

    patches = _read_patches(source, step, channels + masks)
    planes = patches[: len(channels)]
    unmasked = patches[len(channels) :].all(0)
    valid = np.isfinite(planes).all(0) & unmasked & ~no_data_mask(planes, info, channels) & planes.any(0)
    # An unflagged collar, white or at some value such as -9999, must not set the stretch.
    candidates = planes[:, valid] if valid.any() else 0
    lowest = np.min(candidates)
    highest = np.max(candidates)
    valid &= (planes > lowest).any(0) & (planes < highest).any(0)
    single_band = len(set(roles) - set(_MASK_ROLES)) == 1 and len(set(channels)) == 1
    if single_band:
        lag = min(_MAX_ROUGHNESS_LAG, max(1, round(samples_per_metre)))
        _refuse_elevation(info.name, planes[0], valid, lag)
    values = planes[:, valid] if valid.any() else np.full((len(channels), 1), highest)
    return Radiometry(channels, masks, stretch=_fit_stretch(values.astype(float)))
