"""Writing outputs so that a failure loses nothing: beside the target first, then into place."""

import os
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .errors import DrfError

#: Files that describe an earlier output and would misdescribe the new one.
_STALE = {".shp": (".qix", ".sbn", ".sbx", ".prj", ".qpj"), ".tif": (".tif.aux.xml", ".tif.ovr", ".tif.msk")}


def _same_file(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def check_outputs(outputs: Iterable[str | Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Refuse, before any work is done, outputs that cannot be written or would replace an input or each other."""
    taken = [Path(each) for each in inputs if each]
    for path in (Path(each) for each in outputs if each):
        if any(_same_file(path, other) for other in taken):
            raise DrfError(f"The output {path} would overwrite an input or another output. Choose another name.")
        if path.is_dir():
            raise DrfError(f"The output {path} is a folder. Give a file name.")
        if path.exists() and not os.access(path, os.W_OK):
            raise DrfError(f"The output {path} is read-only. Choose another name.")
        with _beside(path):
            taken.append(path)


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
            raise sqlite3.OperationalError("another program is writing to it")

    with closing(sqlite3.connect(source)) as reading, closing(sqlite3.connect(target)) as writing:
        reading.backup(writing, progress=give_up_if_locked)


@contextmanager
def staged(path: str | Path) -> Iterator[Path]:
    """A path to write in place of `path`, which takes over only if the block ends without an exception.

    For a GeoPackage that exists, it starts as a copy, so that the other layers are kept. Writers report
    their failures as OSError, which becomes a message that names `path`.
    """
    path = Path(path).resolve()
    with _beside(path) as folder:
        draft = folder / path.name
        updating = path.suffix.lower() == ".gpkg" and path.exists() and path.stat().st_size > 0
        if updating:
            _copy_database(path, draft)
        yield draft
        if updating:
            _copy_database(draft, path)
            return
        written = sorted(folder.iterdir(), key=lambda each: each == draft)
        for each in written:
            each.replace(path.with_name(each.name))
        for ending in _STALE.get(path.suffix.lower(), ()):
            if folder / (path.stem + ending) not in written:
                path.with_name(path.stem + ending).unlink(missing_ok=True)
