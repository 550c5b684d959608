from typing import TYPE_CHECKING, Any

from . import parameters as p
from .base import LEARN, Algorithm

if TYPE_CHECKING:
    from .adapters.call import Call


class Assess(Algorithm):
    """Scores found polygons against a reference that you trust.

    <b>IoU</b>, <b>precision</b> and <b>recall</b> go by area. <b>Object F1</b> counts buildings of 20 m² or more
    that match one to one at an IoU above 0.5. The report has a map of the errors.

    If the reference covers only part of the ground, give that part as the area.
    """

    TITLE, GROUP = "Assess accuracy", LEARN

    def declare(self) -> list[Any]:
        return [
            p.polygons("INPUT", "Found polygons", "Such as the output of Detect buildings."),
            p.polygons("REFERENCE", "Reference polygons", "Any CRS will do."),
            p.polygons("AREA", "Only within these polygons", "Both layers are clipped to them.", optional=True),
            p.report_output("Accuracy report"),
            *p.figures(IOU="IoU", PRECISION="Precision", RECALL="Recall", OBJECT_F1="Object F1"),
        ]

    def perform(self, call: "Call") -> dict[str, Any]:
        from ..drf.assess import assess
        from ..drf.reports import write_assessment

        found, reference = call.shapes("INPUT"), call.shapes("REFERENCE")
        result = assess(found, reference, call.optional_shapes("AREA"), call.progress)
        if "REPORT" in call.files:
            with call.outputs.file(call.files["REPORT"]) as draft:
                write_assessment(draft, result, found.name, reference.name)
        return result.figures
