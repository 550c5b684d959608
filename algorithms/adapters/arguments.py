"""The parameters of one run of an algorithm, as the arguments of its job."""

from typing import Any

from qgis.core import QgsProcessingAlgorithm, QgsProcessingContext

from ...drf.runtime.declarations import Job, Kind, check_value
from .inputs import is_given

#: The job gets the parameter's name, and passes that back to its host.
_BY_NAME = (Kind.RASTER, Kind.LAYER, Kind.EXTENT, Kind.CRS, Kind.LAYER_OUTPUT)
#: How QGIS evaluates the others, where that is not as text.
_EVALUATORS = {
    Kind.NUMBER: QgsProcessingAlgorithm.parameterAsDouble,
    Kind.INTEGER: QgsProcessingAlgorithm.parameterAsInt,
    Kind.SWITCH: QgsProcessingAlgorithm.parameterAsBoolean,
    Kind.CHOICES: QgsProcessingAlgorithm.parameterAsEnumStrings,
    Kind.RASTER_OUTPUT: QgsProcessingAlgorithm.parameterAsOutputLayer,
    Kind.FILE_OUTPUT: QgsProcessingAlgorithm.parameterAsFileOutput,
    Kind.FOLDER_OUTPUT: QgsProcessingAlgorithm.parameterAsFileOutput,
}


def job_arguments(
    job: Job, algorithm: QgsProcessingAlgorithm, parameters: dict, context: QgsProcessingContext
) -> dict[str, Any]:
    """Return the checked value of each option that was given, by its name in the job's function."""
    arguments = {}
    for option in job.options:
        if not (option.in_qgis and is_given(parameters, option.key)):
            continue
        if option.kind in _BY_NAME:
            arguments[option.name] = option.key
        else:
            evaluate = _EVALUATORS.get(option.kind, QgsProcessingAlgorithm.parameterAsString)
            value = evaluate(algorithm, parameters, option.key, context)
            arguments[option.name] = check_value(option, value, option.key)
    return arguments
