from typing import TYPE_CHECKING, Any

from ..drf.choices import TOLERANCE_M
from . import parameters as p
from .base import FIND, Algorithm

if TYPE_CHECKING:
    from .adapters.call import Call


class Regularize(Algorithm):
    """Gives polygons straight walls and right angles, where they are near to having them.

    Round and oblique shapes stay true, courtyards and attributes are kept, and polygons that did not overlap
    still do not. <i>Detect buildings</i> already does this.
    """

    TITLE, GROUP = "Regularise outlines", FIND

    def declare(self) -> list[Any]:
        return [
            p.polygons("INPUT", "Polygons", "In any CRS."),
            p.number("TOLERANCE", "Tolerance (m)", TOLERANCE_M, 0, "About how far a wall may move."),
            p.layer_output("Regularised"),
            *p.figures(COUNT="Features written"),
        ]

    def perform(self, call: "Call") -> dict[str, Any]:
        from ..drf.regularize import regularize
        from .adapters import styles

        layer = call.features("INPUT")
        write = call.layer_writer("OUTPUT", layer.shapes.crs, styles.buildings, layer)
        table = regularize(layer.shapes, call.value("TOLERANCE"), call.progress.part(0, 0.8))
        return {"count": write([table])}
