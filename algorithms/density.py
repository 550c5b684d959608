from typing import TYPE_CHECKING, Any

from ..drf.choices import CELL_SHAPES, CELL_SIZE_M
from . import parameters as p
from .base import ANALYSE, Algorithm

if TYPE_CHECKING:
    from .adapters.call import Call


class Density(Algorithm):
    """Counts buildings and built ground per zone, or per square or hexagonal cell.

    Each zone gets <b>count</b>, <b>built_m2</b>, <b>coverage</b> (0 to 1), <b>per_km2</b>, <b>median_m2</b> and
    <b>zone_m2</b>. A building on a border is counted once and its area is split, so the totals add up.
    """

    TITLE, GROUP = "Building density", ANALYSE

    def declare(self) -> list[Any]:
        return [
            p.polygons("INPUT", "Buildings", "Such as the output of Detect buildings."),
            p.polygons("ZONES", "Zones", "Without zones, a grid of cells is laid over the buildings.", optional=True),
            p.number("CELL_SIZE", "Cell size (m)", CELL_SIZE_M, 0, "From side to side."),
            p.choice("CELL_SHAPE", "Cell shape", CELL_SHAPES, "Used where there are no zones."),
            p.layer_output("Density"),
            *p.figures(
                COUNT="Buildings counted", BUILT_M2="Built area (m²)", COVERAGE="Share of the zones that is built"
            ),
        ]

    def perform(self, call: "Call") -> dict[str, Any]:
        from ..drf.density import density, grid_cells, totals
        from .adapters import styles

        buildings, layer = call.shapes("INPUT"), call.features("ZONES") if call.given("ZONES") else None
        zones = layer.shapes if layer else grid_cells(buildings, call.value("CELL_SIZE"), call.text("CELL_SHAPE"))
        write = call.layer_writer("OUTPUT", zones.crs or buildings.crs, styles.density, layer)
        table = density(buildings, zones, call.progress.part(0, 0.9))
        write([table])
        return totals(table)
