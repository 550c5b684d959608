from typing import TYPE_CHECKING, Any

from ..drf.choices import CHANGES
from . import parameters as p
from .base import ANALYSE, Algorithm

if TYPE_CHECKING:
    from .adapters.call import Call


class Change(Algorithm):
    """Compares two orthophotos, and marks each building as new, demolished, changed or unchanged.

    They may differ in resolution, CRS, season and light, and lie a few metres apart. A roof that is only
    narrowly missed on one date is not a change, nor is ground that only one of them covers.

    The field <b>change</b> holds the result. The layer has the later orthophoto's CRS.
    """

    TITLE, GROUP = "Building change", ANALYSE

    def declare(self) -> list[Any]:
        return [
            p.raster("BEFORE", "Earlier orthophoto"),
            p.raster("AFTER", "Later orthophoto"),
            *p.where(),
            *p.advanced(p.own_model()),
            *p.finding(),
            *p.reading(),
            p.layer_output("Change"),
            *p.figures(**{each.upper(): f"Buildings {each}" for each in CHANGES}),
        ]

    def perform(self, call: "Call") -> dict[str, Any]:
        from ..drf.change import change
        from .adapters import styles

        areas = call.areas("AFTER")
        before, after = call.source("BEFORE", areas), call.source("AFTER", areas)
        write = call.layer_writer("OUTPUT", after.facts.crs, styles.change)
        table = change(before, after, call.model(), call.settings(), areas, call.workers, call.progress)
        write([table])
        return table.tally("change", CHANGES)
