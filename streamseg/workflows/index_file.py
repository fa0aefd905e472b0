"""Brings one file's entry in the index up to date, in a single transaction."""

import logging
import os
import threading
from concurrent.futures import Executor
from functools import partial
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Literal

from streamseg.analysis.tagging.descriptors import load_descriptor
from streamseg.core.settings import Settings
from streamseg.core.sources import parse_source
from streamseg.core.state import StreamState
from streamseg.core.tags import EventBatch, ShotRecord
from streamseg.errors import SourceError, StreamsegError
from streamseg.runtime.run_status import RunStatus
from streamseg.runtime.streams.session import AnalysisSession, SharedResources
from streamseg.runtime.streams.worker import StreamWorker
from streamseg.storage.archive import indexed_files
from streamseg.storage.archive.indexed_files import IndexedFile
from streamseg.storage.state_store import StateStore, read_text_model
from streamseg.workflows import index_scan

type Outcome = Literal["added", "updated", "moved", "unchanged", "failed"]

log = logging.getLogger(__name__)

_MAX_MOVE_CANDIDATE_COUNT = 100  # bounds the work for many identical files


class FileIndexer:
    """Thread-safe. Raises UsageError if `settings` cannot be used with `store`."""

    def __init__(self, store: StateStore, settings: Settings, executor: Executor, status: RunStatus) -> None:
        self._store, self._settings, self._executor, self._status = store, settings, executor, status
        self._move_lock = threading.Lock()
        self.workers: dict[str, StreamWorker] = {}
        """The running analyses, by path."""
        source = parse_source("validation")
        AnalysisSession(source, settings, executor, SharedResources(store), StreamState()).validate()
        descriptor = load_descriptor(settings.descriptor)
        store.set_metadata("descriptor", descriptor.name)  # the stored one may be its predecessor
        store.commit_metadata()
        text_model, stored_model = getattr(descriptor, "text_model", None), store.read(read_text_model)
        compute_digest = partial(index_scan.compute_settings_digest, settings, descriptor.name)
        self._settings_digest = compute_digest(text_model and text_model.name)
        self._current_digests = {self._settings_digest}
        if stored_model and not text_model:  # omitting the option must not discard a file's embeddings
            self._current_digests.add(compute_digest(stored_model.name))
            log.warning("without --descriptor %s, `search --text` will not find new shots", stored_model.spec)

    def is_current(self, path: str, status: os.stat_result) -> bool:
        signature = index_scan.format_signature(status)
        return any(
            entry.signature == signature and entry.settings_digest in self._current_digests
            for entry in self._store.read(indexed_files.list_entries, path)
        )

    def update_file(self, path: str, thread_count: int) -> tuple[Outcome, int]:
        """Return the outcome and the number of new shots. Raises InterruptedError if the run is stopping."""
        signature, mount_point = (
            index_scan.format_signature(Path(path).stat()),
            index_scan.find_mount_point(path),
        )
        digests = {
            entry.signature: entry.digest for entry in self._store.read(indexed_files.list_entries, path)
        }
        digest = digests.get(signature) or self._compute_digest(path)
        is_moved = digest not in digests.values() and self._update_moved_file(path, digest, mount_point)
        previous = self._find_entry(path, self._settings.program)
        stream = previous.stream if previous else self._create_stream_name(path)
        file = IndexedFile(path, stream, signature, digest, mount_point, None)
        if previous and previous.digest == digest:
            file = file._replace(settings_digest=previous.settings_digest)
            self._store.write(indexed_files.write_file, file)
            if file.settings_digest in self._current_digests:
                return "moved" if is_moved else "unchanged", 0
        return self._analyze_file(file, previous, thread_count)

    def _compute_digest(self, path: str) -> str:
        return index_scan.compute_content_digest(path, lambda: self._status.is_stopping)

    def _find_entry(self, path: str, program: int | None) -> IndexedFile | None:
        """Return the entry that an analysis of `program` replaces. None selects the default program."""
        for entry in self._store.read(indexed_files.list_entries, path):
            number, first_number = self._store.read(indexed_files.read_program, entry.stream)
            if number in (None, program or first_number) or entry.settings_digest in self._current_digests:
                return entry
        return None

    def _create_stream_name(self, path: str) -> str:
        """It derives from the path, so that shards need no coordination. A moved file keeps its name."""
        stem, path_bytes = parse_source(path).name[:100], os.fsencode(path)
        stem += f"-p{self._settings.program}" if self._settings.program else ""
        names = (f"{stem}-{sha256(b'%d%b' % (attempt, path_bytes)).hexdigest()[:10]}" for attempt in count())
        return next(name for name in names if self._store.read(indexed_files.read_stream_state, name) is None)

    def _update_moved_file(self, path: str, digest: str, mount_point: str) -> bool:
        """Return whether the entries of a deleted file with this `digest` were moved to `path`."""
        with self._move_lock:
            for other in self._store.read(
                indexed_files.find_files_by_digest, digest, _MAX_MOVE_CANDIDATE_COUNT
            ):
                if index_scan.is_deleted(other.path, other.mount_point):
                    self._store.write(
                        indexed_files.move_file, other.path, path, mount_point, parse_source(path).display
                    )
                    return True
        return False

    def _analyze_file(
        self, file: IndexedFile, previous: IndexedFile | None, thread_count: int
    ) -> tuple[Outcome, int]:
        batches, state, failure = self._read_batches(file, thread_count)
        shots = [change for batch in batches for change in batch.changes if isinstance(change, ShotRecord)]
        if failure and not (shots and isinstance(failure, SourceError)):
            raise failure
        # The default program is not the first if that one is scrambled, so its entry may be known only now.
        program = state.up.program if state.up else None
        if not previous and program and (entry := self._find_entry(file.path, program)):
            return self._analyze_file(file._replace(stream=entry.stream), entry, thread_count)
        file = file._replace(settings_digest=self._settings_digest)
        if failure:
            # This raises OSError if the cause is the disk, so that the next run retries.
            self._compute_digest(file.path)
            if previous and self._has_better_shots(previous, file.digest, state.end.frame):
                if previous.digest != file.digest:
                    self._store.write(indexed_files.write_file, file)
                raise SourceError(f"{failure}; its earlier shots stay indexed")
            self._status.record_failure(f"{failure}; the part that was read is indexed")
        self._store.write(indexed_files.write_analysis, file, batches, state)
        return "failed" if failure else "updated" if previous else "added", len(shots)

    def _has_better_shots(self, previous: IndexedFile, digest: str, end_frame: int) -> bool:
        """The damaged file was read up to `end_frame`. Other content of the same length means corruption."""
        stored_end = (self._store.read(indexed_files.read_stream_state, previous.stream) or StreamState()).end
        return end_frame < stored_end.frame or (end_frame == stored_end.frame and digest != previous.digest)

    def _read_batches(
        self, file: IndexedFile, thread_count: int
    ) -> tuple[list[EventBatch], StreamState, StreamsegError | None]:
        source = parse_source(file.path, file.stream)
        state = self._store.read(indexed_files.read_stream_state, file.stream) or StreamState()
        initial_tags = self._store.load_tags(file.stream)
        initial_tags.tags = self._store.read(indexed_files.read_edited_tags, file.stream)
        worker = StreamWorker(
            source,
            self._settings,
            self._executor,
            threads=thread_count,
            state=state,
            record_changes=True,
            initial_tags=initial_tags,
        )
        batches, failure = [EventBatch(file.stream, [], [*initial_tags.tags])], None
        self.workers[file.path] = worker
        try:
            for batch in worker.iter_batches():
                batches.append(batch)
        except StreamsegError as error:
            failure = error
        finally:
            del self.workers[file.path]
        if self._status.is_stopping:
            raise InterruptedError
        if index_scan.format_signature(Path(file.path).stat()) != file.signature:
            raise SourceError(f"{source.display}: the file changed while it was analysed")
        return batches, state, failure
