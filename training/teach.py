"""Run the teacher over scenes whose labels are missing or loose, and save its cover and the corrected labels."""

import argparse
from itertools import product

import numpy as np

from .corrections import corrected
from .encoder import WINDOW
from .groups import build
from .predict import on_grid, predict
from .scenes import DOUBTFUL, GREY, SCENES, Scene
from .torch_network import DEVICE

#: AVIF's quality for the cover.
COVER_QUALITY = 45


def _save(scene: Scene, numbers: np.ndarray, maps: np.ndarray) -> None:
    cover, outline = maps
    scene.save_picture("cover", cover, quality=COVER_QUALITY)
    scene.save_numbers("corrected", corrected(scene, numbers, cover, outline))


def _blank_unlabelled_windows(pixels: np.ndarray, numbers: np.ndarray) -> None:
    """Make the windows without a labelled building grey, so that they are skipped. They are fields and woods."""
    for top, left in product(range(0, len(numbers), WINDOW), range(0, numbers.shape[1], WINDOW)):
        window = np.s_[top : top + WINDOW, left : left + WINDOW]
        if not ((numbers[window] > 0) & (numbers[window] < DOUBTFUL)).any():
            pixels[window] = GREY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the head's weights")
    parser.add_argument("scenes", nargs="+", choices=[scene.name for scene in SCENES if scene.trust < 1])
    parser.add_argument("--views", type=int, default=1, help="how many mirrored views are averaged")
    args = parser.parse_args()
    head = build("head", args.name)
    for scene in SCENES:
        if scene.name in args.scenes and not scene.is_taught:
            pixels, numbers = on_grid(scene, head.grid.metres(scene.native_m))
            if scene.trust and DEVICE == "cpu":
                _blank_unlabelled_windows(pixels, numbers)
            maps = predict(head, pixels, args.views)["main"]
            _save(scene, numbers, (maps * 255).round().byte().cpu().numpy())
            print(scene.name, flush=True)


if __name__ == "__main__":
    main()
