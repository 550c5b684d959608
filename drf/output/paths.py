"""The files that make up an output, and the checks on them that come before any work."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import DrfError
from ..geometry.layer_files import split_layer
from ..options import GEOTIFF_ENDINGS
from .drafts import DraftFolder
from .formats import ALL_FORMATS, DATABASES

#: The endings of a raster's sidecars, which follow its whole name: `a.tif.ovr`.
_RASTER_SIDECARS = (".aux.xml", ".ovr", ".msk")
#: Windows's error numbers for a file that is open, and for one that is partly locked.
_IN_USE = (32, 33)


@contextmanager
def explain_write_errors(path: str | Path) -> Iterator[None]:
    """Turn a failure to write into a message that names `path`."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if getattr(error, "winerror", None) in _IN_USE:
            raise DrfError(
                f"Cannot replace {path}: it is open in QGIS or another program. "
                "Remove its layer from the project, close the program, or choose another name."
            ) from error
        cause = getattr(error, "strerror", None) or error
        raise DrfError(f"Cannot write {path}: {cause}. Check the free space, the permissions and the name.") from error


def sidecars(path: Path) -> list[Path]:
    """Return the other files that may belong to the output at `path`."""
    ending = path.suffix.lower()
    if ending in GEOTIFF_ENDINGS:
        return [path.with_name(path.name + each) for each in _RASTER_SIDECARS]
    endings = ALL_FORMATS[ending].sidecars if ending in ALL_FORMATS else ()
    if ending in DATABASES:
        return [path.with_name(path.name + each.removeprefix(ending)) for each in endings]
    return [path.with_suffix(spelling) for each in endings for spelling in (each, each.upper())]


def same_file(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def existing_files(path: Path) -> list[Path]:
    """Return the output's files that exist, the main one first, each once even where case is ignored."""
    found: list[Path] = []
    for each in (path, *sidecars(path)):
        if each.is_file() and not any(each.samefile(other) for other in found):
            found.append(each)
    return found


def is_database(path: Path) -> bool:
    """Return whether `path` is a database already, so that a layer is written into it and the file stays."""
    return path.suffix.lower() in DATABASES and path.is_file() and path.stat().st_size > 0


def check_replaceable(path: Path) -> None:
    """Refuse an output that is a folder or read-only. Raise OSError if Windows has one of its files open."""
    if path.is_dir():
        raise DrfError(f"The output {path} is a folder. Give a file name.")
    for file in [path] if is_database(path) else existing_files(path):
        if not os.access(file, os.W_OK):
            raise DrfError(f"The output {file} is read-only. Choose another name.")
        if not is_database(path):
            # This changes nothing, but Windows refuses it for an open file, as it would the replacement.
            file.rename(file)


def check_outputs(outputs: Iterable[str | Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Refuse, before any work is done, outputs that cannot be written or would replace an input or each other.

    Two layers of one file do not clash if both are named, with `|layername=`.
    """
    taken = [split_layer(each) for each in inputs if each]
    for file, layer in (split_layer(each) for each in outputs if each):
        path = Path(file)
        if layer and path.suffix.lower() not in DATABASES:
            raise DrfError(f"Only a GeoPackage or SpatiaLite file can take a named layer, and {path} is neither.")
        with explain_write_errors(path):
            # A trial, which shows that the output's folder can be written to.
            DraftFolder(path.resolve().parent).close()
            rivals = []
            for other_file, other_layer in taken:
                if not (layer and other_layer) or layer.casefold() == other_layer.casefold():
                    rivals.append(Path(other_file))
            if any(same_file(ours, other) for ours in (path, *sidecars(path)) for other in rivals):
                raise DrfError(f"The output {path} would overwrite an input or another output. Choose another name.")
            check_replaceable(path.resolve())
        taken += [(str(each), layer) for each in (path, *sidecars(path))]
