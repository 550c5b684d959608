"""Site label files (`NNN.txt`), and which of their sites a mask of pixels marks."""

from pathlib import Path

import numpy as np

from ..arrays import reduce_cells
from ..errors import DrfError

#: The side in pixels of the sites in label files and site grids, as in Kumar and Hebert's papers.
LABEL_SITE = 16
#: Larger label files are refused unread. A chip's has about 500 bytes.
MAX_BYTES = 1_000_000
#: A site touches a structure if this share of it is covered: 3 of its 256 pixels. Set by judgement.
TOUCHED = 0.01
#: The most digits in a label.
_MAX_DIGITS = 3


def _is_label(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= _MAX_DIGITS


def parse_labels(text: str, name: str) -> np.ndarray:
    """Return the labels in a text that has a row of sites per line, with commas between the values.

    >>> parse_labels("0,1,\\r\\n\\r\\n2, 0", "007.txt").tolist()
    [[0, 1], [2, 0]]
    """
    rows: list[list[int]] = []
    for number, line in enumerate(text.splitlines(), 1):
        # Spreadsheets save with semicolons or tabs, and pad rows with empty values.
        with_commas = line.replace(";", ",").replace("\t", ",")
        values = [value.strip(' "') for value in with_commas.rstrip(', "').split(",")]
        if values == [""]:
            continue
        wrong = next((value for value in values if not _is_label(value)), None)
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
    """Read a label file, and check that it fits a picture whose shape is `pixels`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DrfError(f"{path} is over {MAX_BYTES // 10**6} MB, the limit for a label file.")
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
    """Return the text of a label file: a line per row of sites, with a comma after each value."""
    lines = []
    for row in labels.astype(int).tolist():
        lines.append("".join(f"{value}," for value in row) + "\n")
    return "".join(lines)


def touched_sites(found: np.ndarray, share: float = TOUCHED) -> np.ndarray:
    """Return a mask of the sites of which the pixel mask `found` covers at least `share`."""
    covered_pixels = reduce_cells(np.add, found.astype(np.int32), LABEL_SITE)
    return covered_pixels >= share * LABEL_SITE**2


def majority_per_site(mask: np.ndarray) -> np.ndarray:
    """Return a mask of the sites that a pixel mask covers by half or more.

    This suits a rasterised site grid, whose squares may be shifted against these sites.
    """
    return touched_sites(mask, 0.5)
