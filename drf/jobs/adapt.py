"""The job that adapts the default model to a survey, with `precise` as its teacher."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from ..errors import DrfError
from ..geometry.ground import Shapes
from ..geometry.polygons import as_array
from ..geometry.windows import Window
from ..imagery.ortho import Ortho
from ..labels.layers import POSITIVE, Labels
from ..learning.adapting import teach
from ..learning.examples import Example
from ..learning.sampling import Sampler
from ..learning.survey import candidate_blocks, describe_ground, representatives
from ..models.file import choose_model
from ..models.network import NetworkModel
from ..progress import SILENT, Progress
from ..runtime.workers import Workers
from .detection import Detection, Settings
from .host import Figures, File, Host, Overrides, Polygons, Raster, read_limits
from .opening import open_model
from .train import write_trained

#: How many of the teacher's blocks are labelled: half a square kilometre of sharp imagery.
SAMPLE_BLOCKS = 64
# How far the progress bar has come when the sample is chosen, and when it is labelled.
_CHOSEN_PROGRESS = 0.05
_LABELLED_PROGRESS = 0.5


def _choose_blocks(teacher: Detection, default: NetworkModel, workers: Workers, progress: Progress) -> list[Window]:
    """Return blocks of the teacher's grid that stand for all the kinds of ground, row by row."""
    ortho = teacher.ortho
    blocks = candidate_blocks(ortho.region, teacher.model.layout.block)
    described = workers.map(lambda block: describe_ground(default, ortho.read(block)), blocks, progress)
    with_data = [(block, *each) for block, each in zip(blocks, described, strict=True) if each[1]]
    if not with_data:
        raise DrfError(f"No imagery was found in a sample of {ortho.name}. Give an area that it covers.")
    candidates, features, weights = zip(*with_data, strict=True)
    return sorted(candidates[row] for row in representatives(np.array(features), np.array(weights), SAMPLE_BLOCKS))


def _example(teacher: Detection, ortho: Ortho, block: Window) -> Example:
    """Return one of the teacher's blocks on the grid of `ortho`, labelled with the teacher's polygons."""
    polygons = teacher.polygons_around(block)
    # Both grids lie on the same raster, so no shape needs a CRS.
    labels = Labels(Shapes(polygons, None), np.full(len(polygons), POSITIVE))
    ground = ortho.to_grid(Shapes(teacher.ortho.to_crs(as_array(block.box)), None))[0]
    return Sampler(ortho, labels, complete=True).example(Window.around(ground))


def adapt(
    host: Host,
    raster: Raster,
    output: File,
    *,
    area: Polygons | None = None,
    report: File | None = None,
    crs: str | None = None,
    bands: Sequence[int] | None = None,
    pixel_size: float | None = None,
    workers: int | None = None,
    progress: Progress = SILENT,
) -> Figures:
    """Teach the fast model one survey, from what the `precise` preset finds in a sample of it, and write the model.

    Returns
    -------
    Result
        `iou_before` and `iou`: how closely the default and the new model follow `precise` on held-out ground.

    Raises
    ------
    DrfError
        If an input cannot be read, the encoder cannot be downloaded, or an output cannot be written.

    Examples
    --------
    >>> from drf import api
    >>> scores = api.adapt("ortho.tif", "survey.drf")
    >>> scores["iou"] >= scores["iou_before"]
    True
    """
    limits = read_limits(host, area)
    source = host.raster(raster, Overrides(crs, bands, pixel_size), limits)
    default = cast(NetworkModel, choose_model())
    ortho = Ortho(source, default.card.grid, areas=limits)
    teacher = Detection(source, open_model(host, None, progress, "precise"), Settings(outline="smooth"), limits)
    threads = Workers(workers)
    blocks = _choose_blocks(teacher, default, threads, progress.part(0, _CHOSEN_PROGRESS))
    labelling = progress.part(_CHOSEN_PROGRESS, _LABELLED_PROGRESS)
    examples = list(threads.map(lambda block: _example(teacher, ortho, block), blocks, labelling))
    km2 = sum(example.ground.sum() for example in examples) * ortho.grid.metres**2 / 1e6
    sample = f"{km2:.2g} km² of {ortho.name}, model-labelled by the precise preset"
    progress.note(f"Learning from {sample}.")

    grid = default.card.grid.fixed_at(ortho.grid.target_metres)
    credits = f"Adapted to the user's own imagery, model-labelled. {default.card.credits}"
    untaught = replace(default, card=replace(default.card, grid=grid, credits=credits))
    trained = teach(default, untaught, examples, threads, progress.part(_LABELLED_PROGRESS, 1))
    return write_trained(host, trained, output, report, sample)
