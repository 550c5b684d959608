"""The job that labels a folder of chips."""

from pathlib import Path

from ..labels.site_files import format_labels, touched_sites
from ..models.pixels import found_pixels
from ..options import (
    THRESHOLD,
)
from ..progress import SILENT, Progress
from ..runtime.workers import Workers
from .chips import chip_paths, read_chip
from .host import Figures, File, Host
from .opening import open_model


def label_chips(
    host: Host,
    folder: File,
    output: File,
    *,
    model: File,
    threshold: float = THRESHOLD.default,
    workers: int | None = None,
    progress: Progress = SILENT,
) -> Figures:
    """Write the site labels that a model gives each chip, as predictedNNN.txt in the folder `output`.

    Returns
    -------
    Result
        `count`, the number of chips.

    Raises
    ------
    DrfError
        If a chip or the model cannot be read, or the output cannot be written.

    Examples
    --------
    >>> from drf import api
    >>> _ = api.exportchips("ortho.tif", "buildings.gpkg", "town_chips", count=4)
    >>> _ = api.train_chips("town_chips", "small.drf")
    >>> api.label_chips("town_chips", "predictions", model="small.drf")
    {'count': 4}
    """
    paths = chip_paths(folder)
    chosen = open_model(host, model, progress)

    def label(path: Path) -> str:
        picture = read_chip(host, path, chosen.card.channels)
        return format_labels(touched_sites(found_pixels(chosen, picture, threshold)))

    texts = Workers(workers).map(label, paths, progress)
    # A draft lies in a temporary folder, and all files in that folder are moved into place when the job succeeds.
    with host.outputs.file(Path(output, f"predicted{paths[0].stem}.txt")) as first_draft:
        for text, path in zip(texts, paths, strict=True):
            draft = first_draft if path == paths[0] else first_draft.with_name(f"predicted{path.stem}.txt")
            draft.write_text(text)
    return {"count": len(paths)}
