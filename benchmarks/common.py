"""What the benchmarks share: the data, the outside scorer, and printing tables."""

import runpy
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from training.scenes import DATA

WORK = Path(__file__).parents[1] / "build" / "bench"
TOOLS = DATA.parent / "tools"
PARDUBICE = DATA / "train" / "pardubice" / "ortho.tif"
KNOWN = ("inria", "boston")
NEW = ("christchurch", "kampala", "rio-grande", "south-tyrol")


@cache
def _scorer() -> Any:
    return runpy.run_path(str(TOOLS / "score.py"))["score"]


def score(scene: str, layer: Path, skip_left: float = 0.0) -> dict[str, float]:
    """By a script that shares no code with the product."""
    return _scorer()(DATA / "test" / scene, layer, skip_left)


def both(scores: Iterable[dict[str, float]]) -> str:
    """Mean IoU and mean per-building F1."""
    return "{:.3f} / {:.3f}".format(*np.mean([(each["iou"], each["object_f1"]) for each in scores], axis=0))


def heading(title: str, columns: Sequence[str]) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    print("|" + "---|" * len(columns))


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{each:.3f}" if isinstance(each, float) else str(each) for each in cells) + " |", flush=True
    )
