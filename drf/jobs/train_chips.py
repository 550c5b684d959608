"""The job that trains on a folder of chips."""

from collections.abc import Collection, Sequence

from ..learning.recipe import Recipe, train_on_examples
from ..options import (
    CHIP_METHOD,
    CHIP_POSITIVE,
    SEED,
)
from ..progress import SILENT, Progress
from ..runtime.workers import Workers
from .chips import chip_paths, read_examples
from .host import Figures, File, Host
from .train import with_encoder, write_trained


def train_chips(
    host: Host,
    folder: File,
    output: File,
    *,
    positive: Collection[int | str] = CHIP_POSITIVE.default,
    method: str | None = None,
    steps: int | None = None,
    start: File | None = None,
    descriptors: Sequence[str] | None = None,
    support: str | None = None,
    site_size: int | None = None,
    stride: int | None = None,
    near_infrared: bool = False,
    basis: str | None = None,
    seed: int = SEED.default,
    report: File | None = None,
    workers: int | None = None,
    progress: Progress = SILENT,
) -> Figures:
    """Learn from a folder of NNN.jpg and NNN.txt, and write a model.

    Returns
    -------
    Result
        `iou` on chips that were held out, and for the network `iou_before`.

    Raises
    ------
    DrfError
        If a chip or its labels cannot be read, they hold one class only, or an output cannot be written.

    Examples
    --------
    >>> from drf import api
    >>> _ = api.exportchips("ortho.tif", "buildings.gpkg", "examples", count=8)
    >>> api.train_chips("examples", "chips.drf")["iou"] > 0.5
    True
    """
    recipe = Recipe.of(
        CHIP_METHOD.default,
        method=method,
        seed=seed,
        steps=steps,
        start=start,
        descriptors=descriptors,
        support=support,
        site_size=site_size,
        stride=stride,
        basis=basis,
        near_infrared=near_infrared,
    )
    examples = read_examples(host, chip_paths(folder), recipe, positive, progress.part(0, 0.05))
    recipe = with_encoder(host, recipe, progress)
    trained = train_on_examples(examples, recipe, "the user's own chips", Workers(workers), progress.part(0.05, 1))
    return write_trained(host, trained, output, report, str(folder))
