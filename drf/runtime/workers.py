"""Running blocks of work on threads or on a Dask cluster, with results in a fixed order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

from ..errors import DrfError
from ..progress import Progress
from .requirements import require

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Each worker holds a block in memory, and beyond this number they mostly wait for the GIL. Set by judgement.
MAX_DEFAULT_WORKERS = 8
#: Items that are submitted ahead for each worker, so that none idles while a result is used. Not tuned.
_ITEMS_PER_WORKER = 2
#: The time between reports while a result is awaited, and so the delay of a cancellation. Not tuned.
_REPORT_SECONDS = 0.1
#: How long to wait for a Dask scheduler to answer, and for its first worker. Set by judgement.
_SCHEDULER_WAIT_SECONDS = 10
_WORKER_WAIT_SECONDS = 120


class _OneBlasThread:
    """Holds BLAS to one thread while any job runs: its own threads would fight ours for the cores."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs = 0
        self._undo = ExitStack()
        #: Limits BLAS on the calling thread too, for builds that keep the setting per thread.
        self.limit_here: Callable[[], Any] = lambda: None

    def __enter__(self) -> None:
        # QGIS does not ship threadpoolctl, so the plugin zip carries a copy in this package.
        candidates = ("threadpoolctl", f"{__package__}.threadpoolctl")
        name = next(filter(find_spec, candidates), None)
        with self._lock:
            if name and not self._jobs:
                controller = import_module(name).ThreadpoolController()
                self.limit_here = partial(controller.limit, limits=1, user_api="blas")
                # Only the thread that set the limit can lift it, and the first job in may not be the last out.
                owner_thread = self._undo.enter_context(ThreadPoolExecutor(1))
                limits = owner_thread.submit(self.limit_here).result()
                self._undo.callback(owner_thread.submit, limits.restore_original_limits)
            self._jobs += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._jobs -= 1
            if not self._jobs:
                self._undo.close()


one_blas_thread = _OneBlasThread()


def _call(work: Callable[[Item], Result], item: Item) -> Result:
    return work(item)


@contextmanager
def _dask(address: str, work: Callable[[Item], Result]) -> Iterator[tuple[Callable[[Item], "Future[Result]"], int]]:
    """Give a function that starts `work` on an item on the cluster, and the cluster's number of threads."""
    distributed = require("distributed")
    try:
        client = distributed.Client(address, timeout=_SCHEDULER_WAIT_SECONDS)
    except (OSError, ValueError) as error:
        raise DrfError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
            # As a task's result, `work` reaches each worker once, keeps its files open there, and outlives any of them.
            shared = client.submit(lambda: work, pure=False)
            submit = partial(client.get_executor(pure=False).submit, _call, shared)
            yield submit, max(1, sum(client.nthreads().values()))
        except (CancelledError, TimeoutError, distributed.KilledWorker, distributed.comm.CommClosedError) as error:
            raise DrfError(f"The Dask cluster at {address} failed or has no workers: {error!r}") from error


@dataclass(frozen=True)
class Workers:
    """Where blocks run: on `count` threads (by default one per core), or on the Dask cluster at `scheduler`."""

    count: int | None = None
    scheduler: str | None = None

    @property
    def cores(self) -> int:
        """How many threads can compute at once on this machine."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return min(cores, self.count or MAX_DEFAULT_WORKERS)

    @contextmanager
    def threads(self) -> Iterator[tuple[Executor, int]]:
        """Give a pool of threads on this machine, and their number."""
        count = self.count or self.cores
        with one_blas_thread, ThreadPoolExecutor(count, "drf", one_blas_thread.limit_here) as threads:
            yield threads, count

    @contextmanager
    def _submitting(self, work: Callable[[Item], Result]) -> Iterator[tuple[Callable[[Item], "Future[Result]"], int]]:
        """Give a function that starts `work` on an item, and how many of those run at once."""
        if self.scheduler:
            with _dask(self.scheduler, work) as cluster:
                yield cluster
        else:
            with self.threads() as (executor, count):
                yield lambda item: executor.submit(work, item), count

    def map(self, work: Callable[[Item], Result], items: Sequence[Item], progress: Progress) -> Iterator[Result]:
        """Yield the results in the order of `items`. Only a few are under way at a time, which bounds memory."""
        with self._submitting(work) as (submit, count):
            running: deque[Future[Result]] = deque()
            try:
                for done in range(len(items)):
                    submitted = done + len(running)
                    wanted = done + _ITEMS_PER_WORKER * count + 1
                    for item in items[submitted:wanted]:
                        running.append(submit(item))
                    progress.report(done / len(items))
                    while wait([running[0]], timeout=_REPORT_SECONDS).not_done and not running[0].cancelled():
                        progress.report(done / len(items))
                    yield running.popleft().result()
            finally:
                for future in running:
                    future.cancel()


ALL_CORES = Workers()
