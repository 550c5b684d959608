"""How much of the gap from the default to `precise` Adapt closes on the new regions, and how long it takes."""

import time

import numpy as np

from drf import api

from .common import DATA, NEW, WORK, heading, row
from .presets import Results


def main() -> None:
    heading("Adapt: IoU", ["", "`footprints`", "Adapted", "`precise`", "Seconds to adapt"])
    rows = []
    for scene in NEW:
        start = time.perf_counter()
        api.adapt(DATA / "test" / scene / "ortho.tif", WORK / "adapted.drf")
        seconds = time.perf_counter() - start
        models: tuple[dict[str, object], ...] = ({}, {"model": WORK / "adapted.drf"}, {"preset": "precise"})
        rows.append([Results(**options).scores((scene,))[0]["iou"] for options in models])
        row(scene, *rows[-1], round(seconds))
    default, adapted, precise = np.mean(rows, axis=0)
    row("Mean", default, adapted, precise, f"{(adapted - default) / (precise - default):.0%} of the gap")
