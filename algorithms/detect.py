from typing import TYPE_CHECKING, Any

from qgis.core import QgsProcessingParameterCrs, QgsProcessingParameterRasterDestination

from ..drf.choices import PRESETS
from . import parameters as p
from .base import FIND, Algorithm

if TYPE_CHECKING:
    from .adapters.call import Call


class Detect(Algorithm):
    """Finds buildings in an orthophoto, and draws a polygon for each.

    Choose the imagery and press Run. Each polygon has its <b>area_m2</b> on the ground and a <b>confidence</b>
    from 0 to 1 that you can filter on.

    The <b>footprints</b> preset outlines single buildings. <b>sites</b> marks built-up ground in squares of 8 m.

    If your region comes out badly, draw a few dozen buildings and use <i>Train a model</i>.
    """

    TITLE, GROUP = "Detect buildings", FIND

    def declare(self) -> list[Any]:
        target = QgsProcessingParameterCrs("TARGET_CRS", "CRS of the output", optional=True)
        return [
            p.raster(),
            p.choice("PRESET", "What to find", PRESETS, "footprints: single buildings. sites: built-up ground."),
            p.own_model(),
            *p.where(),
            *p.finding(),
            *p.advanced(p.helped(target, "By default that of the raster.")),
            *p.reading(),
            p.layer_output("Buildings"),
            QgsProcessingParameterRasterDestination("PROBABILITY", "Probability", optional=True, createByDefault=False),
            *p.advanced(p.layer_output("Ground that a web layer failed to supply", "UNEXAMINED", optional=True)),
            *p.figures(COUNT="Polygons found", UNEXAMINED_M2="Area not examined (m²)"),
        ]

    def perform(self, call: "Call") -> dict[str, Any]:
        from .adapters import styles

        job = call.detection(call.text("PRESET"), call.crs("TARGET_CRS"))
        write = call.layer_writer("OUTPUT", job.crs, styles.buildings)
        write_unexamined = call.layer_writer("UNEXAMINED", job.ortho.crs, styles.unexamined)
        image = call.raster_writer("PROBABILITY", job.image, styles.probability)
        with job.spooled(call.workers, call.progress.part(0, 0.97), image) as tables:
            count = write(tables)
        write_unexamined([job.unexamined])
        return {"count": count, "unexamined_m2": float(job.unexamined.columns["area_m2"].sum())}
