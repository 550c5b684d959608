"""How a job tells its caller how far it is, and how the caller stops it."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

_log = logging.getLogger("drf")


@dataclass(frozen=True)
class Progress:
    """`report` gets the share done, several times a second, and cancels the job by raising `Cancelled`."""

    report: Callable[[float], object] = lambda _: None
    note: Callable[[str], object] = _log.info
    warn: Callable[[str], object] = _log.warning

    def part(self, start: float, end: float) -> "Progress":
        """Return the progress of a step that takes the job from the share `start` to the share `end`."""
        return replace(self, report=lambda done: self.report(start + (end - start) * done))

    def slices(self, count: int, size: int) -> Iterator[slice]:
        """Yield slices that cut `count` items into batches of `size`, and report before each."""
        for start in range(0, count, size):
            self.report(start / count)
            yield slice(start, start + size)


SILENT = Progress()
