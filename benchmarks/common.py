"""What the benchmarks share: the data, and printing tables."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from training.scenes import DATA

WORK = Path(__file__).parents[1] / "build" / "bench"
PARDUBICE = DATA / "train" / "pardubice" / "ortho.tif"
KNOWN = ("inria", "boston")
NEW = ("christchurch", "kampala", "rio-grande", "south-tyrol")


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
