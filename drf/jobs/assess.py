"""The assessment job."""

from ..geometry.assessment import score_polygons
from ..progress import SILENT, Progress
from .host import Figures, File, Host, Polygons, read_shapes
from .reports import write_assessment


def assess(
    host: Host,
    found: Polygons,
    reference: Polygons,
    *,
    area: Polygons | None = None,
    report: File | None = None,
    progress: Progress = SILENT,
) -> Figures:
    """Score found polygons against a reference.

    Returns
    -------
    Result
        `iou`, `precision` and `recall` by area, and `object_f1` by building, each from 0 to 1.

    Raises
    ------
    DrfError
        If the reference has no polygons in the area, an input cannot be read, or the report cannot be written.

    Examples
    --------
    >>> from drf import api
    >>> import shapely
    >>> api.assess(shapely.box(0, 0, 10, 6), shapely.box(0, 0, 10, 10))
    {'iou': 0.6, 'precision': 1.0, 'recall': 0.6, 'object_f1': 1.0}
    """
    found_shapes = read_shapes(host, found)
    reference_shapes = read_shapes(host, reference)
    limit = None if area is None else read_shapes(host, area)
    result = score_polygons(found_shapes, reference_shapes, limit, progress)
    if report:
        with host.outputs.file(report) as draft:
            write_assessment(draft, result, found_shapes.name, reference_shapes.name)
    return result.figures
