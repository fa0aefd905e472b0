"""Background jobs. Their results are applied in order, and for a file at a fixed video time."""

import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import NamedTuple

from streamseg.core.text import describe_exception

log = logging.getLogger(__name__)


class JobRunner(NamedTuple):
    """Runs jobs on `executor`, or inline without one. If it `waits` for results, events are deterministic."""

    executor: Executor | None = None
    waits: bool = True

    def submit[Result](self, job: Callable[[], Result], description: str) -> Future[Result | None]:
        """A job that raises is logged, and its result is None."""
        if self.executor:
            return self.executor.submit(_run_logging_errors, job, description)
        future: Future[Result | None] = Future()
        future.set_result(_run_logging_errors(job, description))
        return future


INLINE_RUNNER = JobRunner()


class _Job[Result](NamedTuple):
    due_time: float
    function: Callable[[], Result | None]
    future: Future[Result | None]
    apply: Callable[[Result | None], None]


class JobQueue[Result]:
    """Pending jobs of one type, each with the callback that applies its result."""

    def __init__(self, runner: JobRunner, description: str) -> None:
        self._runner, self._description = runner, description
        self._queue: deque[_Job[Result]] = deque()

    def __len__(self) -> int:
        return len(self._queue)

    def submit(
        self, job: Callable[[], Result], apply: Callable[[Result | None], None], due_time: float
    ) -> None:
        """`due_time` is the video time at which a runner that waits applies the result."""
        self._queue.append(_Job(due_time, job, self._runner.submit(job, self._description), apply))

    def skip(self, apply: Callable[[Result | None], None], due_time: float) -> None:
        """Queue `apply` in order, with None as its result."""
        self._queue.append(
            _Job(due_time, lambda: None, INLINE_RUNNER.submit(lambda: None, self._description), apply)
        )

    def apply_ready(self, now: float) -> None:
        while self._queue and (
            self._queue[0].due_time <= now if self._runner.waits else self._queue[0].future.done()
        ):
            self._apply_first()

    def apply_all(self) -> None:
        while self._queue:
            self._apply_first()

    def _apply_first(self) -> None:
        _, function, future, apply = self._queue.popleft()
        if not (self._runner.waits or future.done()):
            # A live stream must not wait for a pool that other streams occupy. Jobs are pure, so run it here.
            future.cancel()
            future = INLINE_RUNNER.submit(function, self._description)
        apply(future.result())


def _run_logging_errors[Result](job: Callable[[], Result], description: str) -> Result | None:
    try:
        return job()
    except Exception as error:
        log.error("%s failed: %s", description, describe_exception(error))
        return None
