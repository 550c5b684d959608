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

MOST_MAPPED = 20_000
_STYLE = """
body { font: 15px/1.5 sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; color: #222 }
td, th { padding: .2em 1em; border-bottom: 1px solid #ddd; text-align: right } th:first-child { text-align: left }
table { border-collapse: collapse } svg { max-width: 100%; max-height: 90vh } .key { padding: .1em .6em }
"""
_MISSED, _SPURIOUS, _RIGHT = "#56b4ff", "#ffb040", "#567c40"


def _write(path: Path, title: str, parts: Sequence[str]) -> None:
    head = f'<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
    path.write_text("\n".join([head, f"<h1>{title}</h1>", *parts, "</html>"]), "utf-8", "replace")


def _table(header: Sequence[str], rows: Sequence[tuple[str, Sequence[float]]]) -> str:
    lines = ["<tr><th></th>" + "".join(f"<th>{name}</th>" for name in header) + "</tr>"]
    lines += [f"<tr><th>{name}</th>" + "".join(f"<td>{each:.3f}</td>" for each in row) + "</tr>" for name, row in rows]
    return f"<table>{''.join(lines)}</table>"


def _row(name: str, scores: Overlap) -> tuple[str, Sequence[float]]:
    return name, (scores.iou, scores.precision, scores.recall, scores.f1)


def _chart(points: Sequence[tuple[float, float]], axes: tuple[str, str]) -> str:
    x = np.array(points)[:, 0]
    line = " ".join(f"{50 + 520 * (a - x.min()) / (np.ptp(x) or 1):.0f},{260 - 240 * b:.0f}" for a, b in points)
    ticks = "".join(
        f'<path d="M50 {260 - 240 * level:.0f}H570" stroke="#ddd"/>'
        f'<text x="20" y="{265 - 240 * level:.0f}">{level:g}</text>'
        for level in np.arange(6) / 5
    )
    ends = f'<text x="50" y="280">{x.min():.4g}</text><text x="570" y="280" text-anchor="end">{x.max():.4g}</text>'
    titles = f'<text x="310" y="285" text-anchor="middle">{axes[0]}</text><text x="50" y="12">{axes[1]}</text>'
    curve = f'<polyline points="{line}" fill="none" stroke="#c0392b" stroke-width="2"/>'
    return f'<svg viewBox="0 0 600 295" width="600" font-size="13">{ticks}{ends}{titles}{curve}</svg>'


def _error_map(found: np.ndarray, reference: np.ndarray, stretch: float) -> list[str]:
    """Two translucent layers, whose product is the colour of what is right."""
    notes, both = [], np.append(found, reference)
    if len(both) > MOST_MAPPED:
        distance = np.abs(centres(both) - np.median(centres(both), axis=0)).max(1)
        shown = distance <= np.partition(distance, MOST_MAPPED)[MOST_MAPPED]
        found, reference, both = found[shown[: len(found)]], reference[shown[len(found) :]], both[shown]
        notes.append(f"<p>The map shows the {MOST_MAPPED:,} polygons nearest the middle.</p>")
    left, bottom, right, top = shapely.total_bounds(both)
    scale = np.array([stretch, -1]) * 20_000 / max((right - left) * stretch, top - bottom)

    def layer(polygons: np.ndarray, colour: str) -> str:
        points, ring = shapely.get_coordinates(shapely.get_rings(polygon_parts(polygons)[0]), return_index=True)
        pixels, starts = ((points - [left, top]) * scale).round().astype(int).tolist(), np.diff(ring, prepend=-1)
        path = "".join(f"{'M' if start else ' '}{x} {y}" for (x, y), start in zip(pixels, starts, strict=True))
        return f'<path d="{path}" fill="{colour}" fill-rule="evenodd" style="mix-blend-mode:multiply"/>'

    width, height = (np.array([right - left, bottom - top]) * scale).round()
    layers = layer(reference, _MISSED) + layer(found, _SPURIOUS)
    keys = {_RIGHT: "right", _MISSED: "missed", _SPURIOUS: "found, but not in the reference"}
    legend = " ".join(
        f'<span class="key" style="background:{colour}">&nbsp;</span> {text}' for colour, text in keys.items()
    )
    return [f"<p>{legend}</p>", *notes, f'<svg viewBox="0 0 {width:.0f} {height:.0f}">{layers}</svg>']


def write_assessment(path: Path, result: "Assessment", found: str, reference: str) -> None:
    area, objects = result.area, result.objects
    _write(
        path,
        "Assessment",
        [
            f"<p>{escape(found)} against {escape(reference)}</p>",
            _table(("IoU", "Precision", "Recall", "F1"), [_row("By area", area), _row("By building", objects)]),
            f"<p>Found {area.found:,.0f} m², of which {area.common:,.0f} m² lie on the reference's "
            f"{area.true:,.0f} m². "
            f"{objects.common:,.0f} of {objects.true:,.0f} reference buildings of 20 m² or more were matched "
            f"one to one at an IoU above 0.5, and {objects.found - objects.common:,.0f} found ones match none.</p>",
            "<h2>Errors</h2>",
            *_error_map(result.found, result.reference, result.stretch),
        ],
    )


def write_training(path: Path, trained: "TrainingResult", data: str) -> None:
    rows = [*([_row("Before", trained.before)] if trained.before else []), _row("After", trained.after)]
    _write(
        path,
        "Training",
        [
            f"<p>A {trained.model.kind} model, from {escape(data)}</p>",
            "<h2>Scores on ground that it did not learn from</h2>",
            _table(("IoU", "Precision", "Recall", "F1"), rows),
            *(f"<p>{escape(remark)}</p>" for remark in trained.remarks),
            "<h2>Learning curve</h2>",
            _chart(trained.curve, trained.axes),
        ],
    )
