"""What QGIS loads: the Processing provider, and in the desktop the tool that paints sites."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsApplication

from .algorithms.provider import Provider


class Plugin:
    def __init__(self, iface: Any) -> None:
        self.iface = iface
        self.provider: Provider | None = None

    def initProcessing(self) -> None:
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        from .desktop.menus import Menus

        self.initProcessing()
        self.menus = Menus(self.iface)

    def unload(self) -> None:
        if hasattr(self, "menus"):
            self.menus.remove()
        QgsApplication.processingRegistry().removeProvider(self.provider)
        self.provider = None
