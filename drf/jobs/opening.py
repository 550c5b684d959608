"""Opening a job's model, with the encoder where that is needed."""

from collections.abc import Collection
from dataclasses import replace
from typing import cast

from ..encoder.encoder import Encoder
from ..encoder.weights import find_weights
from ..models.file import choose_model
from ..models.model import Model
from ..options import PRESET
from ..progress import Progress
from .host import File, Host

#: How far a download moves the progress bar.
_DOWNLOAD_PROGRESS = 0.5


def open_encoder(host: Host, families: Collection[str], progress: Progress) -> Encoder | None:
    """Return the encoder if it is among the descriptor families. Its first use downloads it."""
    if "encoder" not in families:
        return None
    return Encoder(find_weights(host.fetch_encoder, progress.part(0, _DOWNLOAD_PROGRESS)))


def open_model(host: Host, path: File | None, progress: Progress, preset: str = PRESET.default) -> Model:
    """Return the model at `path` if one is given, or else the preset, ready to run."""
    model = choose_model(preset, path)
    if model.kind != "descriptors":
        return model
    from ..models.descriptors import DescriptorModel  # the default job starts sooner without it

    described = cast(DescriptorModel, model)
    encoder = open_encoder(host, described.describer.families, progress)
    return replace(described, describer=replace(described.describer, encoder=encoder))
