"""The .drf file: a zip of `model.json` and one member of little-endian 32-bit floats per array."""

import json
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import DrfError
from ..imagery.grid import SITE_GRID, GridRule
from ..options import PRESETS
from .head import HeadModel
from .model import Card, Model
from .network import NetworkModel

FORMAT_VERSION = 2
#: The limit on a model's unpacked size, against zip bombs. No bundled model takes over 10 MB.
MAX_BYTES = 64_000_000
#: What reading a damaged file can raise.
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    ArithmeticError,
    RuntimeError,
)


def save_model(model: Model, path: Path) -> None:
    """Write a model to a .drf file."""
    settings, arrays = model.to_parts()
    header = {
        "format": FORMAT_VERSION,
        "kind": model.kind,
        "card": asdict(model.card),
        "settings": settings,
        "arrays": {name: array.shape for name, array in arrays.items()},
    }
    members = {"model.json": json.dumps(header, indent=1).encode()}
    for name, array in arrays.items():
        members[f"arrays/{name}"] = array.astype("<f4").tobytes()
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def _read_card(header: dict[str, Any]) -> Card:
    fields: dict[str, Any] = {}
    for name, value in dict(header["card"]).items():
        fields[name] = tuple(value) if isinstance(value, list) else value  # JSON has no tuples
    if header["format"] == 1:  # it has one pixel size, and its grid starts at the raster's corner
        fields["grid"] = SITE_GRID.fixed_at(fields.pop("pixel_size"))
    else:
        fields["grid"] = GridRule(**fields["grid"])
    return Card(**fields)


def _read(archive: zipfile.ZipFile, path: Path) -> Model:
    """Return the model in an open file. `load_model` turns the errors of a damaged one into a message."""
    members = archive.infolist()
    if sum(member.file_size for member in members) > MAX_BYTES:
        raise DrfError(f"{path} unpacks to more than {MAX_BYTES // 10**6} MB, the limit for a model.")
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("it is packed in an unknown way")

    def read_member(name: str) -> bytes:
        """Read with a limit, since a member could unpack to more than its declared size."""
        with archive.open(name) as member:
            return member.read(archive.getinfo(name).file_size + 1)

    header = json.loads(read_member("model.json"))
    if header["format"] > FORMAT_VERSION:
        raise DrfError(f"{path} was made by a newer DRF Structures (format {header['format']}). Update to open it.")
    arrays = {}
    for name, shape in dict(header["arrays"]).items():
        arrays[name] = np.frombuffer(read_member(f"arrays/{name}"), "<f4").reshape(shape)
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("some weights are not numbers")
    card = _read_card(header)
    if header["kind"] == NetworkModel.kind:
        return NetworkModel.from_parts(card, header["settings"], arrays)
    if header["kind"] == HeadModel.kind:
        return HeadModel.from_parts(card, header["settings"], arrays)
    from .descriptors import DescriptorModel  # the default job starts sooner without it

    other_kinds = {DescriptorModel.kind: DescriptorModel}
    return other_kinds[header["kind"]].from_parts(card, header["settings"], arrays)


def load_model(path: str | Path) -> Model:
    """Return the model in a .drf file. Raise DrfError if it is unreadable, damaged or of a newer format."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, Path(path))
    except OSError as error:
        raise DrfError(f"Cannot read the model {path}: {error.strerror or error}.") from error
    except _DAMAGE_ERRORS as error:
        raise DrfError(f"{path} is damaged or is not a .drf model ({error}). Copy or train it again.") from error


def preset_path(name: str) -> Path:
    """Return the file of a bundled model."""
    if name not in PRESETS:
        raise DrfError(f"There is no preset '{name}'. Choose among {', '.join(PRESETS)}.")
    return Path(__file__).with_name(f"{name}.drf")


def choose_model(preset: str = PRESETS[0], path: str | Path | None = None) -> Model:
    """Return the model at `path` if one is given, or else the preset."""
    return load_model(path or preset_path(preset))
