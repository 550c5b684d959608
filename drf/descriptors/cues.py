"""What sets roofs apart from roads and trees: smooth planes, straight sharp edges, corners, and shadows beside them."""

import numpy as np

from ._view import View


def _blurred(values: np.ndarray, times: int = 1) -> np.ndarray:
    for _ in range(times):
        padded = np.pad(values, 1, "edge")
        rows = padded[2:] + padded[:-2] + padded[1:-1]
        values = (rows[:, 2:] + rows[:, :-2] + rows[:, 1:-1]) * (1 / 9)
    return values


def _cues(view: View) -> dict[str, np.ndarray]:
    step, thinned = view.step, view.thinned
    padded = np.pad(np.log(view.grey + 12), 1, "edge")
    x = padded[1:-1:step, 2::step] - padded[1:-1:step, :-2:step]
    y = padded[2::step, 1:-1:step] - padded[:-2:step, 1:-1:step]
    energy = x * x + y * y + 1e-4
    strength = np.sqrt(energy)
    # Doubled angles agree along one edge, and quadrupled ones also around a right angle.
    cosine, sine = (x * x - y * y) / energy, 2 * x * y / energy
    weight, rough = np.minimum(strength, 0.4), _blurred(strength)
    total = _blurred(weight, 2) + 0.02
    straight = np.hypot(_blurred(weight * cosine, 2), _blurred(weight * sine, 2)) / total
    square = (
        np.hypot(_blurred(weight * (cosine * cosine - sine * sine), 2), _blurred(weight * 2 * cosine * sine, 2)) / total
    )
    red, green, blue = (thinned.bands[name].astype(np.float32) for name in ("red", "green", "blue"))
    level = padded[1:-1:step, 1:-1:step]
    smooth, dark = 1 / (1 + (rough / 0.06) ** 2), ((4.5 - level) * 2.5).clip(0, 1)
    bare = (1 - (2 * green - red - blue) / (red + green + blue + 8) * 20).clip(0, 1)
    cool = (0.7 + (blue - red) / (red + blue + 8) * 12).clip(0, 1)
    plane, shadow, sharp = smooth * bare * (1 - dark), dark * cool, straight**4 * weight
    near_shadow = _blurred(shadow / (1 + (rough / 0.15) ** 2), 3)
    cues = {
        "smooth": smooth,
        "plane": plane,
        "cool_plane": plane * cool,
        "shadow": shadow,
        "flat_shadow": shadow * smooth,
    }
    cues |= {
        "straight": straight**3,
        "sharp": sharp,
        "square": square**3,
        "corner": (square - straight).clip(0) * weight,
    }
    cues |= {
        "shaded_edge": sharp * near_shadow,
        "shaded_plane": plane * near_shadow,
        "edged_plane": plane * _blurred(sharp, 2),
    }
    return cues


def describe(view: View) -> dict[str, np.ndarray]:
    return {
        f"{name}_{scale}": np.sqrt(mean)
        for name, values in _cues(view).items()
        for scale, mean in enumerate(view.thinned.means(values), 1)
    }
