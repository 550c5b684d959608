from typing import TYPE_CHECKING, Any

from qgis.core import QgsProcessingParameterFolderDestination

from . import parameters as p
from .base import LEARN, Algorithm

if TYPE_CHECKING:
    from .adapters.call import Call


class ExportChips(Algorithm):
    """Cuts random chips of 256 × 256 pixels at 0.5 m, each with a text file of its 16 × 16 site labels.

    <code>drf train-chips</code> reads the folder. A site is 1 if it touches a structure, and 0 if not. A site
    grid's other structures stay 2.

    All structures in the area must be labelled. From a site grid, chips are cut only where every site is.
    """

    TITLE, GROUP = "Export training chips", LEARN

    def declare(self) -> list[Any]:
        return [
            p.raster(),
            p.polygons("LABELS", "Labels", "Outlines of the structures, or a site grid."),
            p.polygons("AREA", "Fully labelled area", "By default the whole raster.", optional=True),
            p.number("COUNT", "Number of chips", 100, 1, "Chips may overlap.", whole=True),
            p.switch("ROTATE", "Rotate at random", "Each chip gets an angle of its own."),
            *p.advanced(*p.which_labels(), p.seed()),
            p.reading()[0],
            QgsProcessingParameterFolderDestination("OUTPUT", "Chips"),
        ]

    def perform(self, call: "Call") -> dict[str, Any]:
        from ..drf.exportchips import export_chips
        from .adapters.writers import write_jpeg

        labels, area = call.labels(), call.optional_shapes("AREA")
        source = call.source("INPUT", [area] if area else [])
        choices = call.value("COUNT"), call.value("ROTATE"), call.value("SEED")
        export_chips(source, labels, area, call.files["OUTPUT"], write_jpeg, *choices, call.progress)
        return {}
