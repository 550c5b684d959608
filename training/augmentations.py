"""Changes to a training crop that stand in for other places, seasons and cameras.

Their ranges were set by eye, so that the result could still be a real orthophoto.
"""

import cv2
import numpy as np

from drf.network.architecture import SITE

from .scenes import DOUBTFUL, NO_DATA

LUMA = np.array([0.299, 0.587, 0.114])
BUILDINGS_CHANGED = 4
PLACES_TRIED = 40
SMALLEST_COURTYARD_PIXELS = 150
LAWN_GREENNESS = 3


def _some_buildings(numbers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    present = np.unique(numbers[::8, ::8])
    return rng.permutation(present[(present > 0) & (present < DOUBTFUL)])[:BUILDINGS_CHANGED]


def repaint_roofs(pixels: np.ndarray, numbers: np.ndarray, rng: np.random.Generator) -> None:
    """Give some roofs another colour and less texture, up to a glaring white."""
    for number in _some_buildings(numbers, rng):
        roof = numbers == number
        colour = rng.uniform(40, 300) * np.exp(rng.normal(0, 0.25, 3) * rng.integers(2))
        brightness = pixels[roof].mean(1, keepdims=True, dtype=np.float32)
        texture = (brightness - brightness.mean()) * rng.uniform(0.1, 1)
        pixels[roof] = (texture + colour).clip(0, 255)


def add_glare(pixels: np.ndarray, numbers: np.ndarray, rng: np.random.Generator) -> None:
    """Saturate some roofs to pure white, all over or but for their rims, and the largest one most often."""
    sizes = np.bincount(numbers[::8, ::8].ravel(), minlength=2)[1:DOUBTFUL]
    for number in (sizes.argmax() + 1, *_some_buildings(numbers, rng)):
        side = 2 * rng.integers(7) + 1
        pixels[cv2.erode((numbers == number).view(np.uint8), np.ones((side, side), np.uint8)) > 0] = 255


def open_courtyards(pixels: np.ndarray, numbers: np.ndarray, rng: np.random.Generator) -> None:
    """Put a lawn from nearby in the middle of large roofs, since few labels have courtyards."""
    for number in _some_buildings(numbers, rng):
        side = 2 * rng.integers(14, 40) + 1
        plot = cv2.erode((numbers == number).view(np.uint8), np.ones((side, side), np.uint8), borderValue=0)
        if plot.sum() > SMALLEST_COURTYARD_PIXELS:
            _cover(pixels, numbers, plot, (numbers > 0) | (cv2.blur(_greenness(pixels), (9, 9)) < LAWN_GREENNESS), rng)


def _cover(
    pixels: np.ndarray, numbers: np.ndarray, plot: np.ndarray, taken: np.ndarray, rng: np.random.Generator
) -> bool:
    """Cover a plot with ground that is not `taken`, and clear its labels. Return whether such ground was found."""
    left, top, width, height = cv2.boundingRect(plot)
    here = np.s_[top : top + height, left : left + width]
    inside = plot[here] > 0
    for row, column in rng.integers(0, np.subtract(numbers.shape, (height, width)) + 1, (PLACES_TRIED, 2)):
        there = np.s_[row : row + height, column : column + width]
        if not taken[there][inside].any():
            pixels[here][inside] = pixels[there][inside]
            numbers[here][inside & (numbers[here] < DOUBTFUL)] = 0
            return True
    return False


def remove_buildings(
    pixels: np.ndarray, numbers: np.ndarray, cover: np.ndarray | None, rng: np.random.Generator
) -> None:
    """Cover some buildings with ground from nearby, so that an outline and a shadow alone do not make a roof."""
    taken = numbers > 0
    for number in _some_buildings(numbers, rng):
        side = 2 * rng.integers(1, 5) + 1
        plot = cv2.dilate((numbers == number).view(np.uint8), np.ones((side, side), np.uint8))
        if _cover(pixels, numbers, plot, taken, rng) and cover is not None:
            cover[plot[::SITE, ::SITE] > 0] = 0


def make_blank(pixels: np.ndarray, numbers: np.ndarray, rng: np.random.Generator) -> None:
    """Make empty ground one even colour, often with no-data beside it. Without this, it passes for one large roof."""
    pixels[:] = (rng.uniform(10, 250) * np.exp(rng.normal(0, 0.15, 3) * rng.integers(2))).clip(0, 255)
    for edge in (numbers, numbers[::-1], numbers.T, numbers.T[::-1]):
        edge[: rng.integers(2) * rng.integers(len(edge) // 3)] = NO_DATA


def _greenness(pixels: np.ndarray) -> np.ndarray:
    return np.minimum(cv2.transform(pixels, np.array([[-0.5, 1, -0.5]])), 30)


def wither(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turn what is green to the tan of winter or drought."""
    tan = rng.uniform(0.8, 3.2) * np.array([[1], [rng.uniform(0.15, 0.6)], [rng.uniform(0, 0.4)]])
    return cv2.add(pixels, cv2.transform(_greenness(pixels), tan))


def false_colour(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Imitate near-infrared, red and green, with a near-infrared that is bright where the picture is green."""
    red, green, _ = cv2.split(pixels)
    vegetation = cv2.blur(np.minimum(_greenness(pixels), int(rng.integers(10, 25))), (3, 3))
    infrared = cv2.addWeighted(red, rng.uniform(0.8, 1.15), vegetation, rng.uniform(3, 7), 0)
    return cv2.merge([infrared, red, green])


def cast_shadows(pixels: np.ndarray, numbers: np.ndarray, rng: np.random.Generator) -> None:
    """Cast long, blue shadows from the roofs, and from things unseen."""
    roofs = (numbers > 0) & (numbers < DOUBTFUL)
    length = int(rng.integers(8, 40))
    angle = rng.uniform(0, 2 * np.pi)
    tip = np.rint(length * (1 + np.array([np.cos(angle), np.sin(angle)])))
    ray = np.zeros((2 * length + 1,) * 2, np.uint8)
    cv2.line(ray, (length, length), tip.astype(int).tolist(), 1)
    shadow = cv2.dilate(roofs.view(np.uint8), ray) > 0
    if rng.random() < 0.5:
        shadow = shadow | np.rot90(shadow)
    tint = rng.uniform(0.25, 0.5) * np.eye(3, 4) + np.outer([0, 0.4, 1], [0, 0, 0, rng.uniform(5, 40)])
    cv2.copyTo(cv2.transform(pixels, tint), np.ascontiguousarray(shadow & ~roofs).view(np.uint8), pixels)


def recolour(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Imitate another camera and stretch. Some pictures turn grey, and some dark."""
    grey = np.tile(LUMA, (3, 1))
    hue = rng.normal(0, 0.15) if rng.random() < 0.95 else rng.uniform(-np.pi, np.pi)
    spin = cv2.Rodrigues(np.full(3, hue / np.sqrt(3)))[0]
    is_coloured = rng.random() > 0.15
    saturation = is_coloured * np.exp(rng.normal(0, 0.3))
    pixels = cv2.transform(pixels, grey + saturation * (spin - grey))
    levels = (np.arange(256)[:, None] / 255) ** np.exp(rng.normal(0, 0.25))
    levels = (levels - 0.4) * np.exp(rng.normal(0, 0.22)) + 0.4 + rng.normal(0, 0.06)
    levels = levels * (1 + is_coloured * rng.normal(0, 0.05, 3))
    haze = is_coloured * rng.normal(0.01, 0.05) * np.array([-0.3, 0.2, 1])
    levels += (1 - levels) ** 2 * haze
    if rng.random() < 0.05:
        levels *= rng.uniform(0.35, 0.7)
    return cv2.LUT(pixels, (levels.clip(0, 1) * 255).round().astype(np.uint8)[None])


def refocus(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Imitate coarser or sharper imagery."""
    if rng.random() < 0.3:
        shrink = rng.uniform(0.4, 0.85)
        small = cv2.resize(pixels, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        return cv2.resize(small, pixels.shape[:2], interpolation=cv2.INTER_LINEAR)
    amount = rng.uniform(0.2, 1.5)
    return cv2.addWeighted(pixels, 1 + amount, cv2.GaussianBlur(pixels, (5, 5), 1), -amount, 0)


def add_grain(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a sensor's noise, which packing has smoothed away."""
    grain = rng.integers(256, size=pixels.shape[:2], dtype=np.uint8)
    strength = rng.uniform(0.02, 0.08)
    return cv2.addWeighted(pixels, 1, cv2.merge([grain] * 3), strength, -128 * strength)


def compress(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add the noise of a JPEG file."""
    _, data = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 92))])
    return cv2.imdecode(data, cv2.IMREAD_COLOR_RGB)
