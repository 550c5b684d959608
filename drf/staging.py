"""Writing outputs so that a failure loses nothing: beside the target first, then into place."""

import os
import sqlite3
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .errors import DrfError
from .files import split_layer

#: Formats that hold several layers, of which an output replaces only its own.
DATABASES = (".gpkg", ".sqlite")
#: Files that belong to an output, and would misdescribe the next one.
_SIDECARS = {
    ".shp": (".dbf", ".shx", ".prj", ".cpg", ".qix", ".sbn", ".sbx", ".qpj"),
    ".tif": (".tif.aux.xml", ".tif.ovr", ".tif.msk"),
}
_one_database_at_a_time = threading.RLock()


def _sidecars(path: Path) -> list[Path]:
    return [path.with_name(path.stem + ending) for ending in _SIDECARS.get(path.suffix.lower(), ())]


def _same_file(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def check_outputs(outputs: Iterable[str | Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Refuse, before any work is done, outputs that cannot be written or would replace an input or each other.

    Two layers of one file do not clash if both are named, with `|layername=`.
    """
    taken = [split_layer(each) for each in inputs if each]
    for file, layer in (split_layer(each) for each in outputs if each):
        path = Path(file)
        if layer and path.suffix.lower() not in DATABASES:
            raise DrfError(f"Only a GeoPackage or SpatiaLite file can take a named layer, and {path} is neither.")
        with _beside(path):
            rivals = [
                Path(other) for other, name in taken if not (layer and name) or layer.casefold() == name.casefold()
            ]
            if any(_same_file(ours, other) for ours in (path, *_sidecars(path)) for other in rivals):
                raise DrfError(f"The output {path} would overwrite an input or another output. Choose another name.")
            if path.is_dir():
                raise DrfError(f"The output {path} is a folder. Give a file name.")
            if path.exists() and not os.access(path, os.W_OK):
                raise DrfError(f"The output {path} is read-only. Choose another name.")
        taken.append((file, layer))


@contextmanager
def _beside(path: Path) -> Iterator[Path]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".drf-", dir=path.parent, ignore_cleanup_errors=True) as folder:
            yield Path(folder)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise DrfError(f"Cannot write {path}: {cause}. Check the free space, the permissions and the name.") from error


def _copy_database(source: Path, target: Path) -> None:
    """In one transaction, so it is safe while QGIS has the target open."""

    def give_up_if_locked(status: int, *_: int) -> None:
        if status in (5, 6):  # busy or locked, after the connection's time-out
            raise OSError("another program is writing to it")

    with closing(sqlite3.connect(source)) as reading, closing(sqlite3.connect(target)) as writing:
        reading.backup(writing, progress=give_up_if_locked)


@contextmanager
def _staged_database(path: Path, draft: Path) -> Iterator[None]:
    with _one_database_at_a_time:
        if not (path.exists() and path.stat().st_size):
            yield
            if path.exists() and path.stat().st_size:
                raise OSError("another program has just created it")
            draft.replace(path)
            return
        with closing(sqlite3.connect(path)) as watcher:
            version = watcher.execute("PRAGMA data_version").fetchall()
            _copy_database(path, draft)
            yield
            if watcher.execute("PRAGMA data_version").fetchall() != version:
                raise OSError("another program changed it meanwhile")
        _copy_database(draft, path)


@contextmanager
def staged(path: str | Path) -> Iterator[Path]:
    """A path to write in place of `path`, which takes over only if the block ends without an exception.

    Files written beside it come along. For a database that exists it starts as a copy, so that the other layers
    are kept. Writers report their failures as OSError, which becomes a message that names `path`.
    """
    path = Path(path).resolve()
    ending = path.suffix.lower()
    with _beside(path) as folder:
        if ending in DATABASES:
            # QGIS takes all after the first dot of a database's name for its format.
            with _staged_database(path, draft := folder / f"draft{ending}"):
                yield draft
            return
        yield (draft := folder / (path.stem + ending))
        written = sorted(folder.iterdir(), key=lambda each: each == draft)
        for each in written:
            each.replace(path if each == draft else path.with_name(each.name))
        for sidecar in _sidecars(path):
            if folder / sidecar.name not in written:
                sidecar.unlink(missing_ok=True)
