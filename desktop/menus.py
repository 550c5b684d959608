"""The plugin's entries in the Raster menu, and the toolbar for painting sites."""

from __future__ import annotations

from functools import partial
from html import escape
from typing import Any

from qgis.core import QgsApplication, QgsProject, QgsVariantUtils
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QAction, QActionGroup, QFileDialog

from ..algorithms.algorithm import ICON
from ..drf.errors import DrfError
from ..drf.options import COLUMN, LABEL, ROW, SITE_CLASSES
from ..drf.runtime.requirements import require_engine
from .painter import SitePainter, is_site_grid

MENU = "DRF Structures"


class Menus:
    """Creating it adds the entries and the toolbar to QGIS, and `remove` takes them away."""

    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self.painter = SitePainter(iface.mapCanvas())
        self.painter.problem.connect(self._warn)
        QgsProject.instance().layersWillBeRemoved["QStringList"].connect(self.painter.forget)
        self.toolbar = iface.addToolBar("Paint sites")
        self.toolbar.setObjectName("DrfPaintSites")
        self.brushes = QActionGroup(self.toolbar)
        self.brushes.setExclusionPolicy(QActionGroup.ExclusionPolicy.ExclusiveOptional)
        for label, title in SITE_CLASSES.items():
            text = "Erase" if label is None else title.capitalize()
            brush = self.toolbar.addAction(text)
            self.brushes.addAction(brush)
            brush.setCheckable(True)
            brush.setToolTip(f"Click or drag to mark sites as {title}")
            brush.triggered.connect(partial(self._choose_brush, label))
        self.painter.deactivated.connect(self._uncheck_brushes)
        undo_icon = QgsApplication.getThemeIcon("mActionUndo.svg")
        self.toolbar.addAction(undo_icon, "Undo the last stroke", self.painter.undo)
        save_icon = QgsApplication.getThemeIcon("mActionFileSaveAs.svg")
        self.toolbar.addAction(save_icon, "Save as a chip's label file…", self._export)
        self.toolbar.hide()
        self.entries = []
        for title, slot in (("Detect buildings…", self._detect), ("Paint sites", self._start_painting)):
            entry = QAction(QIcon(ICON), title, iface.mainWindow())
            entry.triggered.connect(slot)
            iface.addPluginToRasterMenu(MENU, entry)
            self.entries.append(entry)

    def remove(self) -> None:
        self._iface.mapCanvas().unsetMapTool(self.painter)
        QgsProject.instance().layersWillBeRemoved["QStringList"].disconnect(self.painter.forget)
        self._iface.mainWindow().removeToolBar(self.toolbar)
        for entry in self.entries:
            self._iface.removePluginRasterMenu(MENU, entry)
        for each in (*self.entries, self.toolbar, self.painter):
            each.setParent(None)
            each.deleteLater()

    def _warn(self, text: str) -> None:
        self._iface.messageBar().pushWarning(MENU, escape(text))

    def _detect(self) -> None:
        from qgis import processing

        processing.execAlgorithmDialog("drf:detect")

    def _start_painting(self) -> None:
        self.toolbar.show()
        self.brushes.actions()[1].trigger()
        layer = self._iface.activeLayer()
        if is_site_grid(layer) and layer.isTemporary():
            self._warn("This grid is temporary. To keep your labels, right-click it and choose Make Permanent.")

    def _choose_brush(self, label: int | None) -> None:
        self.painter.label = label
        self._iface.mapCanvas().setMapTool(self.painter)
        self.brushes.actions()[list(SITE_CLASSES).index(label)].setChecked(True)

    def _uncheck_brushes(self) -> None:
        for brush in self.brushes.actions():
            brush.setChecked(False)

    def _export(self) -> None:
        layer = self._iface.activeLayer()
        if not is_site_grid(layer):
            self._warn("Select a site grid in the Layers panel.")
            return
        path, _ = QFileDialog.getSaveFileName(self._iface.mainWindow(), "Save labels", "", "Label files (*.txt)")
        if path:
            self.save_label_file(layer, path)

    def save_label_file(self, layer: Any, path: str) -> None:
        sites = [(site[ROW], site[COLUMN], site[LABEL]) for site in layer.getFeatures()]
        try:
            require_engine()
            from ..drf.jobs.sitegrid import write_label_file

            labelled = [site for site in sites if not any(map(QgsVariantUtils.isNull, site))]
            write_label_file(path, labelled, len(sites))
        except DrfError as error:
            self._warn(str(error))
