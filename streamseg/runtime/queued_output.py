"""An output wrapper that never blocks the dispatcher, for the standard output of a live run."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from streamseg.core.events import Event
from streamseg.outputs.output import Output
from streamseg.runtime.dispatcher import SHUTDOWN_TIMEOUT_SECONDS, try_write

log = logging.getLogger(__name__)

MAX_QUEUED_EVENTS = 10_000
STALL_WARNING_SECONDS = 5.0
_MAX_EVENTS_PER_WRITE = 20  # small, so that a slow reader is distinguishable from a stalled one


class QueuedOutput:
    """Writes to `output` in a dedicated thread. A full queue drops its oldest events.

    `on_failure` has the same contract as in `Dispatcher`.
    """

    def __init__(self, output: Output, on_failure: Callable[[str | None], None]) -> None:
        self._output, self._on_failure = output, on_failure
        self._condition = threading.Condition()
        self._queue = deque[Event](maxlen=MAX_QUEUED_EVENTS)
        self._dropped_count = 0
        self._writing_since: float | None = None
        self._is_closing = self._has_warned = False
        self._thread = threading.Thread(target=self._write_queued_events, name="stdout", daemon=True)
        self._thread.start()

    def write(self, events: Sequence[Event]) -> None:
        with self._condition:
            self._dropped_count += max(0, len(self._queue) + len(events) - MAX_QUEUED_EVENTS)
            self._queue += events
            self._condition.notify()
            is_stalled = self._dropped_count or self._get_blocked_seconds() >= STALL_WARNING_SECONDS
            if is_stalled and not self._has_warned:
                self._has_warned = True
                log.warning(
                    "standard output is not being read; its newest %d events are kept, "
                    "and the other outputs continue",
                    MAX_QUEUED_EVENTS,
                )

    def close(self) -> None:
        """Wait until the queue is written, or report a failure once a write exceeds the shutdown timeout."""
        with self._condition:
            self._is_closing = True
            self._condition.notify()
        while self._thread.is_alive():
            if self._get_blocked_seconds() >= SHUTDOWN_TIMEOUT_SECONDS:
                self._on_failure("timed out waiting for standard output; it has missed the last events")
                return
            self._thread.join(0.05)

    def _get_blocked_seconds(self) -> float:
        start_time = self._writing_since
        return 0.0 if start_time is None else time.monotonic() - start_time

    def _write_queued_events(self) -> None:
        while events := self._dequeue_events():
            self._writing_since = time.monotonic()
            is_written = try_write(self._output, events, self._on_failure)
            self._writing_since = None
            if not is_written:
                self._has_warned = True  # the run is stopping, and `on_failure` has the cause
                return

    def _dequeue_events(self) -> list[Event]:
        """Block until there are events. The result is empty after `close`, once the queue is drained."""
        with self._condition:
            if not self._queue:
                if self._dropped_count:
                    log.warning("standard output has caught up; it missed %d events", self._dropped_count)
                self._dropped_count, self._has_warned = 0, False
            self._condition.wait_for(lambda: self._queue or self._is_closing)
            return [self._queue.popleft() for _ in range(min(len(self._queue), _MAX_EVENTS_PER_WRITE))]
