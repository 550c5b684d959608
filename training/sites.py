"""Train the `sites` preset: descriptors on sites of 16 pixels, from windows of all the labelled scenes."""

from dataclasses import replace
from typing import cast

import numpy as np

from drf.arrays import dilate
from drf.imagery.ortho import Ortho
from drf.io.vectors import read_shapes
from drf.labels.layers import POSITIVE, Labels
from drf.learning.examples import Example
from drf.learning.recipe import Recipe, train_on_examples
from drf.learning.sampling import Sampler
from drf.models.descriptors import DescriptorModel
from drf.models.file import preset_path, save_model

from .augmentations import repaint_roofs
from .credits import CREDITS
from .scenes import DATA, SCENES, VALIDATION, Scene
from .validation import strip

WINDOWS = 900
# These two were chosen with the validation strips and the drawn town in view.
#: An example has up to this many rounds of repainted roofs.
REPAINTINGS = 2
#: Log-odds that are added to the operating point, which is chosen too high on roofs that repainting made plain.
OFFSET = 0.15
#: In pixels: ground this near a roof is built-up too.
REACH = 4
#: `cues` is left out for speed, which is what this preset is for.
DESCRIPTORS = ("orientation", "statistics", "entropy", "indices")


def _varied(example: Example, rng: np.random.Generator) -> Example:
    """Return an example with some plain roofs in other colours, or the model would miss lone grey ones."""
    pixels = example.picture.pixels.copy()
    for _ in range(rng.integers(REPAINTINGS + 1)):
        repaint_roofs(pixels, example.instances, rng)
    return replace(example, picture=replace(example.picture, pixels=pixels))


def examples_of(scene: Scene, rng: np.random.Generator) -> list[Example]:
    shapes, examples = read_shapes(DATA / scene.folder / "buildings.gpkg"), []
    for span in ((0, VALIDATION[0]), (VALIDATION[1], 1)):
        part = strip(scene.name, span)
        ortho = Ortho(part.source, areas=[part.area])
        sampler = Sampler(ortho, Labels(shapes, np.full(len(shapes.polygons), POSITIVE)), True)
        windows = sampler.windows(rng)
        examples += [
            sampler.example(windows[index]) for index in rng.permutation(len(windows))[: int(WINDOWS * scene.share / 2)]
        ]
    varied = [_varied(each, rng) for each in examples if each.known.any()]
    return [replace(each, instances=dilate(each.instances > 0, REACH)) for each in varied]


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    chosen = [each for scene in SCENES if scene.trust for each in examples_of(scene, generator)]
    trained = train_on_examples(chosen, Recipe("descriptors", descriptors=DESCRIPTORS), "")
    model = cast(DescriptorModel, trained.model)
    model.association[0] += OFFSET
    save_model(replace(model, card=replace(model.card, credits=CREDITS)), preset_path("sites"))
    print(f"cross-validated site IoU {trained.after.iou:.3f}", *trained.remarks)
