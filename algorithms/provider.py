from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..drf.output.formats import ALL_FORMATS, GEOTIFF
from .assess import Assess
from .audit import Audit
from .base import ICON
from .change import Change
from .density import Density
from .describe import Describe
from .detect import Detect
from .exportchips import ExportChips
from .regularize import Regularize
from .sitegrid import SiteGrid
from .train import Train


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "drf"

    def name(self) -> str:
        return "DRF Structures"

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return [ending[1:] for ending in GEOTIFF]

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        written_here = [each for each in super().supportedOutputVectorLayerExtensions() if f".{each}" in ALL_FORMATS]
        # QGIS lists only one ending for GeoJSON.
        return [*written_here, "json"]

    def loadAlgorithms(self) -> None:
        for algorithm in (Detect, Regularize, Train, Assess, SiteGrid, ExportChips, Describe, Density, Change, Audit):
            self.addAlgorithm(algorithm())
