"""Runs inside the QGIS desktop, in the folder of test_desktop.py, and writes down what a new user would see."""

import json
import os
import traceback
from pathlib import Path

import processing
import pyplugin_installer
import qgis.utils
from qgis.core import QgsApplication, QgsFeatureRequest, QgsProject
from qgis.PyQt.QtCore import QPoint, Qt, QTimer
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QToolBar

iface, NAME, FOLDER, seen = qgis.utils.iface, "drf_structures", Path.cwd(), {}


def screenshot(name, widget):
    QTest.qWait(100)
    iface.mapCanvas().waitWhileRendering()
    widget.grab().save(str(FOLDER / f"{name}.png"))


def run_dialog(name, **parameters):
    """Opens the algorithm's dialog, presses Run, and returns the layers that it loaded."""
    earlier, dialog, finished = (
        set(QgsProject.instance().mapLayers()),
        processing.createAlgorithmDialog(f"drf:{name}", parameters),
        [],
    )
    dialog.algorithmFinished.connect(lambda succeeded, _: finished.append(succeeded))
    dialog.resize(950, 700)
    dialog.show()
    screenshot(f"{name}-dialog", dialog)
    dialog.runButton().click()
    while not finished:
        QTest.qWait(50)
    QTest.qWait(100)
    dialog.close()
    layers = [layer for key, layer in QgsProject.instance().mapLayers().items() if key not in earlier]
    seen[name] = {"succeeded": finished[0], "layers": {each.name(): each.renderer().type() for each in layers}}
    screenshot(name, iface.mainWindow())
    for layer in layers:
        QgsProject.instance().layerTreeRoot().findLayer(layer).setItemVisibilityChecked(name == "sitegrid")
    return layers


def paint(grid):
    def labelled():
        return [
            site["label"] for site in grid.getFeatures(QgsFeatureRequest().setFilterExpression("label IS NOT NULL"))
        ]

    menus, view, left = qgis.utils.plugins[NAME].menus, iface.mapCanvas().viewport(), Qt.MouseButton.LeftButton
    iface.setActiveLayer(grid)
    menus.entries[1].trigger()
    middle = view.rect().center()
    QTest.mouseClick(view, left, pos=middle)
    seen["clicked"] = labelled()
    menus.brushes.actions()[2].trigger()
    QTest.mousePress(view, left, pos=middle - QPoint(100, 0))
    QTest.mouseRelease(view, left, pos=middle + QPoint(100, 0))
    seen["dragged"] = labelled()
    screenshot("paint", iface.mainWindow())
    menus.painter.undo()
    seen["undone"] = labelled()


def use_the_plugin():
    iface.mainWindow().resize(1300, 850)
    pyplugin_installer.instance().installFromZipFile(str(FOLDER / f"{NAME}.zip"))
    ortho, truth = iface.addRasterLayer(str(FOLDER / "ortho.tif"), "Orthophoto"), str(FOLDER / "buildings.gpkg")
    iface.mapCanvas().zoomToFullExtent()
    run_dialog("detect", INPUT=ortho, OUTPUT=str(FOLDER / "found.gpkg"))
    run_dialog("regularize", INPUT=truth)
    run_dialog("density", INPUT=truth, CELL_SIZE=60, CELL_SHAPE="hexagon")
    run_dialog("change", BEFORE=ortho, AFTER=ortho)
    run_dialog("audit", INPUT=ortho, MAP=truth)
    run_dialog("assess", INPUT=str(FOLDER / "found.gpkg"), REFERENCE=truth)
    run_dialog("train", INPUT=ortho, LABELS=truth, STEPS=2)
    run_dialog("describe", INPUT=ortho)
    run_dialog("exportchips", INPUT=ortho, LABELS=truth, COUNT=2)
    paint(*run_dialog("sitegrid", INPUT=ortho, OUTPUT=str(FOLDER / "grid.gpkg")))
    for step, change in (("reloaded", qgis.utils.reloadPlugin), ("unloaded", qgis.utils.unloadPlugin)):
        change(NAME)
        provider = QgsApplication.processingRegistry().providerById("drf")
        menus = [each for each in iface.rasterMenu().actions() if "DRF" in each.text()]
        seen[step] = [bool(provider), len(menus), len(iface.mainWindow().findChildren(QToolBar, "DrfPaintSites"))]


def main():
    errors = []
    qgis.utils.showException = lambda *error, **_: errors.append("".join(traceback.format_exception(*error[:3])))
    try:
        use_the_plugin()
    except Exception:
        errors.append(traceback.format_exc())
    (FOLDER / "seen.json").write_text(json.dumps(seen | {"errors": errors}))
    os._exit(0)


QTimer.singleShot(0, main)
