"""A map tool that paints the labels of a site grid."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsFeatureRequest, QgsGeometry, QgsPointXY, QgsVariantUtils, QgsVectorLayer
from qgis.gui import QgsMapCanvas, QgsMapMouseEvent, QgsMapTool
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtGui import QKeyEvent, QKeySequence

from ..drf.options import COLUMN, LABEL, ROW


def is_site_grid(layer: Any) -> bool:
    return isinstance(layer, QgsVectorLayer) and {ROW, COLUMN, LABEL} <= set(layer.fields().names())


class SitePainter(QgsMapTool):
    """Gives `label` to the sites of the current layer under a click or a drag. Each change is saved at once."""

    problem = pyqtSignal(str)

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__(canvas)
        self.label: int | None = 1
        #: Where the mouse last was during a stroke, in the layer's CRS. None between strokes.
        self._last_point: QgsPointXY | None = None
        #: Per stroke: its layer, and the earlier label of each site that it changed.
        self._strokes: list[tuple[QgsVectorLayer, dict[int, Any]]] = []
        self.setCursor(Qt.CursorShape.CrossCursor)

    def canvasPressEvent(self, event: QgsMapMouseEvent) -> None:
        layer = self.canvas().currentLayer()
        if event.button() != Qt.MouseButton.LeftButton:
            return
        if not is_site_grid(layer):
            self.problem.emit("Select a site grid in the Layers panel. The algorithm Make a site grid creates one.")
            return
        self._strokes.append((layer, {}))
        self._last_point = self.toLayerCoordinates(layer, event.mapPoint())
        self.canvasMoveEvent(event)

    def canvasMoveEvent(self, event: QgsMapMouseEvent) -> None:
        if self._last_point is None:
            return
        layer, earlier = self._strokes[-1]
        point = self.toLayerCoordinates(layer, event.mapPoint())
        # The whole way from the last position, so that a quick drag skips no site.
        if point == self._last_point:
            path = QgsGeometry.fromPointXY(point)
        else:
            path = QgsGeometry.fromPolylineXY([self._last_point, point])
        self._last_point = point
        newly_touched = {}
        for site in layer.getFeatures(QgsFeatureRequest(path.boundingBox())):
            if site.id() not in earlier and site.geometry().intersects(path):
                newly_touched[site.id()] = site[LABEL]
        if newly_touched and self._save(layer, dict.fromkeys(newly_touched, self.label)):
            earlier.update(newly_touched)

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        self.canvasMoveEvent(event)
        if self._last_point is not None:
            _, changed = self._strokes[-1]
            if not changed:
                self._strokes.pop()
        self._last_point = None

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Undo):
            self.undo()

    def undo(self) -> None:
        self._last_point = None
        if self._strokes:
            layer, earlier = self._strokes.pop()
            labels = {site: None if QgsVariantUtils.isNull(label) else label for site, label in earlier.items()}
            self._save(layer, labels)

    def forget(self, layer_ids: list[str]) -> None:
        """Drop the strokes on layers that are being removed from the project."""
        self._last_point = None
        self._strokes = [(layer, earlier) for layer, earlier in self._strokes if layer.id() not in layer_ids]

    def _save(self, layer: QgsVectorLayer, labels: dict[int, int | None]) -> bool:
        """Set the labels of sites, given by feature id, and return whether that worked."""
        field = layer.fields().indexOf(LABEL)
        if layer.isEditable():  # the user's own edit session decides when to save
            saved = all(layer.changeAttributeValue(site, field, label) for site, label in labels.items())
        else:
            saved = layer.dataProvider().changeAttributeValues({site: {field: label} for site, label in labels.items()})
        if not saved:
            self.problem.emit("The label could not be saved. Is the layer's file read-only?")
        layer.triggerRepaint()
        return saved
