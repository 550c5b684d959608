from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import QgsProcessingParameterFile

from ..drf.choices import PRESETS
from . import parameters as p
from .base import LEARN, Algorithm

if TYPE_CHECKING:
    from .adapters.call import Call


class SiteGrid(Algorithm):
    """Lays a grid of 8 m sites over imagery, for quick labelling.

    Save it to a file, then label it with <i>Raster ▸ DRF Structures ▸ Paint sites</i>. The field <b>label</b> is
    0 for background, 1 for a site that touches a building and 2 for another structure. <i>Train a model</i>
    takes the grid, and ignores sites that have no label yet.

    A model can fill the grid in, so that you only correct it. To view or correct a chip's label or prediction
    file, give the chip as the orthophoto and the file under the advanced parameters.
    """

    TITLE, GROUP = "Make a site grid", LEARN

    def declare(self) -> list[Any]:
        label_file = QgsProcessingParameterFile("LABEL_FILE", "Label file of a chip", extension="txt", optional=True)
        return [
            p.raster(),
            *p.where(),
            p.choice("PRESET", "Fill in with", ("nothing", *PRESETS), "A bundled model that labels the sites first."),
            *p.advanced(p.own_model(), p.helped(label_file, "NNN.txt or predictedNNN.txt.")),
            *p.reading(),
            p.layer_output("Sites"),
            *p.figures(COUNT="Sites"),
        ]

    def perform(self, call: "Call") -> dict[str, Any]:
        from ..drf.sitegrid import chip_grid, site_grid
        from .adapters import styles

        areas, preset = call.areas(), call.text("PRESET")
        source = call.source("INPUT", areas)
        write = call.layer_writer("OUTPUT", source.facts.crs, styles.sites)
        if call.given("LABEL_FILE"):
            table = chip_grid(source, Path(call.text("LABEL_FILE")))
        else:
            model = call.model(preset) if preset in PRESETS or call.given("MODEL") else None
            table = site_grid(source, areas, model, call.workers, call.progress.part(0, 0.8))
        return {"count": write([table])}
