from typing import TYPE_CHECKING, Any

from qgis.core import QgsProcessingParameterRasterDestination

from ..drf.choices import DESCRIBED_BY_DEFAULT
from ..drf.errors import DrfError
from . import parameters as p
from .base import LEARN, Algorithm

if TYPE_CHECKING:
    from .adapters.call import Call


class Describe(Algorithm):
    """Measures texture and colour, for use in other classifiers.

    Ask for a <b>raster</b> with a named band per descriptor, or for a <b>layer</b> with a field per descriptor.
    The layer holds the sites (patches or superpixels), or your own polygons if you give some.

    A name ends in its scale: 1 is the site, and 2 and 3 take in more and more of its surroundings.
    """

    TITLE, GROUP = "Describe imagery", LEARN

    def declare(self) -> list[Any]:
        families, support, *tuning = p.describing(DESCRIBED_BY_DEFAULT)
        return [
            p.raster(),
            families,
            support,
            p.polygons("POLYGONS", "Describe these polygons instead", "Their attributes are kept.", optional=True),
            *p.where(),
            *p.advanced(*tuning),
            *p.reading(),
            QgsProcessingParameterRasterDestination("RASTER", "Descriptor raster", optional=True),
            p.layer_output("Described polygons", optional=True),
        ]

    def perform(self, call: "Call") -> dict[str, Any]:
        from ..drf.describe import Description
        from ..drf.sites.supports import Support
        from ..drf.tables import spooled
        from .adapters import styles

        if not call.given("OUTPUT") and (call.given("POLYGONS") or not call.given("RASTER")):
            raise DrfError("Choose where the described polygons go (OUTPUT), or ask for a raster without POLYGONS.")
        areas, support = (
            call.areas(),
            Support.named(call.text("SUPPORT"), call.value("SITE_SIZE"), call.value("STRIDE")),
        )
        job = Description(
            call.source("INPUT", areas), call.names("DESCRIPTORS"), support, areas, call.value("NEAR_INFRARED")
        )
        share = call.given("RASTER") / (call.given("RASTER") + call.given("OUTPUT"))
        layer = call.features("POLYGONS") if call.given("POLYGONS") else None
        write = call.layer_writer("OUTPUT", layer.shapes.crs if layer else job.ortho.crs, styles.buildings, layer)
        if image := call.raster_writer("RASTER", job.image):
            with image as write_window:
                for window, bands in job.as_image(call.workers, call.progress.part(0, share)):
                    write_window(window, bands)
        if layer:
            write([job.of_polygons(layer.shapes, call.workers, call.progress.part(share, 1))])
        elif call.given("OUTPUT"):
            with spooled(job.as_sites(call.workers, call.progress.part(share, 1))) as tables:
                write(tables)
        return {}
