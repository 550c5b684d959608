"""Site label files (`NNN.txt`), and labelling the sites of a small picture."""

from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

from .arrays import enlarge, logit, reduce_cells
from .errors import DrfError
from .field.field import Field
from .field.inference import min_cut
from .imagery.ortho import Picture
from .learning.examples import LABEL_SITE, Example
from .models.model import Model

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


def chip_example(picture: Picture, labels: np.ndarray, positive: Collection[int]) -> Example:
    numbers = enlarge(np.isin(labels, list(positive)).astype(np.uint8), LABEL_SITE)
    rows, columns = numbers.shape
    whole_sites = Picture(picture.pixels[:rows, :columns], picture.valid[:rows, :columns])
    return Example(whole_sites, numbers, whole_sites.valid, coarse=True, ground=whole_sites.valid)


def found_pixels(
    model: Model, picture: Picture, threshold: float = 0.5, infer: Callable[[Field], np.ndarray] = min_cut
) -> np.ndarray:
    """Where a model finds structures in a picture small enough to be taken in one piece."""
    field = model.field(picture.padded(model.layout.unit), -float(logit(threshold)))
    return pixels_of(field, infer(field), picture)


def pixels_of(field: Field, labels: np.ndarray, picture: Picture) -> np.ndarray:
    rows, columns = picture.valid.shape
    return enlarge(field.sites.paint(labels), field.sites.cell)[:rows, :columns] & picture.valid


def touched_sites(found: np.ndarray, share: float = TOUCHED) -> np.ndarray:
    return reduce_cells(np.add, found.astype(np.int32), LABEL_SITE) >= share * LABEL_SITE**2


def mostly(mask: np.ndarray) -> np.ndarray:
    """Per site, from a mask of squares that may lie on another lattice."""
    return touched_sites(mask, 0.5)
