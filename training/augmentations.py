"""Changes to a training crop that stand in for other places, seasons and cameras."""

import cv2
import numpy as np

from drf.arrays import enlarge

from .scenes import NO_DATA

LUMA = np.array([0.299, 0.587, 0.114])


def reroof(pixels: np.ndarray, numbers: np.ndarray, rng: np.random.Generator) -> None:
    """Give some roofs another colour and less texture, up to a glaring white."""
    for number in rng.permutation(np.setdiff1d(numbers[::8, ::8], [0, NO_DATA]))[:4]:
        roof = numbers == number
        colour = rng.uniform(50, 300) * np.exp(rng.normal(0, 0.2, 3) * rng.integers(2))
        own = pixels[roof].astype(np.float32)
        pixels[roof] = ((own - own.mean(0)).mean(1, keepdims=True) * rng.uniform(0.1, 1) + colour).clip(0, 255)


def raze(pixels: np.ndarray, numbers: np.ndarray, taught: np.ndarray, rng: np.random.Generator) -> None:
    """Cover some buildings with ground from nearby, so that an outline and a shadow alone do not make a roof."""
    taken = (numbers > 0) | enlarge(taught[..., 0] > 0.3, 2)
    for number in rng.permutation(np.setdiff1d(numbers[::8, ::8], [0, NO_DATA]))[:4]:
        reach = 2 * rng.integers(1, 5) + 1
        plot = cv2.dilate((numbers == number).view(np.uint8), np.ones((reach, reach), np.uint8))
        left, top, width, height = cv2.boundingRect(plot)
        here = np.s_[top : top + height, left : left + width]
        inside = plot[here] > 0
        for row, column in rng.integers(0, np.subtract(numbers.shape, (height, width)) + 1, (20, 2)):
            if not taken[there := np.s_[row : row + height, column : column + width]][inside].any():
                pixels[here][inside] = pixels[there][inside]
                numbers[here][inside & (numbers[here] != NO_DATA)] = 0
                taught[plot[::2, ::2] > 0] = 0
                break


def wither(pixels: np.ndarray, rng: np.random.Generator) -> None:
    """Turn what is green to the tan of winter or drought."""
    greenness = cv2.transform(pixels, np.array([[-0.5, 1, -0.5]]))
    strength = rng.uniform(0.8, 3.2)
    cv2.add(
        pixels,
        cv2.transform(
            np.minimum(greenness, 30), strength * np.array([[1], [rng.uniform(0.15, 0.6)], [rng.uniform(0, 0.4)]])
        ),
        pixels,
    )


def lower_the_sun(pixels: np.ndarray, roofs: np.ndarray, rng: np.random.Generator) -> None:
    """Cast long, blue shadows from the roofs, and from things unseen."""
    reach, angle = rng.integers(8, 32), rng.uniform(0, 2 * np.pi)
    ray = np.zeros((2 * reach + 1,) * 2, np.uint8)
    cv2.line(
        ray, (reach, reach), np.rint(reach * (1 + np.array([np.cos(angle), np.sin(angle)]))).astype(int).tolist(), 1
    )
    cast = cv2.dilate(roofs.view(np.uint8), ray)
    shadow = ((cast | np.rot90(cast) * (rng.random() < 0.5)) > 0) & ~roofs
    tint = rng.uniform(0.25, 0.5) * np.eye(3, 4) + np.outer([0, 0.4, 1], [0, 0, 0, rng.uniform(5, 40)])
    cv2.copyTo(cv2.transform(pixels, tint), shadow.view(np.uint8), pixels)


def recolour(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another camera, season and stretch."""
    grey = np.tile(LUMA, (3, 1))
    hue = rng.normal(0, 0.15) if rng.random() < 0.93 else rng.uniform(-np.pi, np.pi)
    spin = cv2.Rodrigues(np.full(3, hue / np.sqrt(3)))[0]
    saturation = 0 if rng.random() < 0.13 else np.exp(rng.normal(0, 0.3))
    pixels = cv2.transform(pixels, grey + saturation * (spin - grey))
    cast = 1 + rng.normal(0, 0.04, 3) * (saturation > 0)
    levels = (np.arange(256)[:, None] / 255) ** np.exp(rng.normal(0, 0.2))
    levels = ((levels - 0.4) * np.exp(rng.normal(0, 0.2)) + 0.4 + rng.normal(0, 0.06)) * cast
    levels += (1 - levels) ** 2 * np.array([-0.3, 0.2, 1]) * rng.normal(0.01, 0.04) * (saturation > 0)  # haze
    return cv2.LUT(pixels, (levels.clip(0, 1) * 255).round().astype(np.uint8)[None])


def refocus(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Coarser, sharper or noisier imagery."""
    choice = rng.random()
    if choice < 0.12:
        shrink = rng.uniform(0.4, 0.8)
        small = cv2.resize(pixels, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        return cv2.resize(small, pixels.shape[:2], interpolation=cv2.INTER_LINEAR)
    if choice < 0.4:
        amount = rng.uniform(0.2, 1.2)
        return cv2.addWeighted(pixels, 1 + amount, cv2.GaussianBlur(pixels, (5, 5), 1), -amount, 0)
    if choice < 0.47:
        noise = rng.standard_normal((*pixels.shape[:2], 1), np.float32) * rng.uniform(2, 7)
        return (pixels + noise).clip(0, 255).astype(np.uint8)
    return pixels


def compress(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add the noise of a JPEG file."""
    _, data = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))])
    return cv2.imdecode(data, cv2.IMREAD_COLOR)
