"""The .drf file: a zip of `model.json` and one member of little-endian 32-bit floats per array."""

import json
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import DrfError
from ..options import PRESETS
from .model import Card, Model
from .network import NetworkModel

FORMAT_VERSION = 1
MOST_BYTES = 64_000_000
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, ArithmeticError, RuntimeError)


def save_model(model: Model, path: Path) -> None:
    settings, arrays = model.to_parts()
    header = {
        "format": FORMAT_VERSION,
        "kind": model.kind,
        "card": asdict(model.card),
        "settings": settings,
        "arrays": {name: array.shape for name, array in arrays.items()},
    }
    members = {f"arrays/{name}": array.astype("<f4").tobytes() for name, array in arrays.items()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in {"model.json": json.dumps(header, indent=1).encode(), **members}.items():
            # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def _read(archive: zipfile.ZipFile, path: Path) -> Model:
    members = archive.infolist()
    if sum(member.file_size for member in members) > MOST_BYTES:
        raise DrfError(f"{path} unpacks to more than {MOST_BYTES // 10**6} MB, the limit for a model.")
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("it is packed in an unknown way")

    def unpacked(name: str) -> bytes:
        with archive.open(name) as member:
            return member.read(archive.getinfo(name).file_size + 1)

    header = json.loads(unpacked("model.json"))
    if header["format"] > FORMAT_VERSION:
        raise DrfError(f"{path} was made by a newer DRF Structures (format {header['format']}). Update to open it.")
    shapes = dict(header["arrays"])
    arrays = {name: np.frombuffer(unpacked(f"arrays/{name}"), "<f4").reshape(shape) for name, shape in shapes.items()}
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("some weights are not numbers")
    fields: dict[str, Any] = {
        name: tuple(each) if isinstance(each, list) else each for name, each in dict(header["card"]).items()
    }
    card = Card(**fields)
    if header["kind"] == NetworkModel.kind:
        return NetworkModel.from_parts(card, header["settings"], arrays)
    from .descriptors import DescriptorModel  # the default job starts sooner without it

    return {DescriptorModel.kind: DescriptorModel}[header["kind"]].from_parts(card, header["settings"], arrays)


def load_model(path: str | Path) -> Model:
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, Path(path))
    except OSError as error:
        raise DrfError(f"Cannot read the model {path}: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise DrfError(f"{path} is damaged or is not a .drf model ({error}). Copy or train it again.") from error


def preset_path(name: str) -> Path:
    if name not in PRESETS:
        raise DrfError(f"There is no preset '{name}'. Choose {' or '.join(PRESETS)}.")
    return Path(__file__).with_name(f"{name}.drf")


def choose_model(preset: str = PRESETS[0], path: str | Path | None = None) -> Model:
    """The model in a file if one is given, or else a bundled one."""
    return load_model(path or preset_path(preset))
