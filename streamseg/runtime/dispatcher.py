"""A bounded queue of event batches, and the loop that commits each batch and then writes it to outputs."""

import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, Queue, ShutDown

from streamseg.core.events import Event
from streamseg.core.state import Heartbeat
from streamseg.core.text import describe_exception
from streamseg.outputs.output import Output
from streamseg.storage.journal.event_log import EventLog
lazy from streamseg.core.tags import EventBatch

MAX_QUEUED_BATCHES = 256
SHUTDOWN_TIMEOUT_SECONDS = 10.0
"""How long an output may make no progress at shutdown before the remaining events are abandoned."""
_HEARTBEAT_INTERVAL_SECONDS = 2.0
_STOPPING_MESSAGE = "the service is stopping"


def try_write(output: Output, events: Sequence[Event], on_failure: Callable[[str | None], None]) -> bool:
    """Return whether `output` accepted `events`; otherwise call `on_failure` as `Dispatcher` describes."""
    try:
        output.write(events)
    except BrokenPipeError:
        on_failure(None)
    except OSError as error:
        on_failure(f"cannot write events: {error.strerror}")
    except Exception as error:
        on_failure(f"cannot write events: {describe_exception(error)}")
    else:
        return True
    return False


class Dispatcher:
    """An output that raises is removed, and the other outputs continue.

    `on_failure` is then called with an error message, or with None if the output's pipe was closed.
    """

    def __init__(self, event_log: EventLog, on_failure: Callable[[str | None], None]) -> None:
        self._event_log, self._on_failure = event_log, on_failure
        # A threading.Event is a flush marker.
        self._queue: Queue[EventBatch | threading.Event] = Queue(MAX_QUEUED_BATCHES)
        self._exit_event = threading.Event()
        self._is_drained = False
        self._heartbeat_sources: dict[str, Callable[[], Heartbeat]] = {}
        self._next_heartbeat_time = 0.0
        self.writing_since: float | None = None
        """The monotonic time at which the current write began; None while idle."""
        self.last_progress_time = 0.0
        """The monotonic time at which queued items were last processed."""

    def put(self, batch: EventBatch) -> None:
        """Queue `batch` to be committed. Raises OSError after `finish`."""
        try:
            self._queue.put(batch)
        except ShutDown:
            raise OSError(_STOPPING_MESSAGE) from None

    @contextmanager
    def register_heartbeat(self, stream: str, create_heartbeat: Callable[[], Heartbeat]) -> Generator[None]:
        """Within the block, the dispatcher's thread periodically stores the result of `create_heartbeat`."""
        self._heartbeat_sources[stream] = create_heartbeat
        try:
            yield
        finally:
            del self._heartbeat_sources[stream]

    def flush(self) -> None:
        """Block until every batch queued so far is committed. Raises OSError if `run` has failed."""
        flush_marker = threading.Event()
        try:
            self._queue.put(flush_marker)
        except ShutDown:
            self._exit_event.wait()
        while not self._exit_event.is_set() and not flush_marker.wait(1):
            pass
        if not (flush_marker.is_set() or self._is_drained):
            raise OSError(_STOPPING_MESSAGE)

    def finish(self) -> None:
        """Reject further batches, and make `run` return after it has written the queued ones."""
        self._queue.shutdown()

    def run(self, outputs: Sequence[Output]) -> None:
        active_outputs = list(outputs)
        try:
            while True:
                self._process_items(active_outputs)
        except ShutDown:
            self._is_drained = True
        finally:
            self._queue.shutdown()
            self._exit_event.set()

    def _process_items(self, outputs: list[Output]) -> None:
        items = []
        with suppress(Empty):
            items.append(self._queue.get(timeout=1))
            with suppress(ShutDown):
                while len(items) < MAX_QUEUED_BATCHES:
                    items.append(self._queue.get_nowait())
        self.writing_since = time.monotonic()
        batches = [item for item in items if not isinstance(item, threading.Event)]
        if batches and (events := self._event_log.append(batches)):
            outputs[:] = [output for output in outputs if try_write(output, events, self._on_failure)]
        self._commit_heartbeats_if_due()
        self._event_log.run_maintenance()
        self.writing_since = None
        if items:
            self.last_progress_time = time.monotonic()
        for item in items:
            if isinstance(item, threading.Event):
                item.set()

    def _commit_heartbeats_if_due(self) -> None:
        if (now := time.monotonic()) >= self._next_heartbeat_time:
            self._next_heartbeat_time = now + _HEARTBEAT_INTERVAL_SECONDS
            sources = self._heartbeat_sources.copy()
            self._event_log.commit_heartbeats({stream: create() for stream, create in sources.items()})
