"""What the threads of one run share: the stop flag, the failures and the resulting exit status."""

import logging
import threading
from collections.abc import Callable, Iterable

from streamseg.core.text import describe_exception
from streamseg.runtime.streams.worker import StreamWorker

log = logging.getLogger(__name__)


class RunStatus:
    def __init__(self) -> None:
        self.exit_status = 0
        self.is_stopping = False  # not a threading.Event, whose lock is unsafe in a signal handler
        self._completed_workers: set[StreamWorker] = set()  # read to the end, or failed
        self._is_stop_explained = False  # by a service failure or a closed pipe

    def request_stop(self) -> None:
        self.is_stopping = True

    def record_failure(self, message: str) -> None:
        """Log a failure that belongs to no single stream."""
        self._is_stop_explained = True
        self._log_failure(message, 1)

    def record_stream_failure(self, worker: StreamWorker, message: str, exit_status: int = 1) -> None:
        self._completed_workers.add(worker)
        worker.stats.failure = message
        self._log_failure(message, exit_status)

    def record_stream_finished(self, worker: StreamWorker) -> None:
        self._completed_workers.add(worker)

    def handle_output_failure(self, message: str | None) -> None:
        """Stop the run. `message` is None for a closed pipe, which does not change the exit status."""
        if message:
            self.record_failure(message)
        self._is_stop_explained = True
        self.request_stop()

    def report_unfinished_files(self, workers: Iterable[StreamWorker]) -> None:
        """Record a failure if a file was not read to its end, unless the cause is already known."""
        names = [
            worker.source.name
            for worker in workers
            if not worker.is_probably_live() and worker not in self._completed_workers
        ]
        if names and not self._is_stop_explained:
            suffix = f" and {len(names) - 1} more" if len(names) > 1 else ""
            self.record_failure(f"stopped before the end of {names[0]}{suffix}")

    def start_thread(self, name: str, target: Callable[[], object]) -> threading.Thread:
        """Run `target` in a daemon thread. An uncaught exception is recorded, and stops the run."""

        def run_target() -> None:
            try:
                target()
            except Exception as error:
                self.record_failure(describe_exception(error))
                self.request_stop()

        thread = threading.Thread(target=run_target, name=name, daemon=True)
        thread.start()
        return thread

    def _log_failure(self, message: str, exit_status: int) -> None:
        self.exit_status = max(self.exit_status, exit_status)
        log.error("%s", message)
