"""DRF Structures, as a QGIS plugin. The engine is the `drf` package inside it."""

from typing import Any


def classFactory(iface: Any) -> Any:
    from .plugin import Plugin

    return Plugin(iface)
