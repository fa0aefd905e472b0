"""Graceful shutdown: waits for the last events to be written, with a timeout on lack of progress."""

import threading
import time

from streamseg.runtime.dispatcher import Dispatcher
from streamseg.runtime.run_status import RunStatus
from streamseg.runtime.streams.scheduler import StreamScheduler
from streamseg.storage.journal.event_log import EventLog

SHUTDOWN_TIMEOUT_SECONDS = 10.0
"""How long the dispatcher may make no progress before the remaining events are abandoned."""
_POLL_INTERVAL_SECONDS = 0.05


def drain_events(
    scheduler: StreamScheduler,
    dispatcher: Dispatcher,
    dispatcher_thread: threading.Thread,
    event_log: EventLog,
    status: RunStatus,
) -> None:
    """Call it after stopping the workers. Lost events are recorded as a failure in `status`."""

    def finish_dispatcher() -> None:
        scheduler.join_threads()
        dispatcher.finish()

    status.start_thread("shutdown", finish_dispatcher)  # either call can block indefinitely
    dispatcher.last_progress_time = time.monotonic()
    while dispatcher_thread.is_alive():
        if time.monotonic() - dispatcher.last_progress_time >= SHUTDOWN_TIMEOUT_SECONDS:
            blocker = "a stream" if dispatcher.writing_since is None else "an output"
            status.record_failure(f"timed out waiting for {blocker}; the last events are lost")
            return
        dispatcher_thread.join(_POLL_INTERVAL_SECONDS)
    if uncommitted_count := event_log.flush():
        status.record_failure(f"{uncommitted_count} events could not be written to the journal")
