"""Train the `sites` preset: descriptors on sites of 16 pixels, from windows of all the labelled scenes."""

from dataclasses import replace

import numpy as np

from drf.arrays import dilate
from drf.imagery.ortho import Ortho
from drf.io.vectors import read_shapes
from drf.labels.layers import POSITIVE, Labels
from drf.learning.examples import Example
from drf.learning.recipe import Recipe, train_on_examples
from drf.learning.sampling import Sampler
from drf.models.file import preset_path, save_model

from .credits import CREDITS
from .scenes import DATA, SCENES, VALIDATION, Scene
from .validation import strip

WINDOWS = 900
#: In pixels: ground this near a roof is built-up too.
REACH = 4
#: `cues` is left out for speed, which is what this preset is for.
DESCRIPTORS = ("orientation", "statistics", "entropy", "indices")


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
    return [replace(each, instances=dilate(each.instances > 0, REACH)) for each in examples if each.known.any()]


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    chosen = [each for scene in SCENES if scene.trust for each in examples_of(scene, generator)]
    trained = train_on_examples(chosen, Recipe("descriptors", descriptors=DESCRIPTORS), "")
    save_model(replace(trained.model, card=replace(trained.model.card, credits=CREDITS)), preset_path("sites"))  # type: ignore[type-var]
    print(f"cross-validated site IoU {trained.after.iou:.3f}", *trained.remarks)
