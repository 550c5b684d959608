"""Opening a job's model, with the encoder where that is needed."""

from dataclasses import replace
from typing import cast

from ..encoder.encoder import Encoder
from ..encoder.weights import find_weights
from ..models.file import choose_model
from ..models.head import HeadModel
from ..models.model import Model
from ..models.network import NetworkModel
from ..options import PRESET
from ..progress import Progress
from .host import File, Host

#: How far a download moves the progress bar.
_DOWNLOAD_PROGRESS = 0.5


def open_encoder(host: Host, progress: Progress) -> Encoder:
    """Return the encoder. Its first use downloads it."""
    return Encoder(find_weights(host.fetch_encoder, progress.part(0, _DOWNLOAD_PROGRESS)))


def default_guide() -> NetworkModel:
    """Return the guide of the `precise` preset: the default network, which skips no ground."""
    return replace(cast(NetworkModel, choose_model()), shortcuts=None)


def open_model(host: Host, path: File | None, progress: Progress, preset: str = PRESET.default) -> Model:
    """Return the model at `path` if one is given, or else the preset, ready to run."""
    model = choose_model(preset, path)
    if isinstance(model, HeadModel):
        # A user's head may have learned what the default network does not see, so that cannot guide it.
        guide = None if path else default_guide()
        return replace(model, encoder=open_encoder(host, progress), guide=guide)
    if isinstance(model, NetworkModel):
        return model
    from ..models.descriptors import DescriptorModel  # the default job starts sooner without it

    described = cast(DescriptorModel, model)
    encoder = open_encoder(host, progress) if "encoder" in described.describer.families else None
    return replace(described, describer=replace(described.describer, encoder=encoder))
