"""What Ctrl-C does.

A `KeyboardInterrupt` waits for a compilation to end, and is lost if it lands in JAX's callback for
the garbage collector. So the signal ends the process outright, except while a file is written.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any


@contextmanager
def _handled_by(handler: Any) -> Iterator[None]:
    previous = signal.getsignal(signal.SIGINT)
    usual = previous in (signal.SIG_DFL, signal.default_int_handler)  # a background job ignores it
    if not usual or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


stop_at_once = partial(_handled_by, signal.SIG_DFL)
clean_up_first = partial(_handled_by, signal.default_int_handler)
