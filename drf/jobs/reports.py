"""Self-contained HTML reports of training and assessment."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely

from ..geometry.ground import centres
from ..geometry.polygons import polygon_parts
from ..geometry.scores import Overlap

if TYPE_CHECKING:
    from ..geometry.assessment import Assessment
    from ..learning.examples import TrainingResult

#: The error map shows about this many polygons at most, which bounds the file's size. Set by judgement.
MAX_MAP_POLYGONS = 20_000
#: The longer side of the error map, in SVG units. Coordinates are rounded to whole ones.
_MAP_SIDE = 20_000
_STYLE = """
body { font: 15px/1.5 sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; color: #222 }
td, th { padding: .2em 1em; border-bottom: 1px solid #ddd; text-align: right } th:first-child { text-align: left }
table { border-collapse: collapse } svg { max-width: 100%; max-height: 90vh } .key { padding: .1em .6em }
"""
_MISSED_COLOUR = "#56b4ff"
_SPURIOUS_COLOUR = "#ffb040"
#: What the two colours above give where they are multiplied.
_CORRECT_COLOUR = "#567c40"


def _write_page(path: Path, title: str, body: Sequence[str]) -> None:
    head = f'<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
    page = "\n".join([head, f"<h1>{title}</h1>", *body, "</html>"])
    path.write_text(page, encoding="utf-8", errors="replace")


def _score_table(rows: dict[str, Overlap]) -> str:
    """Return an HTML table with a row of scores for each name."""
    header = "".join(f"<th>{name}</th>" for name in ("IoU", "Precision", "Recall", "F1"))
    lines = [f"<tr><th></th>{header}</tr>"]
    for name, scores in rows.items():
        values = "".join(f"<td>{value:.3f}</td>" for value in (scores.iou, scores.precision, scores.recall, scores.f1))
        lines.append(f"<tr><th>{name}</th>{values}</tr>")
    return f"<table>{''.join(lines)}</table>"


def _line_chart(points: Sequence[tuple[float, float]], axis_titles: tuple[str, str]) -> str:
    """Return an SVG chart of (x, y) points with y from 0 to 1.

    In SVG units, the plot runs from 50 to 570 across, and from 260 (y = 0) up to 20 (y = 1).
    """
    xs = np.array(points)[:, 0]
    x_range = np.ptp(xs) or 1
    x_title, y_title = axis_titles
    vertices = " ".join(f"{50 + 520 * (x - xs.min()) / x_range:.0f},{260 - 240 * y:.0f}" for x, y in points)
    grid_lines = "".join(
        f'<path d="M50 {260 - 240 * y:.0f}H570" stroke="#ddd"/><text x="20" y="{265 - 240 * y:.0f}">{y:g}</text>'
        for y in np.arange(6) / 5
    )
    limits = f'<text x="50" y="280">{xs.min():.4g}</text><text x="570" y="280" text-anchor="end">{xs.max():.4g}</text>'
    titles = f'<text x="310" y="285" text-anchor="middle">{x_title}</text><text x="50" y="12">{y_title}</text>'
    curve = f'<polyline points="{vertices}" fill="none" stroke="#c0392b" stroke-width="2"/>'
    return f'<svg viewBox="0 0 600 295" width="600" font-size="13">{grid_lines}{limits}{titles}{curve}</svg>'


def _error_map(found: np.ndarray, reference: np.ndarray, aspect: float) -> list[str]:
    """Return the HTML of a map with both layers, whose colours multiply where they agree, and of its legend.

    `aspect` is how much longer on the ground a unit of the CRS is across than down.
    """
    notes = []
    both = np.append(found, reference)
    if len(both) > MAX_MAP_POLYGONS:
        positions = centres(both)
        distance = np.abs(positions - np.median(positions, axis=0)).max(1)
        shown = distance <= np.partition(distance, MAX_MAP_POLYGONS)[MAX_MAP_POLYGONS]
        found_shown, reference_shown = np.split(shown, [len(found)])
        found = found[found_shown]
        reference = reference[reference_shown]
        both = both[shown]
        notes.append(f"<p>The map shows the {MAX_MAP_POLYGONS:,} polygons nearest the middle.</p>")
    left, bottom, right, top = shapely.total_bounds(both)
    longer_side = max((right - left) * aspect, top - bottom)
    scale = np.array([aspect, -1]) * _MAP_SIDE / longer_side

    def svg_layer(polygons: np.ndarray, colour: str) -> str:
        rings = shapely.get_rings(polygon_parts(polygons)[0])
        points, ring = shapely.get_coordinates(rings, return_index=True)
        vertices = ((points - [left, top]) * scale).round().astype(int).tolist()
        starts_ring = np.diff(ring, prepend=-1)
        path = "".join(f"{'M' if start else ' '}{x} {y}" for (x, y), start in zip(vertices, starts_ring, strict=True))
        return f'<path d="{path}" fill="{colour}" fill-rule="evenodd" style="mix-blend-mode:multiply"/>'

    width, height = (np.array([right - left, bottom - top]) * scale).round()
    layers = svg_layer(reference, _MISSED_COLOUR) + svg_layer(found, _SPURIOUS_COLOUR)
    keys = {_CORRECT_COLOUR: "right", _MISSED_COLOUR: "missed", _SPURIOUS_COLOUR: "found, but not in the reference"}
    legend = " ".join(
        f'<span class="key" style="background:{colour}">&nbsp;</span> {text}' for colour, text in keys.items()
    )
    return [f"<p>{legend}</p>", *notes, f'<svg viewBox="0 0 {width:.0f} {height:.0f}">{layers}</svg>']


def write_assessment(path: Path, result: "Assessment", found_name: str, reference_name: str) -> None:
    """Write the scores of one layer against another, and a map of the errors."""
    area = result.area
    objects = result.objects
    body = [
        f"<p>{escape(found_name)} against {escape(reference_name)}</p>",
        _score_table({"By area": area, "By building": objects, "By building, tightly": result.tight_objects}),
        f"<p>Found {area.found:,.0f} m², of which {area.common:,.0f} m² lie on the reference's {area.true:,.0f} m². "
        f"{objects.common:,.0f} of {objects.true:,.0f} reference buildings of 20 m² or more were matched "
        f"one to one at an IoU above 0.5, and {objects.found - objects.common:,.0f} found ones match none. "
        "A tight match has an IoU above 0.75.</p>",
        "<h2>Errors</h2>",
        *_error_map(result.found, result.reference, result.aspect_ratio),
    ]
    _write_page(path, "Assessment", body)


def write_training(path: Path, trained: "TrainingResult", data_name: str) -> None:
    """Write a model's held-out scores and its learning curve."""
    before = {"Before": trained.before} if trained.before else {}
    body = [
        f"<p>A model of the kind '{trained.model.kind}', from {escape(data_name)}</p>",
        "<h2>Scores on ground that it did not learn from</h2>",
        _score_table({**before, "After": trained.after}),
        *(f"<p>{escape(remark)}</p>" for remark in trained.remarks),
        "<h2>Learning curve</h2>",
        _line_chart(trained.curve, trained.axes),
    ]
    _write_page(path, "Training", body)
