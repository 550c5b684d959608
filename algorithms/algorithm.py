"""A job as a Processing algorithm. NumPy and the engine are imported only when one runs, so QGIS starts quickly."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
)
from qgis.PyQt.QtGui import QIcon

from ..drf.errors import DrfError
from ..drf.runtime.declarations import Job
from ..drf.runtime.requirements import require_engine
from .parameters import parameter_for

ICON = str(Path(__file__).parents[1] / "icon.svg")


class Algorithm(QgsProcessingAlgorithm):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job

    def name(self) -> str:
        return self._job.name

    def displayName(self) -> str:
        return self._job.title

    def group(self) -> str:
        return self._job.group or ""

    def groupId(self) -> str:
        return self.group().split()[0].lower()

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def tags(self) -> list[str]:
        return ["buildings", "footprints", "orthophoto", "drf"]

    def shortDescription(self) -> str:
        return self._job.paragraphs[0]

    def shortHelpString(self) -> str:
        return "\n".join(self._job.paragraphs)

    def createInstance(self) -> Algorithm:
        return Algorithm(self._job)

    def initAlgorithm(self, configuration: dict | None = None) -> None:
        for option in self._job.options:
            if option.in_qgis:
                self.addParameter(parameter_for(option))
        for figure in self._job.figures:
            self.addOutput(QgsProcessingOutputNumber(figure.name.upper(), figure.title))

    def prepareAlgorithm(
        self, parameters: dict, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        try:
            require_engine()
            from .adapters.inputs import Inputs

            self._prepared: Any = Inputs(self, parameters, context)
        except DrfError as error:
            # It is raised later, in `processAlgorithm`. From here, `processing.run` would show only a general message.
            self._prepared = error
        return True

    def processAlgorithm(
        self, parameters: dict, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict:
        prepared = self._prepared
        self._prepared = None
        try:
            if isinstance(prepared, DrfError):
                raise prepared
            from .adapters.host import QgisHost

            return QgisHost(self._job, self, parameters, context, feedback, prepared).run()
        except DrfError as error:
            message = str(error)
        # QGIS never frees the exception that it is given, so that must not hold the job's layers and arrays.
        del prepared
        raise QgsProcessingException(message)
