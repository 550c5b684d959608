"""Which encoder is used, and finding, checking and reading its weights."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..errors import DrfError
from ..progress import Progress

NAME = "facebook/dinov2-base"
REVISION = "f9e44c814b77203eaa57a6bdbbd535f21ede1415"
FILE = "model.safetensors"
SHA256 = "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841"
BYTES = 346_345_912
HUB = "https://huggingface.co"
#: The environment variable that names a folder with `FILE`, in place of a download.
FOLDER_VARIABLE = "DRF_ENCODER"

#: Returns the file, and first downloads it unless it has done so before. If that fails, it raises `download_error`.
Fetch = Callable[[Progress], Path]

_CHUNK_BYTES = 1 << 24


def url(hub: str = HUB) -> str:
    return f"{hub}/{NAME}/resolve/{REVISION}/{FILE}"


def check_name(name: object) -> None:
    """Raise ValueError unless a model file names this encoder."""
    if name != NAME:
        raise ValueError(f"it needs the encoder {name}, which this version does not have")


def announce_download(progress: Progress) -> None:
    progress.note(f"Downloading the encoder {NAME} ({BYTES / 1e6:.0f} MB). This is done once, and sends no imagery.")


def download_error(reason: object) -> DrfError:
    return DrfError(
        f"The encoder could not be downloaded ({reason}). Run this again, or save {url()} in a folder "
        f"and name that folder in the environment variable {FOLDER_VARIABLE}."
    )


def _is_genuine(path: Path) -> bool:
    if path.stat().st_size != BYTES:
        return False
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for chunk in iter(lambda: file.read(_CHUNK_BYTES), b""):
            digest.update(chunk)
    return digest.hexdigest() == SHA256


def find_weights(fetch: Fetch, progress: Progress) -> Path:
    """Return the checked file of weights: from the user's folder if one is named, or else through `fetch`."""
    folder = os.environ.get(FOLDER_VARIABLE)
    if folder:
        path = Path(folder, FILE).absolute()
        if not (path.is_file() and _is_genuine(path)):
            raise DrfError(f"{FOLDER_VARIABLE} names {folder}, but {path} is missing or is not {url()}.")
        return path
    path = fetch(progress)
    if not _is_genuine(path):
        # The hub's client keeps a link to the file, and would make it anew.
        path.resolve().unlink()
        path.unlink(missing_ok=True)
        raise download_error("the file was incomplete or altered, and is deleted")
    return path


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Map the arrays of a safetensors file that holds only 32-bit floats, as the checked file does."""
    try:
        data = np.asarray(np.memmap(path, mode="r"))
    except OSError as error:
        raise DrfError(f"Cannot read the encoder: {error}. A Dask worker needs it at that same path.") from error
    header_end = 8 + int(data[:8].view("<u8")[0])
    header = json.loads(data[8:header_end].tobytes())
    header.pop("__metadata__", None)
    body = data[header_end:]
    return {
        name: body[slice(*each["data_offsets"])].view("<f4").reshape(each["shape"]) for name, each in header.items()
    }
