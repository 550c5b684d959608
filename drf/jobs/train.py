"""The training job."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ..labels.layers import choose_labels
from ..learning.examples import TrainingResult
from ..learning.recipe import Recipe, train_on_raster
from ..models.file import save_model
from ..options import (
    METHOD,
    SEED,
)
from ..progress import SILENT, Progress
from ..runtime.workers import Workers
from .host import Figures, File, Host, Overrides, Polygons, Raster, read_shapes
from .opening import open_encoder
from .reports import write_training


def with_encoder(host: Host, recipe: Recipe, progress: Progress) -> Recipe:
    """Return the recipe with the encoder, if it will use that."""
    return replace(recipe, encoder=open_encoder(host, progress)) if recipe.needs_encoder else recipe


def write_trained(host: Host, trained: TrainingResult, output: File, report: File | None, data_name: str) -> Figures:
    """Write the model, and a report if one is asked for, and return the held-out scores."""
    with host.outputs.file(output) as draft:
        save_model(trained.model, draft)
    if report:
        with host.outputs.file(report) as draft:
            write_training(draft, trained, data_name)
    before = {"iou_before": trained.before.iou} if trained.before else {}
    return {**before, "iou": trained.after.iou}


def train(
    host: Host,
    raster: Raster,
    labels: Polygons,
    output: File,
    *,
    area: Polygons | None = None,
    field: str | None = None,
    positive: Collection[object] | None = None,
    preset: str | None = None,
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
    crs: str | None = None,
    bands: Sequence[int] | None = None,
    pixel_size: float | None = None,
    workers: int | None = None,
    progress: Progress = SILENT,
) -> Figures:
    """Learn a region, or another target than buildings, from polygons, and write a model.

    Returns
    -------
    Result
        `iou` on ground that was held out, and for the network `iou_before`.

    Raises
    ------
    DrfError
        If the labels hold one class only, an input cannot be read, or an output cannot be written.

    Examples
    --------
    >>> from drf import api
    >>> api.train("ortho.tif", "buildings.gpkg", "town.drf", steps=5)["iou"] > 0.5
    True
    """
    recipe = Recipe.of(
        METHOD.default,
        method=method,
        seed=seed,
        steps=steps,
        preset=preset,
        start=start,
        descriptors=descriptors,
        support=support,
        site_size=site_size,
        stride=stride,
        basis=basis,
        near_infrared=near_infrared,
    )
    layer = host.layer(labels)
    chosen = choose_labels(layer.table, layer.shapes.crs, layer.shapes.name, field, positive or ())
    limit = None if area is None else read_shapes(host, area)
    source = host.raster(raster, Overrides(crs, bands, pixel_size), [limit or layer.shapes])
    recipe = with_encoder(host, recipe, progress)
    trained = train_on_raster(source, chosen, limit, recipe, Workers(workers), progress)
    return write_trained(host, trained, output, report, f"{source.info.name} and {layer.shapes.name}")
