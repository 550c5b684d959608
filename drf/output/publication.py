"""A job's outputs, which are drafted first and then published together or not at all."""

import re
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from .drafts import DraftFolder
from .paths import check_replaceable, existing_files, explain_write_errors, is_database, same_file

Resource = TypeVar("Resource")
#: Entering it does all that can be taken back, and gives the function that commits. Leaving it rolls the rest back.
Transaction = AbstractContextManager[Callable[[], object]]
#: From an existing database, and drafts of one layer each, to the transaction that puts those layers into it.
Merge = Callable[[Path, Sequence[Path]], Transaction]

#: Two jobs in one QGIS must not both find a database absent, and both create it.
_one_database_at_a_time = threading.Lock()


def draft_name(path: Path) -> str:
    """Return the file's own name where every library takes that literally, and otherwise a plain one."""
    stem = path.stem if re.fullmatch(r"\w[\w .-]{0,40}", path.stem, re.ASCII) else "draft"
    return f"{stem}{path.suffix.lower() or '.part'}"


@dataclass(frozen=True)
class _Files:
    """The drafts of one output, in a folder beside it."""

    target: Path
    folder: DraftFolder
    main: Path
    #: Sidecars that serve another dataset too, and stay as they are.
    shared: Collection[Path] = ()

    def move_in(self) -> None:
        drafts = [each for each in self.folder.files() if each != self.main]
        targets = {draft: self._target_of(draft) for draft in drafts}
        new = {draft: target for draft, target in targets.items() if not self._is_shared(target)}
        old = [each for each in existing_files(self.target) if not self._is_shared(each)]
        # A draft need not be a known sidecar, as with the many files of a folder of chips.
        old += [target for target in new.values() if target.is_file() and not any(map(target.samefile, old))]
        self.folder.move_in(old, new | {self.main: self.target})

    def _is_shared(self, path: Path) -> bool:
        return any(path.name.casefold() == each.name.casefold() for each in self.shared)

    def _target_of(self, draft: Path) -> Path:
        """Return where a further draft goes. A sidecar takes the output's name, and other files keep theirs."""
        if draft.name.startswith(self.main.name):
            return self.target.with_name(self.target.name + draft.name.removeprefix(self.main.name))
        if draft.stem == self.main.stem:
            return self.target.with_suffix(draft.suffix)
        return self.target.with_name(draft.name)


@dataclass
class _Layers:
    """The drafts of the layers that go into one database."""

    target: Path
    merge: Merge
    drafts: list[Path] = field(default_factory=list)


class Publication:
    """Collects drafts, and publishes them if its `with` block ends without an exception."""

    def __init__(self) -> None:
        self._resources = ExitStack()
        self._files: list[_Files] = []
        self._databases: list[_Layers] = []
        self._transactions: list[tuple[str | Path, Transaction]] = []

    def __enter__(self) -> "Publication":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._resources:
            if failure is None:
                with _one_database_at_a_time if self._databases else nullcontext():
                    self._publish()

    def hold(self, resource: AbstractContextManager[Resource]) -> Resource:
        """Enter a context, and leave it when the outputs have been published or given up."""
        return self._resources.enter_context(resource)

    def scratch_folder(self) -> Path:
        """Return a new private folder on the temporary disk, which lasts until the outputs are published."""
        return self.hold(closing(DraftFolder(Path(tempfile.gettempdir()), private=True))).path

    @contextmanager
    def file(self, path: str | Path) -> Iterator[Path]:
        """Give a path to write in place of `path`. Files written beside it come along.

        Writers report their failures as OSError, which becomes a message that names `path`.
        """
        with explain_write_errors(path):
            target = Path(path).resolve()
            folder = self.hold(closing(DraftFolder(target.parent)))
            draft = folder.path / draft_name(target)
            yield draft
        self._files.append(_Files(target, folder, draft))

    def add_copies(self, path: Path, files: Sequence[Path], shared: Collection[Path] = ()) -> None:
        """Publish finished files from a scratch folder, the first one as `path` and the others as its sidecars."""
        with explain_write_errors(path):
            target = path.resolve()
            folder = self.hold(closing(DraftFolder(target.parent)))
            main, *_ = [folder.add_copy(each) for each in files]
        self._files.append(_Files(target, folder, main, shared))

    def add_layer(self, database: Path, draft: Path, merge: Merge) -> None:
        """Publish the one layer of `draft` in `database`, which is created if need be."""
        if not any(same_file(each.target, database) for each in self._databases):
            self._databases.append(_Layers(database.resolve(), merge))
        layers = next(each for each in self._databases if same_file(each.target, database))
        layers.drafts.append(draft)

    def add_transaction(self, name: str, transaction: Transaction) -> None:
        self._transactions.append((name, transaction))

    def _draft_database(self, layers: _Layers) -> None:
        """Merge the drafts for a database that does not exist yet into one file, to be published like any other."""
        first, *others = layers.drafts
        if others:
            with explain_write_errors(layers.target), layers.merge(first, others) as commit:
                commit()
        self.add_copies(layers.target, [first])

    def _publish(self) -> None:
        for layers in self._databases:
            if is_database(layers.target):
                self._transactions.append((layers.target, layers.merge(layers.target, layers.drafts)))
            else:
                self._draft_database(layers)
        for files in self._files:
            with explain_write_errors(files.target):
                check_replaceable(files.target)
        with ExitStack() as pending:
            commits = []
            for name, transaction in self._transactions:
                with explain_write_errors(name):
                    commits.append((name, pending.enter_context(transaction)))
            for files in self._files:
                with explain_write_errors(files.target):
                    if is_database(files.target):
                        raise OSError("another program has just created it")
                    files.move_in()
            # Commits cannot be undone, so they come last. Those of files, which hardly fail, come last of all.
            for name, commit in commits:
                with explain_write_errors(name):
                    commit()
        for files in self._files:
            files.folder.keep()


@contextmanager
def staged_file(path: str | Path) -> Iterator[Path]:
    """Give a path to write in place of `path`, and publish it afterwards. It is for a job with one output."""
    with Publication() as outputs, outputs.file(path) as draft:
        yield draft
