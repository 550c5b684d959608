"""Folders of chips: `NNN.jpg` pictures with `NNN.txt` site labels."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from ..errors import DrfError
from ..geometry.windows import Window
from ..imagery.ortho import Picture
from ..imagery.radiometry import RGB, choose_radiometry
from ..imagery.source import Source
from ..labels.site_files import LABEL_SITE, read_labels
from ..learning.examples import Example, chip_example
from ..learning.recipe import Recipe
from ..progress import Progress
from .host import Host, Overrides

#: The longest side of a chip, in pixels, since each is processed whole. Set by judgement.
MAX_SIDE = 2048
#: Chips are read for training until they hold this many pixels, which bounds the memory. Set by judgement.
MAX_TOTAL_PIXELS = 40_000_000
_SUFFIXES = (".jpg", ".jpeg", ".png")


def chip_paths(folder: str | Path) -> list[Path]:
    """Return the pictures in a folder, sorted and without hidden files. Refuse a folder that has none."""
    paths = sorted(path for path in Path(folder).glob("[!.]*") if path.suffix.lower() in _SUFFIXES)
    if not paths:
        raise DrfError(f"There are no chips (NNN.jpg) in {folder}.")
    return paths


def chip_picture(source: Source, channels: tuple[str, ...] = RGB) -> Picture:
    """Return a whole chip. It has no georeference, so its pixels are taken as the working grid."""
    info = source.info
    if min(info.shape) < LABEL_SITE or max(info.shape) > MAX_SIDE:
        raise DrfError(f"{info.name} must measure {LABEL_SITE} to {MAX_SIDE} pixels each way to be a chip.")
    radiometry = choose_radiometry(source, 1, channels)
    planes = radiometry.to_bytes(source.read(Window(0, 0, *info.shape), 1, radiometry.channels))
    return Picture(np.ascontiguousarray(planes.transpose(1, 2, 0)), np.ones(info.shape, bool))


def read_chip(host: Host, path: Path, channels: tuple[str, ...]) -> Picture:
    return chip_picture(host.raster(path, Overrides(), ()), channels)


def read_examples(
    host: Host, paths: list[Path], recipe: Recipe, positive: Collection[int | str], progress: Progress
) -> list[Example]:
    """Return the chips with their labels, in a seeded random order, up to as many as fit in memory."""
    if not all(str(value).isdecimal() for value in positive):
        raise DrfError("The positive values of site labels are whole numbers, such as 1,2.")
    examples = []
    total_pixels = 0
    order = np.random.default_rng(recipe.seed).permutation(len(paths))
    for done, index in enumerate(order):
        progress.report(done / len(paths))
        if total_pixels > MAX_TOTAL_PIXELS:
            progress.warn(f"Only {done:,} of the {len(paths):,} chips fit in memory. They were chosen at random.")
            break
        picture = read_chip(host, paths[index], recipe.channels)
        labels = read_labels(paths[index].with_suffix(".txt"), picture.valid.shape)
        examples.append(chip_example(picture, labels, [int(value) for value in positive]))
        total_pixels += picture.valid.size
    return examples
