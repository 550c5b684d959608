"""Site grids: squares of 16 working pixels for users to label, empty or filled in."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from ..errors import DrfError
from ..geometry.assessment import covered_shares
from ..geometry.ground import Shapes
from ..geometry.polygons import affine
from ..geometry.tables import Table
from ..geometry.windows import Window
from ..imagery.grid import SITE_GRID
from ..imagery.ortho import Ortho
from ..imagery.source import Source
from ..labels.site_files import LABEL_SITE, TOUCHED, format_labels, read_labels
from ..models.model import Model
from ..options import (
    COLUMN,
    LABEL,
    PREFILL,
    ROW,
)
from ..output.publication import staged_file
from ..progress import SILENT, Progress
from ..runtime.workers import ALL_CORES, Workers
from .detection import Detection
from .host import Extent, Figures, File, Host, Overrides, Polygons, Raster, read_limits
from .opening import open_model

#: The largest grid, which bounds the memory. Set by judgement.
MAX_SITES = 500_000


def _squares(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the squares of the sites at these rows and columns, in pixels."""
    return shapely.box(*(np.array([columns, rows, columns + 1, rows + 1]) * LABEL_SITE))


def make_site_grid(
    source: Source,
    areas: Sequence[Shapes] = (),
    model: Model | None = None,
    workers: Workers = ALL_CORES,
    progress: Progress = SILENT,
) -> Table:
    """Return the sites whose centres lie on the raster and within all `areas`.

    With a model, a site's label is 1 if it touches a detected polygon, and 0 if not. Without one, labels are masked.
    """
    ortho = Ortho(source, SITE_GRID, areas=areas)  # at 0.5 m for any model, so that sites measure 8 m
    grid = Window.around(ortho.region).in_cells(LABEL_SITE)
    if grid.shape[0] * grid.shape[1] > MAX_SITES:
        raise DrfError(f"The grid would have over {MAX_SITES:,} sites. Give a smaller area or extent.")
    rows, columns = (axis.ravel() for axis in np.mgrid[grid.top : grid.bottom, grid.left : grid.right])
    inside = shapely.contains_xy(ortho.region, (columns + 0.5) * LABEL_SITE, (rows + 0.5) * LABEL_SITE)
    rows = rows[inside]
    columns = columns[inside]
    if not len(rows):
        raise DrfError("The area is smaller than a site. Give one of at least 8 m each way.")
    squares = ortho.to_crs(_squares(rows, columns))
    labels = np.ma.masked_all(len(squares), np.int32)
    if model is not None:
        detection = Detection(source, model, areas=areas)
        found = Table.concatenate(detection.run(workers, progress.part(0, 0.7))).geometries
        # A model whose cells are as large as sites draws too much already, so it must cover half of a site.
        min_share = 0.5 if model.layout.cell >= LABEL_SITE else TOUCHED
        labels[:] = covered_shares(squares, found, progress.part(0.7, 1)) >= min_share
    return Table(squares, {ROW: rows, COLUMN: columns, LABEL: labels})


def chip_grid(chip: Source, label_file: Path) -> Table:
    """Return the sites of a label or prediction file, placed over its chip."""
    labels = read_labels(label_file, chip.info.shape)
    rows, columns = (axis.ravel() for axis in np.indices(labels.shape))
    squares = affine(_squares(rows, columns), chip.info.transform)
    return Table(squares, {ROW: rows, COLUMN: columns, LABEL: labels.ravel()})


def write_label_file(path: str | Path, sites: Sequence[tuple[int, int, int]], count: int) -> None:
    """Write a grid of `count` sites as a label file. `sites` has the row, column and label of each labelled one."""
    if not count:
        raise DrfError("The grid has no sites.")
    if len(sites) < count:
        raise DrfError(f"{count - len(sites):,} sites have no label yet. A label file needs them all.")
    rows, columns, values = np.array(sites, float).astype(int).T  # some formats give numbers back as reals or text
    labels = np.zeros((np.ptp(rows) + 1, np.ptp(columns) + 1), int)
    if labels.size != count:
        raise DrfError("A label file needs a full rectangle of sites.")
    labels[rows - rows.min(), columns - columns.min()] = values
    with staged_file(path) as draft:
        draft.write_text(format_labels(labels))


def sitegrid(
    host: Host,
    raster: Raster,
    output: File | None = None,
    *,
    area: Polygons | None = None,
    extent: Extent | None = None,
    preset: str = PREFILL.default,
    model: File | None = None,
    label_file: File | None = None,
    crs: str | None = None,
    bands: Sequence[int] | None = None,
    pixel_size: float | None = None,
    workers: int | None = None,
    progress: Progress = SILENT,
) -> Figures:
    """Lay a grid of 8 m sites over imagery, for labelling.

    Returns
    -------
    Result
        `count`, the number of sites. Their fields are `site_row`, `site_col` and `label`.

    Raises
    ------
    DrfError
        If there would be over 500,000 sites, an input cannot be read, or the output cannot be written.

    Examples
    --------
    >>> from drf import api
    >>> grid = api.sitegrid("ortho.tif", preset="footprints")
    >>> grid["count"], set(grid.columns["label"])
    (1600, {0, 1})
    """
    limits = read_limits(host, area, extent)
    source = host.raster(raster, Overrides(crs, bands, pixel_size), limits)
    write = host.layer_output(output, source.info.crs)
    if label_file:
        table = chip_grid(source, Path(label_file))
    else:
        prefill = model or preset != PREFILL.default
        prefill_model = open_model(host, model, progress, preset) if prefill else None
        table = make_site_grid(source, limits, prefill_model, Workers(workers), progress.part(0, 0.8))
    return {"count": write([table])}
