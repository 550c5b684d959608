"""The regularising job: straight walls and right angles for any polygon layer."""

from collections.abc import Sequence

from ..geometry.polygons import (
    has_polygons,
)
from ..imagery.ortho import Ortho
from ..options import TOLERANCE
from ..outlines.regularising import Squaring
from ..progress import SILENT, Progress
from .host import Figures, File, Host, Overrides, Polygons, Raster
from .regularization import EDGE_GRID, regularize_shapes


def regularize(
    host: Host,
    polygons: Polygons,
    output: File | None = None,
    *,
    raster: Raster | None = None,
    tolerance: float = TOLERANCE.default,
    right_angles: bool = False,
    crs: str | None = None,
    bands: Sequence[int] | None = None,
    pixel_size: float | None = None,
    progress: Progress = SILENT,
) -> Figures:
    """Give polygons straight walls and right angles, and keep their attributes.

    Returns
    -------
    Result
        `count`, the number of features.

    Raises
    ------
    DrfError
        If an input cannot be read, an option is out of range, or an output cannot be written.

    Examples
    --------
    >>> from drf import api
    >>> import shapely
    >>> ragged = shapely.Polygon([(0, 0), (6, 0.3), (12, 0), (12, 9), (0, 9)])
    >>> len(api.regularize(ragged).polygons[0].exterior.coords) - 1
    4
    """
    layer = host.layer(polygons)
    write = host.layer_output(output, layer.shapes.crs, layer.table)
    ortho = None
    if raster is not None and has_polygons(layer.shapes.polygons):
        ortho = Ortho(host.raster(raster, Overrides(crs, bands, pixel_size), [layer.shapes]), EDGE_GRID)
    squaring = Squaring.ALWAYS if right_angles else Squaring.USUALLY
    table = regularize_shapes(layer.shapes, tolerance, squaring, ortho, progress.part(0, 0.8))
    return {"count": write([table])}
