"""Run a group of networks over a whole picture, and score them on the validation strips."""

import argparse
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from drf.arrays import enlarge
from drf.network.architecture import OUTPUTS, PATCH, SITE
from drf.network.shortcuts import SKIPPED_LOG_ODDS
from drf.network.targets import site_means

from .encoder import WINDOW
from .groups import GROUPS, Group, Heads, build
from .scenes import GREY, NO_DATA, SCENES, VALIDATION, Scene
from .sparse import guided_patches, sparse_tokens
from .torch_network import DEVICE

WINDOWS_PER_BATCH = 32 if DEVICE == "cuda" else 1
#: How many windows down each validation strip are scored.
VALIDATION_WINDOWS = 32 if DEVICE == "cuda" else 6
#: The picture is seen mirrored in these axes, each time with its windows in another place.
VIEWS = ((), (0,), (1,), (0, 1))


def on_grid(scene: Scene, grid_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a scene's pixels and its own building numbers on a working grid."""
    size = [SITE * round(side / grid_m / SITE) for side in scene.extent_m]
    pixels = scene.picture("pixels")
    kernel = cv2.INTER_AREA if size[0] < pixels.shape[1] else cv2.INTER_LINEAR
    pixels = cv2.resize(pixels, size, interpolation=kernel)
    numbers = cv2.resize(scene.numbers("labels"), size, interpolation=cv2.INTER_NEAREST_EXACT)
    cv2.copyTo(np.full_like(pixels, GREY), (numbers == NO_DATA).view(np.uint8), pixels)
    return pixels, numbers


def _cover_and_outline(logits: Tensor) -> Tensor:
    """Turn the outlines to the east and south into one map that is centred on the sites, so that it can be mirrored."""
    cover, east, south = logits.sigmoid().unbind(1)
    outline = torch.maximum(east + east.roll(1, 2), south + south.roll(1, 1)) / 2
    return torch.stack([cover, outline], 1)


def _logits(group: Group, windows: Tensor) -> dict[str, Tensor]:
    """Return each member's outputs. Without a GPU there is one window, and a head sees only what detection would."""
    if DEVICE == "cuda" or not isinstance(group, Heads):
        return group(windows)
    pixels = windows[0].numpy()
    wanted = guided_patches(pixels)
    skipped = torch.from_numpy(~enlarge(wanted, PATCH // SITE))
    outputs = group(windows, torch.from_numpy(sparse_tokens(pixels, wanted))[None])
    return {member: logits.masked_fill(skipped, SKIPPED_LOG_ODDS) for member, logits in outputs.items()}


def _one_view(group: Group, pixels: Tensor, shift: int) -> tuple[dict[str, Tensor], Tensor]:
    """Return each member's maps with the windows moved by `shift`, and a weight that is low at their edges."""
    rows, columns = pixels.shape[:2]
    padding = (0, 0, shift, -(columns + shift) % WINDOW, shift, -(rows + shift) % WINDOW)
    padded = nn.functional.pad(pixels, padding, value=GREY)
    windows = padded.unflatten(1, (-1, WINDOW)).unflatten(0, (-1, WINDOW)).transpose(1, 2)
    down, across = windows.shape[:2]
    windows = windows.flatten(0, 1)
    side = WINDOW // SITE
    maps: dict[str, Tensor] = {}
    has_picture = (windows != GREY).flatten(1).any(1)
    for batch in has_picture.nonzero()[:, 0].split(WINDOWS_PER_BATCH):
        for member, logits in _logits(group, windows[batch]).items():
            if logits.shape[1] == OUTPUTS:
                if member not in maps:
                    maps[member] = torch.zeros(len(windows), 2, side, side, device=DEVICE)
                maps[member][batch] = _cover_and_outline(logits)
    inner = np.s_[..., shift // SITE : (shift + rows) // SITE, shift // SITE : (shift + columns) // SITE]
    for member, each in maps.items():
        maps[member] = each.unflatten(0, (down, across)).permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)[inner]
    taper = torch.hann_window(side + 2, periodic=False, device=DEVICE)[1:-1].sqrt()
    return maps, torch.outer(taper.repeat(down), taper.repeat(across))[inner]


@torch.no_grad()
def predict(group: Group, picture: np.ndarray, views: int = len(VIEWS)) -> dict[str, Tensor]:
    """Return each member's probabilities of a building and of an outline, shaped (2, rows / 2, columns / 2)."""
    pixels = torch.from_numpy(picture).to(DEVICE)
    sums: dict[str, Tensor] = {}
    total = torch.zeros((), device=DEVICE)
    for number, axes in enumerate(VIEWS[:views]):
        maps, weight = _one_view(group.eval(), pixels.flip(axes), number * WINDOW // len(VIEWS))
        last_axes = [axis - 2 for axis in axes]
        total = total + weight.flip(last_axes)
        for member, each in maps.items():
            sums[member] = sums.get(member, 0) + (each * weight).flip(last_axes)
    return {member: each / total for member, each in sums.items()}


def _around_strip(pixels: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return one window's width of a scene around its validation strip, with no labels outside that strip."""
    first, last = (round(share * numbers.shape[1]) for share in VALIDATION)
    numbers[:, :first] = NO_DATA
    numbers[:, last:] = NO_DATA
    left = max(0, (first + last - WINDOW) // 2)
    kept = np.s_[: VALIDATION_WINDOWS * WINDOW, left : left + WINDOW]
    return pixels[kept].copy(), numbers[kept]


def scores(maps: dict[str, Tensor], numbers: np.ndarray) -> dict[str, float]:
    """Return the IoU of a plain threshold, or the share of the ground that is found where there are no buildings."""
    known = site_means(numbers != NO_DATA) == 1
    built = site_means(numbers > 0)[known] > 0.5
    results = {}
    for member, each in maps.items():
        found = (each[0] > 0.5).cpu().numpy()[known]
        score = (found & built).sum() / (found | built).sum() if built.any() else found.mean()
        results[member] = round(float(score), 4)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=GROUPS)
    parser.add_argument("name", help="of the weights")
    args = parser.parse_args()
    group = build(args.kind, args.name)
    scenes = [scene for scene in SCENES if scene.trust]
    with ThreadPoolExecutor() as pool:
        loaded = pool.map(lambda scene: on_grid(scene, group.grid.metres(scene.native_m)), scenes)
        for scene, (pixels, numbers) in zip(scenes, loaded, strict=True):
            pixels, numbers = _around_strip(pixels, numbers)
            print(scene.name, scores(predict(group, pixels, views=1), numbers), flush=True)


if __name__ == "__main__":
    main()
