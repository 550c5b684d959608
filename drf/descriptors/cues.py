"""What sets roofs apart from roads and trees: smooth planes, straight sharp edges, corners, and shadows beside them."""

import numpy as np

from ._view import View

# These numbers were set by judgement, and saved models rely on them. Brightness runs from 0 to 255.
# A gradient is a difference of log brightness across two pixels, so 0.1 is a contrast of about 10%.
#: Added to the brightness before the logarithm, so that noise in shadow gives no strong gradients.
_BRIGHTNESS_OFFSET = 12
#: Added to the squared gradient, to prevent division by zero.
_SQUARED_GRADIENT_FLOOR = 1e-4
#: An edge's weight is its gradient up to this, so that one strong edge does not outweigh all others.
_MAX_EDGE_WEIGHT = 0.4
#: Added to the local mean of that weight, so that faint texture has no coherent direction.
_EDGE_WEIGHT_FLOOR = 0.02
#: The local mean gradient at which a surface counts as half smooth.
_HALF_SMOOTH_GRADIENT = 0.06
#: The same for a shadow on the ground, as opposed to the rough shade within a tree.
_HALF_SMOOTH_SHADOW_GRADIENT = 0.15
#: The log brightness below which a pixel starts to count as dark: a brightness of 78.
_DARK_LOG_BRIGHTNESS = 4.5
#: How fast darkness rises below that. It reaches 1 at a brightness of 48.
_DARK_SLOPE = 2.5
#: Added to the denominators of the colour indices, so that noise in deep shadow does not pass for colour.
_COLOUR_OFFSET = 8
#: The factor on excess green. An index of 0.05 counts fully as vegetation.
_VEGETATION_SLOPE = 20
#: The coolness (bluish tint, from 0 to 1) of neutral grey.
_GREY_COOLNESS = 0.7
#: How fast coolness rises with the normalised difference of blue and red.
_COOLNESS_SLOPE = 12


def _blur(values: np.ndarray, times: int = 1) -> np.ndarray:
    """Return an image after so many passes of a 3 × 3 mean filter."""
    for _ in range(times):
        padded = np.pad(values, 1, "edge")
        rows = padded[2:] + padded[:-2] + padded[1:-1]
        values = (rows[:, 2:] + rows[:, :-2] + rows[:, 1:-1]) * (1 / 9)
    return values


def _coherences(cosine: np.ndarray, sine: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how well nearby gradients agree in direction, from 0 to 1: modulo 180°, and modulo 90°.

    `cosine` and `sine` are those of twice the gradient's angle. Doubled angles agree along a straight edge, and
    quadrupled ones also around a right angle.
    """
    total = _blur(weight, 2) + _EDGE_WEIGHT_FLOOR
    doubled_x = _blur(weight * cosine, 2)
    doubled_y = _blur(weight * sine, 2)
    quadrupled_x = _blur(weight * (cosine * cosine - sine * sine), 2)
    quadrupled_y = _blur(weight * 2 * cosine * sine, 2)
    return np.hypot(doubled_x, doubled_y) / total, np.hypot(quadrupled_x, quadrupled_y) / total


def _colour_cues(view: View) -> tuple[np.ndarray, np.ndarray]:
    """Return how free of vegetation and how cool (bluish) each subsampled pixel is, both from 0 to 1."""
    red, green, blue = (view.subsampled.bands[name].astype(np.float32) for name in ("red", "green", "blue"))
    excess_green = (2 * green - red - blue) / (red + green + blue + _COLOUR_OFFSET)
    excess_blue = (blue - red) / (red + blue + _COLOUR_OFFSET)
    bare = (1 - excess_green * _VEGETATION_SLOPE).clip(0, 1)
    cool = (_GREY_COOLNESS + excess_blue * _COOLNESS_SLOPE).clip(0, 1)
    return bare, cool


def _cues(view: View) -> dict[str, np.ndarray]:
    """Return an image of each cue, on the subsampled pixels. Cues run from 0 to 1, so a product means "and"."""
    step = view.step
    padded = np.pad(np.log(view.grey + _BRIGHTNESS_OFFSET), 1, "edge")
    log_brightness = padded[1:-1:step, 1:-1:step]
    dx = padded[1:-1:step, 2::step] - padded[1:-1:step, :-2:step]
    dy = padded[2::step, 1:-1:step] - padded[:-2:step, 1:-1:step]
    squared_gradient = dx * dx + dy * dy + _SQUARED_GRADIENT_FLOOR
    gradient = np.sqrt(squared_gradient)

    cosine = (dx * dx - dy * dy) / squared_gradient
    sine = 2 * dx * dy / squared_gradient
    edge_weight = np.minimum(gradient, _MAX_EDGE_WEIGHT)
    straight, square = _coherences(cosine, sine, edge_weight)
    # The powers, here and below, suppress all but high coherence.
    sharp = straight**4 * edge_weight

    roughness = _blur(gradient)
    smooth = 1 / (1 + (roughness / _HALF_SMOOTH_GRADIENT) ** 2)
    dark = ((_DARK_LOG_BRIGHTNESS - log_brightness) * _DARK_SLOPE).clip(0, 1)
    bare, cool = _colour_cues(view)
    plane = smooth * bare * (1 - dark)
    shadow = dark * cool
    near_shadow = _blur(shadow / (1 + (roughness / _HALF_SMOOTH_SHADOW_GRADIENT) ** 2), 3)
    return {
        "smooth": smooth,
        "plane": plane,
        "cool_plane": plane * cool,
        "shadow": shadow,
        "flat_shadow": shadow * smooth,
        "straight": straight**3,
        "sharp": sharp,
        "square": square**3,
        "corner": (square - straight).clip(0) * edge_weight,
        "shaded_edge": sharp * near_shadow,
        "shaded_plane": plane * near_shadow,
        "edged_plane": plane * _blur(sharp, 2),
    }


def describe(view: View) -> dict[str, np.ndarray]:
    """Return the square root of each cue's mean, per scale."""
    columns = {}
    for name, values in _cues(view).items():
        for scale, mean in enumerate(view.subsampled.means(values), 1):
            columns[f"{name}_{scale}"] = np.sqrt(mean)
    return columns
