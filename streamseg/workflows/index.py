"""`index`: keeps a state directory's shots up to date with a tree of video files."""

import logging
import os
import signal
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import msgspec

from streamseg.config.shards import Shard
from streamseg.core.settings import Settings
from streamseg.core.text import describe_exception
from streamseg.errors import StreamsegError, UsageError
from streamseg.runtime.resources import create_background_pool, get_cpu_count
from streamseg.runtime.run_status import RunStatus
from streamseg.runtime.signals import handle_signals
from streamseg.storage.archive import indexed_files
from streamseg.storage.archive.video_files import find_videos, is_missing
from streamseg.storage.state_store import StateStore
from streamseg.workflows.index_file import FileIndexer
from streamseg.workflows.index_scan import is_deleted

type ProgressCallback = Callable[[int, int, float], None]
"""Takes the numbers of finished and of all files to read, and the finished fraction of their bytes."""

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.1


class IndexSummary(msgspec.Struct):
    """Counts of files, but for `shots`, which counts the new shots."""

    added: int = 0
    updated: int = 0
    moved: int = 0
    unchanged: int = 0
    failed: int = 0
    missing: int = 0
    removed: int = 0
    remaining: int = 0
    shots: int = 0


def index_paths(
    paths: Sequence[Path],
    state_directory: Path,
    settings: Settings,
    shard: Shard,
    *,
    prune: bool,
    on_progress: ProgressCallback,
) -> tuple[IndexSummary, int]:
    """Return the summary and the exit status. SIGINT and SIGTERM discard only the files being analysed."""
    if settings.live or settings.realtime or settings.record:
        raise UsageError("index takes no live, realtime or record setting: use `streamseg run`")
    roots = list(dict.fromkeys(map(os.path.realpath, paths)))
    if all(map(is_missing, roots)):
        raise UsageError(f"{'a URL' if ':/' in str(paths[0]) else paths[0]} is not a file or directory")
    status, executor = RunStatus(), create_background_pool()
    with closing(StateStore(state_directory)) as store:
        try:
            run = _IndexRun(store, FileIndexer(store, settings, executor, status), shard, status)
            run.find_pending_files(roots, state_directory)
            with handle_signals({signal.SIGINT: status.request_stop, signal.SIGTERM: status.request_stop}):
                run.update_pending_files(on_progress)
            if not status.is_stopping:
                run.check_missing_files(roots, prune=prune)
        except sqlite3.Error as error:
            raise StreamsegError(f"cannot write to {store.path}: {error}") from None
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
    if run.summary.remaining:
        status.record_failure("stopped before the end; run the same command again to continue")
    return run.summary, status.exit_status


class _IndexRun:
    def __init__(self, store: StateStore, indexer: FileIndexer, shard: Shard, status: RunStatus) -> None:
        self._store, self._indexer, self._shard, self._status = store, indexer, shard, status
        self._sizes: dict[str, int] = {}  # of the files to read
        self._finished_bytes = 0
        self._lock = threading.Lock()  # guards `summary` and `_finished_bytes`
        self.summary = IndexSummary()

    def find_pending_files(self, roots: Sequence[str], state_directory: Path) -> None:
        for path in filter(self._is_assigned, find_videos(roots, state_directory, self._record_failure)):
            try:
                file_status = Path(path).stat()
            except OSError as error:
                self._record_failure(path, error)
                continue
            if self._indexer.is_current(path, file_status):
                self.summary.unchanged += 1
            else:
                self._sizes[path] = file_status.st_size
        self.summary.remaining = len(self._sizes)

    def update_pending_files(self, on_progress: ProgressCallback) -> None:
        queue, total_bytes = deque(self._sizes), max(1, sum(self._sizes.values()))
        worker_count = min(get_cpu_count(), len(queue))
        target = partial(self._drain_queue, queue, get_cpu_count() // max(1, worker_count))
        for thread in [self._status.start_thread("files", target) for _ in range(worker_count)]:
            while thread.is_alive():
                read_bytes: float = self._finished_bytes
                for path, worker in self._indexer.workers.copy().items():
                    if self._status.is_stopping:
                        worker.stop()
                    if duration := worker.stats.duration:
                        read_bytes += self._sizes[path] * min(1, worker.stats.position / duration)
                file_count = len(self._sizes)
                on_progress(file_count - self.summary.remaining, file_count, read_bytes / total_bytes)
                thread.join(_POLL_INTERVAL_SECONDS)

    def check_missing_files(self, roots: Sequence[str], *, prune: bool) -> None:
        """With `prune`, remove the files that were deleted, or that now belong to another shard."""
        prunable_by_path: dict[str, bool] = {}
        for root in roots:
            can_prune = prune and _has_content(root)
            for path in self._store.read(indexed_files.list_paths_under, root):
                prunable_by_path[path] = can_prune and prunable_by_path.get(path, True)
        for path, can_prune in prunable_by_path.items():
            entries = self._store.read(indexed_files.list_entries, path) if can_prune else []
            if entries and (is_deleted(path, entries[0].mount_point) or self._is_reassigned(path)):
                self._store.write(indexed_files.remove_path, path)
                self.summary.removed += 1
            elif is_missing(path):
                self.summary.missing += 1

    def _is_assigned(self, path: str) -> bool:
        return self._shard.is_assigned(os.fsencode(path).decode(errors="replace"))

    def _is_reassigned(self, path: str) -> bool:
        return not self._is_assigned(path) and Path(path).is_file()

    def _drain_queue(self, queue: deque[str], thread_count: int) -> None:
        while not self._status.is_stopping:
            try:
                path = queue.popleft()
            except IndexError:
                return
            try:
                outcome, shot_count = self._indexer.update_file(path, thread_count)
            except InterruptedError:
                return
            except sqlite3.Error as error:
                self._status.handle_output_failure(f"cannot write to {self._store.path}: {error}")
                return
            except Exception as error:
                self._record_failure(path, error)
            else:
                with self._lock:
                    setattr(self.summary, outcome, getattr(self.summary, outcome) + 1)
                    self.summary.shots += shot_count
                if outcome not in ("unchanged", "failed"):
                    log.info("%s %s", outcome, path)
            with self._lock:
                self.summary.remaining -= 1
                self._finished_bytes += self._sizes[path]

    def _record_failure(self, path: str, error: Exception) -> None:
        with self._lock:
            self.summary.failed += 1
        if isinstance(error, StreamsegError):  # it names the file
            self._status.record_failure(str(error))
        else:
            reason = error.strerror if isinstance(error, OSError) else describe_exception(error)
            self._status.record_failure(f"{'a URL' if ':/' in path else path}: {reason}")


def _has_content(directory: str) -> bool:
    """An empty directory may be the mount point of an absent disk, or a bind mount of one."""
    with suppress(OSError), os.scandir(directory) as entries:
        return any(entries)
    return False
