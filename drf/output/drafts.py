"""Hidden folders in which outputs are drafted, and the moves that put a draft in place and can be undone.

A draft folder is locked while its job lives. The next job that writes beside it removes it if the job was killed.
"""

import json
import os
import secrets
import shutil
import sqlite3
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

_PREFIX = ".drf-"
#: The random part of a folder's name, which has two hexadecimal digits per byte.
_TOKEN_BYTES = 6
_LOCK = "lock"
#: Lists the moves while they can still be undone.
_JOURNAL = "moves.json"
#: A folder that is still without a lock after this many seconds is abandoned. Set by judgement.
_UNLOCKED_SECONDS = 60


def _lock(folder: Path) -> sqlite3.Connection:
    """Lock a folder, or raise if it is locked. SQLite's lock ends with its process, on every platform."""
    connection = sqlite3.connect(folder / _LOCK, timeout=0, isolation_level=None, check_same_thread=False)
    try:
        connection.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA locking_mode=EXCLUSIVE")
        # The first write takes the lock for good, and makes the file longer than 0 bytes.
        connection.execute("PRAGMA user_version=1")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _journalled_moves(folder: Path) -> list[tuple[Path, Path]]:
    """Return the source and target of each move. The last one puts the output's main file in place."""
    if not (folder / _JOURNAL).exists():
        return []
    journal = json.loads((folder / _JOURNAL).read_bytes())
    moves_aside = [(folder.with_name(name), folder / f"old-{number}") for number, name in enumerate(journal["old"])]
    moves_in = [(folder / Path(draft).name, folder.with_name(name)) for draft, name in journal["new"]]
    return moves_aside + moves_in


def _undo(moves: Sequence[tuple[Path, Path]]) -> None:
    """Reverse the moves that were made. It can be interrupted and run again."""
    for source, target in reversed(moves):
        if target.exists() and not source.exists():
            target.replace(source)


def _remove(folder: Path) -> None:
    # The lock goes last, so that an interrupted removal is taken up again.
    for path in sorted(folder.iterdir(), key=lambda path: path.name == _LOCK):
        path.unlink()
    folder.rmdir()


def _remove_if_abandoned(folder: Path) -> None:
    lock = folder / _LOCK
    if not (lock.exists() and lock.stat().st_size):
        names = {path.name for path in folder.iterdir()}
        if names <= {_LOCK} and time.time() - folder.stat().st_mtime > _UNLOCKED_SECONDS:
            _remove(folder)
        return
    with closing(_lock(folder)):
        moves = _journalled_moves(folder)
        # If the main file is there, it is whole, and may have been edited since.
        if moves:
            _, main_file = moves[-1]
            if not main_file.exists():
                _undo(moves)
    _remove(folder)


def sweep(parent: Path) -> None:
    """Remove the draft folders that killed jobs left in `parent`, and put back what they had moved aside."""
    for folder in list(parent.glob(_PREFIX + "[0-9a-f]" * 2 * _TOKEN_BYTES)):
        # A folder that is in use, or belongs to another user, stays.
        with suppress(OSError, sqlite3.Error, ValueError):
            if not folder.is_symlink():
                _remove_if_abandoned(folder)


class DraftFolder:
    """A new hidden folder in `parent`. Closing it removes it, and undoes `move_in` unless `keep` was called."""

    def __init__(self, parent: Path, private: bool = False) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        sweep(parent)
        self.path = parent / (_PREFIX + secrets.token_hex(_TOKEN_BYTES))
        # On Windows, `tempfile.mkdtemp` hangs in a denied folder, and its files stay private when moved out.
        self.path.mkdir(0o700 if private else 0o777)
        self._lock: sqlite3.Connection | None = None
        # Some network file systems have no locks. There, a killed job's folder is left alone.
        with suppress(sqlite3.Error):
            self._lock = _lock(self.path)

    def files(self) -> list[Path]:
        return sorted(path for path in self.path.iterdir() if path.name != _LOCK)

    def add_copy(self, file: Path) -> Path:
        """Copy a file's contents into the folder, where it gets the permissions of any new file."""
        return Path(shutil.copyfile(file, self.path / file.name))

    def move_in(self, old: Sequence[Path], new: Mapping[Path, Path]) -> None:
        """Replace the `old` files by drafts. `new` gives each draft's target, with the main file last.

        With the main file first in `old`, no program can open a mixture of the old and the new files.
        """
        journal = {
            "old": [path.name for path in old],
            "new": [(draft.name, target.name) for draft, target in new.items()],
        }
        unfinished = self.path / f"{_JOURNAL}.part"
        unfinished.write_text(json.dumps(journal), "ascii")
        unfinished.replace(self.path / _JOURNAL)
        moves = _journalled_moves(self.path)
        if len(new) == 1 and list(old) == list(new.values()):
            # Where there are hard links, a single file is replaced without being absent for a moment.
            with suppress(OSError):
                os.link(*moves[0])
                moves.pop(0)
        for source, target in moves:
            source.replace(target)

    def keep(self) -> None:
        """Make the moves final."""
        (self.path / _JOURNAL).unlink()

    def close(self) -> None:
        # After a failure here, the folder stays for the next sweep, with any old files in it.
        with suppress(OSError):
            try:
                _undo(_journalled_moves(self.path))
                (self.path / _JOURNAL).unlink(missing_ok=True)
            finally:
                if self._lock:
                    self._lock.close()
            _remove(self.path)
