"""What all the algorithms share. NumPy and the engine are imported only when one runs, so QGIS starts quickly."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import QgsProcessingAlgorithm, QgsProcessingContext, QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtGui import QIcon

from ..drf.errors import DrfError
from ..drf.requirements import require_engine

if TYPE_CHECKING:
    from .adapters.call import Call

ICON = str(Path(__file__).parents[1] / "icon.svg")
FIND, ANALYSE, LEARN = "Find buildings", "Analyse", "Label and train"


class Algorithm(QgsProcessingAlgorithm):
    """A subclass is named as its class, in lower case, and its docstring is its help."""

    TITLE: str
    GROUP: str

    def declare(self) -> list[Any]:
        """The parameters and outputs."""
        raise NotImplementedError

    def perform(self, call: Call) -> dict[str, Any]:
        """Do the job, draft its outputs, and return its figures."""
        raise NotImplementedError

    def name(self) -> str:
        return type(self).__name__.lower()

    def displayName(self) -> str:
        return self.TITLE

    def group(self) -> str:
        return self.GROUP

    def groupId(self) -> str:
        return self.GROUP.split()[0].lower()

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def tags(self) -> list[str]:
        return ["buildings", "footprints", "orthophoto", "drf"]

    def shortDescription(self) -> str:
        return self.shortHelpString().partition("\n")[0]

    def shortHelpString(self) -> str:
        return "\n".join(" ".join(paragraph.split()) for paragraph in str(self.__doc__).split("\n\n"))

    def createInstance(self) -> Algorithm:
        return type(self)()

    def initAlgorithm(self, configuration: dict | None = None) -> None:
        for each in self.declare():
            (self.addParameter if hasattr(each, "defaultValue") else self.addOutput)(each)

    def prepareAlgorithm(
        self, parameters: dict, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        try:
            require_engine()
            from .adapters.inputs import Layers

            self._prepared: Layers | DrfError | None = Layers(self, parameters, context)
        except DrfError as error:
            self._prepared = error  # raised from here, `processing.run` would show only a general message
        return True

    def processAlgorithm(
        self, parameters: dict, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict:
        prepared, self._prepared = self._prepared, None
        try:
            if isinstance(prepared, DrfError):
                raise prepared
            from .adapters.call import Call

            return Call(self, parameters, context, feedback, prepared).run(self.perform)
        except DrfError as error:
            message = str(error)
        # QGIS never frees the exception that it is given, so that must not hold the job's layers and arrays.
        del prepared
        raise QgsProcessingException(message)
