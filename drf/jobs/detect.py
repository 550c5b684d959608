"""The detection job."""

from collections.abc import Sequence

from ..options import (
    MIN_AREA,
    OUTLINE,
    PRESET,
    THRESHOLD,
)
from ..progress import SILENT, Progress
from ..runtime.workers import Workers
from .detection import Detection, Settings
from .host import Extent, Figures, File, Host, Overrides, Polygons, Raster, read_limits, read_shapes
from .opening import open_model


def detect(
    host: Host,
    raster: Raster,
    output: File | None = None,
    *,
    preset: str = PRESET.default,
    model: File | None = None,
    area: Polygons | None = None,
    extent: Extent | None = None,
    clip: bool = False,
    keep: Polygons | None = None,
    threshold: float = THRESHOLD.default,
    min_area: float = MIN_AREA.default,
    outline: str = OUTLINE.default,
    right_angles: bool = False,
    merge_attached: bool = False,
    resolution: float | None = None,
    target_crs: str | None = None,
    probability: File | None = None,
    unexamined: File | None = None,
    crs: str | None = None,
    bands: Sequence[int] | None = None,
    pixel_size: float | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress = SILENT,
) -> Figures:
    """Find the buildings in an orthophoto, and draw a polygon for each.

    Returns
    -------
    Result
        `count`, the number of polygons. Their fields are `id`, `area_m2` and `confidence`, from 0 to 1.

    Raises
    ------
    DrfError
        If an input cannot be read, an option is out of range, or an output cannot be written.

    Examples
    --------
    >>> from drf import api
    >>> found = api.detect("ortho.tif", min_area=20)
    >>> found.polygons[0].geom_type, min(found.columns["area_m2"]) >= 20
    ('Polygon', True)
    >>> api.detect("ortho.tif", "found.gpkg", min_area=20)["count"] == len(found.polygons)
    True
    """
    limits = read_limits(host, area, extent)
    source = host.raster(raster, Overrides(crs, bands, pixel_size), limits, resolution)
    target = None if target_crs is None else host.crs(target_crs)
    settings = Settings(threshold, min_area, outline, resolution, right_angles, merge_attached, clip)
    kept = None if keep is None else read_shapes(host, keep)
    detection = Detection(source, open_model(host, model, progress, preset), settings, limits, target, kept)
    write = host.layer_output(output, detection.crs)
    write_unexamined = host.layer_output(unexamined, detection.ortho.crs) if unexamined else None
    image = host.raster_output(probability, detection.image) if probability else None
    with detection.run_and_spool(Workers(workers, scheduler), progress.part(0, 0.97), image) as tables:
        figures: Figures = {"count": write(tables)}
    if write_unexamined:
        write_unexamined([detection.unexamined])
    if detection.ortho.remote:
        figures["unexamined_m2"] = float(detection.unexamined.columns["area_m2"].sum())
    return figures
