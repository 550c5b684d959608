"""Run the teacher over the scenes whose labels are missing or loose, and save its cover and the corrected labels."""

import argparse
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from .corrections import corrected
from .groups import build
from .predict import on_grid, predict
from .scenes import SCENES, Scene

#: AVIF's quality for the cover.
COVER_QUALITY = 45


def _save(scene: Scene, numbers: np.ndarray, maps: np.ndarray) -> None:
    cover, outline = maps
    scene.save_picture("cover", cover, quality=COVER_QUALITY)
    scene.save_numbers("corrected", corrected(scene, numbers, cover, outline))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("heads", "narrow-head"))
    parser.add_argument("name", help="of its weights")
    parser.add_argument("--views", type=int, default=4, help="how many mirrored views are averaged")
    args = parser.parse_args()
    heads = build(args.kind, args.name)
    scenes = [scene for scene in SCENES if scene.trust < 1]
    with ThreadPoolExecutor() as pool:
        loaded = pool.map(lambda scene: on_grid(scene, heads.grid(scene.native_m)), scenes)
        saving = []
        for scene, (pixels, numbers) in zip(scenes, loaded, strict=True):
            maps = predict(heads, pixels, args.views)
            mean = torch.stack(list(maps.values())).mean(0)
            print(scene.name, flush=True)
            saving.append(pool.submit(_save, scene, numbers, (mean * 255).round().byte().cpu().numpy()))
        for each in saving:
            each.result()


if __name__ == "__main__":
    main()
