"""Letting a job clean up when it is told to end. Only for a process that exists to run the job."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: `kill` and schedulers, a closed terminal, and Ctrl-Break on Windows.
_TERMINATING = ("SIGTERM", "SIGHUP", "SIGBREAK")


@contextmanager
def on_termination(stop: Callable[[int], object]) -> Iterator[None]:
    """Call `stop` with the number of a signal that would otherwise end the process at once."""
    numbers = [getattr(signal, name) for name in _TERMINATING if hasattr(signal, name)]
    # Only the main thread may handle signals. One that is ignored, as under nohup, stays so.
    on_main_thread = threading.current_thread() is threading.main_thread()
    handled = [number for number in numbers if on_main_thread and signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, lambda received, _: stop(received))
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
