"""The process's one queue of text model inferences, and the thread that runs them."""

import logging
import math
import threading
import time
from bisect import insort
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from enum import IntEnum
from operator import attrgetter
from typing import NamedTuple

from streamseg.core.text import describe_exception
from streamseg.imaging.downscaling import Float32Array

log = logging.getLogger(__name__)

MAX_LIVE_JOB_COUNT = 16
_ERROR_LOG_INTERVAL_SECONDS = 60.0


class Priority(IntEnum):
    ALERT = 0
    SHOT = 1
    FILE = 2
    """Never shed. Each file bounds the number of its own jobs."""


class _Job(NamedTuple):
    priority: Priority
    deadline: float
    function: Callable[[], Float32Array]
    future: Future[Float32Array | None]


class InferenceQueue:
    """Thread-safe. Runs jobs by priority, and then in the order of submission."""

    def __init__(self) -> None:
        self._jobs: list[_Job] = []
        self._lock = threading.Lock()
        self._executor = ThreadPoolExecutor(1, "labels")
        self._has_worker = False
        self._error_log_time = -math.inf

    def submit_job(
        self, function: Callable[[], Float32Array], priority: Priority, deadline: float = math.inf
    ) -> Future[Float32Array | None]:
        """Never blocks. The result is None if `function` raises.

        The future is cancelled if the job is shed: the queue is full, or the monotonic `deadline` has passed.
        """
        job = _Job(priority, deadline, function, Future())
        with self._lock:
            insort(self._jobs, job, key=attrgetter("priority"))
            live_jobs = [other for other in self._jobs if other.priority is not Priority.FILE]
            if len(live_jobs) > MAX_LIVE_JOB_COUNT:
                # Of the lowest priority, the oldest is the least likely to meet its deadline.
                shed_job = max(live_jobs, key=attrgetter("priority"))
                self._jobs = [other for other in self._jobs if other is not shed_job]
                shed_job.future.cancel()
            if not self._has_worker:
                self._executor.submit(self._run_jobs)
                self._has_worker = True
        return job.future

    def _run_jobs(self) -> None:
        while job := self._take_job():
            if time.monotonic() > job.deadline:
                job.future.cancel()
            elif job.future.set_running_or_notify_cancel():
                job.future.set_result(self._run_job(job))

    def _take_job(self) -> _Job | None:
        with self._lock:
            self._has_worker = bool(self._jobs)
            return self._jobs.pop(0) if self._jobs else None

    def _run_job(self, job: _Job) -> Float32Array | None:
        try:
            return job.function()
        except Exception as error:  # a plugin may raise anything
            if time.monotonic() - self._error_log_time >= _ERROR_LOG_INTERVAL_SECONDS:
                self._error_log_time = time.monotonic()
                log.error("the text model failed: %s", describe_exception(error))
            return None


INFERENCE_QUEUE = InferenceQueue()
