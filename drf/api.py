"""The Python API: each job from files to files. The `drf` command is a thin layer over it.

A raster is a path, a folder of map sheets, a list of either, or what `open_raster` returns. A vector path may
end in `|layername=NAME`. Bad input raises `drf.errors.DrfError`. Most jobs are imported only when called, so
that detection starts quickly.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import shapely

from .choices import CELL_SHAPES, CELL_SIZE_M, CHANGES, DESCRIBED_BY_DEFAULT, PRESETS, STATUSES, SUPPORTS, TOLERANCE_M
from .detect import Detection, Settings
from .errors import DrfError
from .ground import Crs, Shapes
from .io.cache import small_cache
from .io.crs import parse_crs
from .io.drivers import DRIVERS
from .io.mosaic import open_raster
from .io.rasters import FileSource, write_raster
from .io.vectors import read_shapes, read_table
from .labels import choose_labels
from .models.file import choose_model
from .output.formats import GEOTIFF, HTML, MODEL, check_ending
from .output.layers import LayerFile
from .output.paths import check_outputs
from .output.publication import Publication, staged
from .parallel import Workers
from .polygons import as_array
from .progress import SILENT, Progress
from .rasters import drafted_raster
from .tables import Table, spooled

File = str | Path
Raster = File | Sequence[File] | FileSource


def _source(raster: Raster) -> FileSource:
    return raster if isinstance(raster, FileSource) else open_raster(raster)


def _areas(area: File | None, extent: Sequence[float] | None = None) -> list[Shapes]:
    box = [Shapes(as_array(shapely.box(*extent)), None, "the extent")] if extent else []
    return box + ([read_shapes(area)] if area else [])


def _layer_file(
    output: File, crs: Crs | None, inputs: Sequence[File | None], progress: Progress, source: Table | None = None
) -> LayerFile:
    check_outputs([output], inputs)
    return LayerFile(output, crs, DRIVERS, source, progress=progress)


def _check_training(output: File, report: File | None, inputs: Sequence[File | None]) -> None:
    check_outputs([output, report], inputs)
    check_ending(output, MODEL)
    check_ending(report, HTML)


@small_cache()
def detect(
    raster: Raster,
    output: File,
    *,
    preset: str = PRESETS[0],
    model: File | None = None,
    area: File | None = None,
    extent: Sequence[float] | None = None,
    target_crs: str | None = None,
    probability: File | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = SILENT,
    **settings: Any,
) -> dict[str, float]:
    """Write a polygon per structure. `settings` are `threshold`, `min_area` and `outline`."""
    source = _source(raster)
    job = Detection(
        source, choose_model(preset, model), Settings(**settings), _areas(area, extent), parse_crs(target_crs)
    )
    check_ending(probability, GEOTIFF)
    check_outputs([output, probability], [*source.files, model, area])
    layer = LayerFile(output, job.crs, DRIVERS, progress=progress)
    with Publication() as outputs:
        image = drafted_raster(probability, job.image, write_raster, outputs) if probability else None
        with job.spooled(Workers(workers, scheduler), progress, image) as tables:
            return {"count": layer.write(tables, outputs)}


@small_cache()
def train(
    raster: Raster,
    labels: File,
    output: File,
    *,
    area: File | None = None,
    field: str | None = None,
    positive: Collection[object] = (),
    report: File | None = None,
    workers: int | None = None,
    progress: Progress = SILENT,
    **recipe: Any,
) -> dict[str, float]:
    """Write a .drf model, and return its held-out scores. `recipe` holds fields of `drf.train.Recipe`."""
    from . import train as job

    source = _source(raster)
    _check_training(output, report, [*source.files, labels, area, recipe.get("start")])
    chosen, limit = (
        choose_labels(*read_table(labels), str(labels), field, positive),
        read_shapes(area) if area else None,
    )
    trained = job.train(source, chosen, limit, job.Recipe.of(recipe), Workers(workers), progress)
    return job.publish(trained, output, report, f"{source.facts.name} and {labels}")


def assess(
    found: File, reference: File, *, area: File | None = None, report: File | None = None, progress: Progress = SILENT
) -> dict[str, float]:
    """Return `iou`, `precision`, `recall` and `object_f1`."""
    from . import assess as job
    from .reports import write_assessment

    check_outputs([report], [found, reference, area])
    check_ending(report, HTML)
    result = job.assess(read_shapes(found), read_shapes(reference), read_shapes(area) if area else None, progress)
    if report:
        with staged(report) as draft:
            write_assessment(draft, result, str(found), str(reference))
    return result.figures


def regularize(
    polygons: File, output: File, *, tolerance: float = TOLERANCE_M, progress: Progress = SILENT
) -> dict[str, float]:
    """Write the polygons with straight walls and right angles, keeping their attributes."""
    from . import regularize as job

    table, crs = read_table(polygons)
    layer = _layer_file(output, crs, [polygons], progress, table)
    drawn = job.regularize(Shapes(table.geometries, crs, str(polygons)), tolerance, progress)
    return {"count": layer.publish([drawn])}


def density(
    buildings: File,
    output: File,
    *,
    zones: File | None = None,
    cell_size: float = CELL_SIZE_M,
    cell_shape: str = CELL_SHAPES[0],
    progress: Progress = SILENT,
) -> dict[str, float]:
    """Write figures per zone, or else per grid cell, and return their totals."""
    from . import density as job

    shapes = read_shapes(buildings)
    table, crs = (
        read_table(zones) if zones else (Table(job.grid_cells(shapes, cell_size, cell_shape).polygons, {}), None)
    )
    crs = crs or shapes.crs
    layer = _layer_file(output, crs, [buildings, zones], progress, table)
    result = job.density(shapes, Shapes(table.geometries, crs), progress)
    layer.publish([result])
    return job.totals(result)


@small_cache()
def change(
    before: Raster,
    after: Raster,
    output: File,
    *,
    model: File | None = None,
    area: File | None = None,
    extent: Sequence[float] | None = None,
    workers: int | None = None,
    progress: Progress = SILENT,
    **settings: Any,
) -> dict[str, int]:
    """Write new, demolished, changed and unchanged buildings, and return how many there are of each."""
    from . import change as job

    earlier, later = _source(before), _source(after)
    layer = _layer_file(output, later.facts.crs, [*earlier.files, *later.files, model, area], progress)
    areas = [replace(each, crs=each.crs or later.facts.crs) for each in _areas(area, extent)]
    table = job.change(
        earlier, later, choose_model(path=model), Settings(**settings), areas, Workers(workers), progress
    )
    layer.publish([table])
    return table.tally("change", CHANGES)


@small_cache()
def audit(
    raster: Raster,
    buildings: File,
    output: File,
    *,
    model: File | None = None,
    area: File | None = None,
    extent: Sequence[float] | None = None,
    workers: int | None = None,
    progress: Progress = SILENT,
    **settings: Any,
) -> dict[str, float]:
    """Write confirmed, unmapped and not-seen buildings, and return their numbers and the map's offset."""
    from . import audit as job

    source, (table, crs) = _source(raster), read_table(buildings)
    layer = _layer_file(output, source.facts.crs, [*source.files, buildings, model, area], progress, table)
    detection = Detection(source, choose_model(path=model), Settings(**settings), _areas(area, extent))
    result = job.audit(detection, Shapes(table.geometries, crs, str(buildings)), Workers(workers), progress)
    layer.publish([result.table])
    return {**result.table.tally("status", STATUSES), "offset_m": result.offset_m}


