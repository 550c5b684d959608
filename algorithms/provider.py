from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from .assess import Assess
from .audit import Audit
from .base import ICON, LAYER_FORMATS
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
        return ["tif", "tiff"]

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return [each for each in super().supportedOutputVectorLayerExtensions() if each in LAYER_FORMATS]

    def loadAlgorithms(self) -> None:
        for algorithm in (Detect, Regularize, Train, Assess, SiteGrid, ExportChips, Describe, Density, Change, Audit):
            self.addAlgorithm(algorithm())
