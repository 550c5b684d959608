"""The plugin's entry in the Processing Toolbox."""

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..drf.options import GEOTIFF_ENDINGS, JOBS
from ..drf.output.formats import ALL_FORMATS
from .algorithm import ICON, Algorithm


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "drf"

    def name(self) -> str:
        return "DRF Structures"

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return [ending[1:] for ending in GEOTIFF_ENDINGS]

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        written_here = [each for each in super().supportedOutputVectorLayerExtensions() if f".{each}" in ALL_FORMATS]
        # QGIS lists only one ending for GeoJSON.
        return [*written_here, "json"]

    def loadAlgorithms(self) -> None:
        for job in JOBS.values():
            if job.group:
                self.addAlgorithm(Algorithm(job))