@small_cache()
def describe(
    raster: Raster,
    output: File,
    *,
    descriptors: Sequence[str] = DESCRIBED_BY_DEFAULT,
    support: str = SUPPORTS[0],
    site_size: int | None = None,
    stride: int | None = None,
    polygons: File | None = None,
    near_infrared: bool = False,
    area: File | None = None,
    extent: Sequence[float] | None = None,
    workers: int | None = None,
    progress: Progress = SILENT,
) -> dict[str, float]:
    """Write descriptors as the bands of a `.tif`, or as attributes of the sites or of `polygons`."""
    from .describe import Description
    from .sites.supports import Support

    source = _source(raster)
    check_outputs([output], [*source.files, polygons, area])
    job = Description(
        source, descriptors, Support.named(support, site_size, stride), _areas(area, extent), near_infrared
    )
    if Path(output).suffix.lower() in GEOTIFF:
        if polygons:
            raise DrfError("The descriptors of polygons go into a vector file, not a GeoTIFF.")
        with Publication() as outputs, drafted_raster(output, job.image, write_raster, outputs) as write:
            for window, bands in job.as_image(Workers(workers), progress):
                write(window, bands)
        return {"bands": len(job.image.bands)}
    if polygons:
        table, crs = read_table(polygons)
        layer = LayerFile(output, crs, DRIVERS, table, progress=progress)
        described = job.of_polygons(Shapes(table.geometries, crs, str(polygons)), Workers(workers), progress)
        return {"count": layer.publish([described])}
    layer = LayerFile(output, source.facts.crs, DRIVERS, progress=progress)
    with spooled(job.as_sites(Workers(workers), progress)) as tables:
        return {"count": layer.publish(tables)}


def train_chips(
    folder: File,
    output: File,
    *,
    positive: Collection[int | str] = (1,),
    report: File | None = None,
    workers: int | None = None,
    progress: Progress = SILENT,
    **recipe: Any,
) -> dict[str, float]:
    """Train on a folder of NNN.jpg and NNN.txt, by default with the descriptors method."""
    from . import train as job
    from .io.chips import chip_paths, read_examples

    paths = chip_paths(folder)
    _check_training(output, report, [*paths, *(path.with_suffix(".txt") for path in paths), recipe.get("start")])
    chosen = job.Recipe.of(recipe, "descriptors")
    examples = read_examples(paths, chosen, positive, progress.part(0, 0.05))
    trained = job.train_on_examples(examples, chosen, "the user's own chips", Workers(workers), progress.part(0.05, 1))
    return job.publish(trained, output, report, str(folder))


def label_chips(
    folder: File,
    output: File,
    *,
    model: File,
    threshold: float = 0.5,
    workers: int | None = None,
    progress: Progress = SILENT,
) -> dict[str, float]:
    """Write predictedNNN.txt into the folder `output`, for each chip."""
    from .chips import format_labels, found_pixels, touched_sites
    from .io.chips import chip_paths, read_chip

    paths, chosen, level = chip_paths(folder), choose_model(path=model), Settings(threshold).threshold

    def label(path: Path) -> str:
        return format_labels(touched_sites(found_pixels(chosen, read_chip(path, chosen.card.channels), level)))

    with staged(Path(output, f"predicted{paths[0].stem}.txt")) as first:
        for text, path in zip(Workers(workers).map(label, paths, progress), paths, strict=True):
            draft = first if path == paths[0] else first.with_name(f"predicted{path.stem}.txt")
            draft.write_text(text)
    return {"count": len(paths)}
