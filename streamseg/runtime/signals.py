"""Signal handlers: temporary ones for stopping, and a permanent one for SIGHUP."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class _ReloadSignal:
    """Records SIGHUP until the main loop polls for it, so a request during start-up is not lost."""

    _is_pending = False

    def install_handler(self) -> None:
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, self._record_request)

    def consume_request(self) -> bool:
        """Whether SIGHUP has arrived since the previous call."""
        if not self._is_pending:
            return False
        self._is_pending = False
        return True

    def _record_request(self, *_: object) -> None:
        self._is_pending = True


reload_signal = _ReloadSignal()


@contextmanager
def handle_signals(handlers: dict[signal.Signals, Callable[[], None]]) -> Iterator[None]:
    """Install `handlers`, and restore the previous ones on exit. Outside the main thread it does nothing."""
    signal_numbers = handlers if threading.current_thread() is threading.main_thread() else ()
    previous_handlers = {
        number: signal.signal(number, lambda received, _: handlers[signal.Signals(received)]())
        for number in signal_numbers
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
