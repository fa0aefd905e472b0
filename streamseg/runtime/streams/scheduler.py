"""Assigns stream workers to threads, and records how each one ends."""

import threading
from collections import deque
from collections.abc import Iterable
from functools import partial

from streamseg.core.events import StreamDown, StreamEnd
from streamseg.core.text import describe_exception
from streamseg.errors import StreamsegError
from streamseg.runtime.dispatcher import Dispatcher
from streamseg.runtime.resources import get_cpu_count
from streamseg.runtime.run_status import RunStatus
from streamseg.runtime.streams.registry import WorkerRegistry
from streamseg.runtime.streams.worker import StreamWorker


class StreamScheduler:
    """Each real-time stream has its own thread. Files are queued, and read by at most one thread per CPU."""

    def __init__(self, registry: WorkerRegistry, dispatcher: Dispatcher, status: RunStatus) -> None:
        self._registry, self._dispatcher, self._status = registry, dispatcher, status
        self._threads: dict[str, threading.Thread] = {}
        self._file_queue: deque[StreamWorker] = deque()
        self._file_lock = threading.Lock()  # guards `_file_queue` and `_file_thread_count`
        self._file_thread_count = 0
        self._file_threads: list[threading.Thread] = []
        self._stream_locks: dict[str, threading.Lock] = {}  # has each stream that was started

    def start_workers(self, workers: Iterable[StreamWorker]) -> None:
        for worker in workers:
            name = worker.source.name
            if worker.is_realtime() or name in self._stream_locks:
                target = partial(self._run_worker, worker, self._threads.get(name))
                self._threads[name] = self._status.start_thread(name, target)
            else:
                self._enqueue_file(worker)

    def find_running_thread(self) -> threading.Thread | None:
        return next((thread for thread in self._list_threads() if thread.is_alive()), None)

    def join_threads(self) -> None:
        for thread in self._list_threads():
            thread.join()

    def _list_threads(self) -> list[threading.Thread]:
        return [*self._threads.values(), *self._file_threads]

    def _enqueue_file(self, worker: StreamWorker) -> None:
        # `is_alive` cannot replace the count: a thread that has found the queue empty is still alive.
        with self._file_lock:
            self._file_queue.append(worker)
            if self._file_thread_count < get_cpu_count():
                self._file_thread_count += 1
                self._file_threads = [thread for thread in self._file_threads if thread.is_alive()]
                self._file_threads.append(self._status.start_thread("files", self._drain_file_queue))

    def _dequeue_file(self) -> StreamWorker | None:
        """The calling thread must exit if the result is None."""
        with self._file_lock:
            if self._file_queue and not self._status.is_stopping:
                return self._file_queue.popleft()
            self._file_thread_count -= 1
            return None

    def _drain_file_queue(self) -> None:
        while worker := self._dequeue_file():
            if self._registry.workers.get(worker.source.name) is worker:  # a reload may have replaced it
                self._run_worker(worker)

    def _run_worker(self, worker: StreamWorker, predecessor: threading.Thread | None = None) -> None:
        """`predecessor` is the thread of the worker that this one replaces."""
        if predecessor:
            predecessor.join()
        # A replaced worker may still be running in a file thread, and the two share a `StreamState`.
        with (
            self._stream_locks.setdefault(worker.source.name, threading.Lock()),
            self._dispatcher.register_heartbeat(worker.source.name, worker.create_heartbeat),
        ):
            self._consume_batches(worker)

    def _consume_batches(self, worker: StreamWorker) -> None:
        try:
            for batch in worker.iter_batches():  # already queued, through `SharedResources.queue_batch`
                if batch.events and isinstance(last_event := batch.events[-1], StreamEnd | StreamDown):
                    self._dispatcher.flush()  # this stream's next pipeline loads its tags from the store
                    if last_event.reason == "finished":
                        self._status.record_stream_finished(worker)
        except StreamsegError as error:
            self._status.record_stream_failure(worker, str(error), error.exit_status)
        except Exception as error:
            self._status.record_stream_failure(worker, f"{worker.source.name}: {describe_exception(error)}")
