"""The assessment job."""

import numpy as np
import shapely

from ..geometry.assessment import Assessment, score_polygons
from ..geometry.ground import Crs, areas_m2
from ..geometry.tables import Table
from ..progress import SILENT, Progress
from .host import Figures, File, Host, Polygons, read_shapes
from .reports import write_assessment

#: One polygon lies in another if that covers this share of it. Set by judgement.
_INSIDE_SHARE = 0.5
#: A building is missed, and a polygon false, if the other layer covers less than this share. Set by judgement.
_TOUCHED_SHARE = 0.25


def _errors(result: Assessment, crs: Crs | None) -> Table:
    """Return the unmatched buildings, each fault once: `false` and `merged` as found, the rest as they really are."""
    found, true, common = result.pairs
    found_shares = common / shapely.area(result.found)[found]
    true_shares = common / shapely.area(result.reference)[true]
    found_count = len(result.found)
    true_count = len(result.reference)
    holds_true = true_shares > _INSIDE_SHARE
    is_piece = found_shares > _INSIDE_SHARE
    merged = np.bincount(found[holds_true], minlength=found_count) > 1
    merged &= result.spurious | (np.bincount(found[holds_true & result.missed[true]], minlength=found_count) > 0)
    split = np.bincount(true[is_piece], minlength=true_count) > 1
    split &= result.missed | (np.bincount(true[is_piece & result.spurious[found]], minlength=true_count) > 0)
    unexplained = result.missed & ~split
    unexplained[true[holds_true & merged[found]]] = False
    is_touched = np.bincount(true, true_shares, true_count) >= _TOUCHED_SHARE
    false = result.spurious & ~merged & (np.bincount(found, found_shares, found_count) < _TOUCHED_SHARE)
    by_error = {
        "missed": result.reference[unexplained & ~is_touched],
        "false": result.found[false],
        "merged": result.found[merged],
        "split": result.reference[split],
        "misshapen": result.reference[unexplained & is_touched],
    }
    polygons = np.concatenate(list(by_error.values()))
    names = np.array(list(by_error), object).repeat([len(each) for each in by_error.values()])
    return Table(polygons, {"error": names, "area_m2": areas_m2(polygons, crs).round(2)})


def assess(
    host: Host,
    found: Polygons,
    reference: Polygons,
    *,
    area: Polygons | None = None,
    report: File | None = None,
    errors: File | None = None,
    progress: Progress = SILENT,
) -> Figures:
    """Score found polygons against a reference.

    Returns
    -------
    Result
        `iou`, `precision` and `recall` by area, and `object_f1` and `tight_f1` by building, each from 0 to 1.

    Raises
    ------
    DrfError
        If the reference has no polygons in the area, an input cannot be read, or an output cannot be written.

    Examples
    --------
    >>> from drf import api
    >>> import shapely
    >>> api.assess(shapely.box(0, 0, 10, 6), shapely.box(0, 0, 10, 10))
    {'iou': 0.6, 'precision': 1.0, 'recall': 0.6, 'object_f1': 1.0, 'tight_f1': 0.0}
    """
    found_shapes = read_shapes(host, found)
    reference_shapes = read_shapes(host, reference)
    limit = None if area is None else read_shapes(host, area)
    crs = found_shapes.crs or reference_shapes.crs
    write_errors = host.layer_output(errors, crs) if errors else None
    result = score_polygons(found_shapes, reference_shapes, limit, progress)
    if write_errors:
        write_errors([_errors(result, crs)])
    if report:
        with host.outputs.file(report) as draft:
            write_assessment(draft, result, found_shapes.name, reference_shapes.name)
    return result.figures
