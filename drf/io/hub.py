"""Fetching the encoder's weights with the hub's own client, into its usual cache."""

from pathlib import Path
from typing import Any

from ..encoder import weights
from ..errors import DrfError
from ..progress import Progress
from ..runtime.requirements import require


def fetch_encoder(progress: Progress) -> Path:
    """See `drf.encoder.weights.Fetch`."""
    hub = require("huggingface_hub")
    cached = hub.try_to_load_from_cache(weights.NAME, weights.FILE, revision=weights.REVISION)
    if isinstance(cached, str):
        return Path(cached)

    class Bar(require("tqdm").tqdm):  # type: ignore[misc]
        """Passes the client's progress on, and draws nothing."""

        def __init__(self, *_: Any, initial: int = 0, **__: Any) -> None:
            super().__init__(disable=True)
            self._received = initial

        def update(self, count: int = 1) -> None:
            self._received += count
            progress.report(min(1, self._received / weights.BYTES))

    weights.announce_download(progress)
    try:
        # The weights are public, so the user's own token is not sent.
        path = hub.hf_hub_download(weights.NAME, weights.FILE, revision=weights.REVISION, token=False, tqdm_class=Bar)
    except DrfError:
        raise
    except Exception as error:  # the client passes on the errors of two HTTP libraries, which share no base
        raise weights.download_error(error) from error
    return Path(path)
