"""Site label files (`NNN.txt`), and which of their sites a mask of pixels marks."""

from pathlib import Path

import numpy as np

from ..arrays import reduce_cells
from ..errors import DrfError

#: The side in pixels of the sites in label files and site grids.
LABEL_SITE = 16
MOST_BYTES = 1_000_000
#: A site is a structure if this share of it was found.
TOUCHED = 0.01


def parse_labels(text: str, name: str) -> np.ndarray:
    """A row of sites per line, with commas between the values.

    >>> parse_labels("0,1,\\r\\n\\r\\n2, 0", "007.txt").tolist()
    [[0, 1], [2, 0]]
    """
    rows: list[list[int]] = []
    for number, line in enumerate(text.splitlines(), 1):
        # Spreadsheets save with semicolons or tabs, and pad with empty cells.
        values = [value.strip(' "') for value in line.replace(";", ",").replace("\t", ",").rstrip(', "').split(",")]
        if values == [""]:
            continue
        wrong = next((value for value in values if not (value.isascii() and value.isdigit() and len(value) < 4)), None)
        if wrong is not None:
            raise DrfError(
                f"{name}, line {number}: {wrong[:20]!r} is not a site label. Use whole numbers such as 0,1,2."
            )
        if rows and len(values) != len(rows[0]):
            raise DrfError(f"{name}, line {number}: it has {len(values)} sites, but the first row has {len(rows[0])}.")
        rows.append([int(value) for value in values])
    if not rows:
        raise DrfError(f"{name} holds no site labels.")
    return np.array(rows)


def read_labels(path: Path, pixels: tuple[int, ...]) -> np.ndarray:
    """The labels for a picture of that shape."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise DrfError(f"{path} is over {MOST_BYTES // 10**6} MB, the limit for a label file.")
        labels = parse_labels(path.read_text("utf-8-sig"), str(path))
    except OSError as error:
        raise DrfError(f"Cannot read the labels {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise DrfError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    expected = (pixels[0] // LABEL_SITE, pixels[1] // LABEL_SITE)
    if labels.shape != expected:
        raise DrfError(f"{path} has {labels.shape} rows and columns of sites, but its picture has {expected}.")
    return labels


def format_labels(labels: np.ndarray) -> str:
    return "".join("".join(f"{value}," for value in row) + "\n" for row in labels.astype(int).tolist())


def touched_sites(found: np.ndarray, share: float = TOUCHED) -> np.ndarray:
    return reduce_cells(np.add, found.astype(np.int32), LABEL_SITE) >= share * LABEL_SITE**2


def majority_per_site(mask: np.ndarray) -> np.ndarray:
    """Per site, from a mask of squares that may lie on another lattice."""
    return touched_sites(mask, 0.5)
