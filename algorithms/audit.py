from typing import TYPE_CHECKING, Any

from ..drf.choices import STATUSES
from . import parameters as p
from .base import ANALYSE, Algorithm

if TYPE_CHECKING:
    from .adapters.call import Call


class Audit(Algorithm):
    """Checks a building map against an orthophoto.

    The field <b>status</b> is <i>unmapped</i> for a building that the map lacks, <i>not_seen</i> for a mapped one
    that the imagery does not show, and otherwise <i>confirmed</i>. Within each status, the surest come first.

    The map's attributes and outlines are kept. A constant offset of up to 10 m between map and imagery is
    allowed for. Mapped buildings without imagery are left out.
    """

    TITLE, GROUP = "Audit a building map", ANALYSE

    def declare(self) -> list[Any]:
        return [
            p.raster(),
            p.polygons("MAP", "Building map", "A cadastre or OpenStreetMap extract, in any CRS."),
            *p.where(),
            *p.advanced(p.own_model()),
            *p.finding(),
            *p.reading(),
            p.layer_output("Audit"),
            *p.figures(**{each.upper(): f"Buildings {each.replace('_', ' ')}" for each in STATUSES}),
            *p.figures(OFFSET_M="Offset between map and imagery (m)"),
        ]

    def perform(self, call: "Call") -> dict[str, Any]:
        from ..drf.audit import audit
        from .adapters import styles

        detection, the_map = call.detection(), call.features("MAP")
        write = call.layer_writer("OUTPUT", detection.crs, styles.audit, the_map)
        result = audit(detection, the_map.shapes, call.workers, call.progress)
        write([result.table])
        return {**result.table.tally("status", STATUSES), "offset_m": result.offset_m}
