"""The thread that writes all streams' clips, so that a slow or full disk delays no analysis."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, Queue, ShutDown
from typing import NamedTuple

from streamseg.core.stats import StreamStats
from streamseg.storage.incidents.clips import ClipMetadata, ClipStore
lazy from streamseg.media.record.mp4 import CopiedPacket, Mp4Writer

log = logging.getLogger(__name__)

MAX_QUEUED_BYTES = 256 << 20
_RETENTION_INTERVAL_SECONDS = 10.0
_CLOSE_TIMEOUT_SECONDS = 10.0


@dataclass(slots=True)
class ClipFile:
    """One clip. `size` is the coded frame size."""

    stats: StreamStats
    path: Path
    size: tuple[int, int]
    has_failed: bool = False
    is_closed: bool = False
    muxer: Mp4Writer | None = None
    stored_incidents: dict[str, float] = field(default_factory=dict)


class _WriteRequest(NamedTuple):
    clip: ClipFile
    packets: Sequence[CopiedPacket]
    byte_count: int
    incidents: dict[str, float]
    is_last: bool


class ClipMuxer:
    """Starts when constructed. A clip that fails keeps what was written, and counts as dropped."""

    def __init__(self, store: ClipStore) -> None:
        self.store = store
        self._queue: Queue[_WriteRequest | None] = Queue()
        """Bounded by `MAX_QUEUED_BYTES`. None only wakes the thread."""
        self._lock = threading.Lock()
        self._queued_byte_count = 0
        self._is_retention_enabled = False
        self._failing_streams: set[str] = set()
        self._thread = threading.Thread(target=self._run, name="clips", daemon=True)
        self._thread.start()

    def enable_retention(self) -> None:
        """Nothing is deleted before the first call, so a run that does not record leaves all clips."""
        if not self._is_retention_enabled:
            self._is_retention_enabled = True
            with suppress(ShutDown):
                self._queue.put(None)

    def submit_packets(
        self, clip: ClipFile, packets: Sequence[CopiedPacket], incidents: dict[str, float], *, is_last: bool
    ) -> None:
        """Never blocks. `incidents` is as in `ClipMetadata`. `is_last`, or a failure, closes the clip."""
        byte_count = sum(len(packet.data) for packet in packets)
        if self._queued_byte_count + byte_count > MAX_QUEUED_BYTES:
            self._fail_clip(clip, "the disk is too slow")
        if clip.has_failed:
            packets, byte_count = (), 0
        with self._lock, suppress(ShutDown):
            self._queued_byte_count += byte_count
            self._queue.put(_WriteRequest(clip, packets, byte_count, incidents, is_last))

    def record_drop(self, stats: StreamStats, cause: str) -> None:
        """Logs once, until a clip of the same stream is complete."""
        with self._lock:
            stats.clips_dropped += 1
            is_first = stats.name not in self._failing_streams
            self._failing_streams.add(stats.name)
        if is_first:
            log.warning("%s: dropping clips: %s", stats.name, cause)

    def close(self) -> None:
        """Write the queued packets, unless the disk makes no progress."""
        self._queue.shutdown()
        previous_count = None
        while self._thread.is_alive() and previous_count != (previous_count := self._queue.qsize()):
            self._thread.join(_CLOSE_TIMEOUT_SECONDS)
        if self._thread.is_alive():
            log.warning("timed out waiting for the disk; the last clips are incomplete")

    def _run(self) -> None:
        with suppress(OSError):
            self.store.load_index()
        retention_time = time.monotonic()
        with suppress(ShutDown):
            while True:
                if self._is_retention_enabled and time.monotonic() >= retention_time:
                    retention_time = time.monotonic() + _RETENTION_INTERVAL_SECONDS
                    with suppress(OSError):
                        self.store.apply_retention()
                with suppress(Empty):
                    if request := self._queue.get(timeout=_RETENTION_INTERVAL_SECONDS):
                        self._process_request(request)

    def _process_request(self, request: _WriteRequest) -> None:
        clip = request.clip
        for step in (self._write_packets, self._close_if_finished):
            try:
                step(request)
            except Exception as error:  # the muxer raises many types, and other clips must continue
                self._fail_clip(clip, getattr(error, "strerror", None) or str(error))
        with self._lock:
            self._queued_byte_count -= request.byte_count
            if request.is_last and not clip.has_failed:
                self._failing_streams.discard(clip.stats.name)

    def _write_packets(self, request: _WriteRequest) -> None:
        clip = request.clip
        if clip.has_failed:
            return
        self.store.allocate_space(clip.path, request.byte_count)
        if request.incidents != clip.stored_incidents:
            self.store.write_metadata(clip.path, ClipMetadata(clip.stats.name, request.incidents))
            clip.stored_incidents = request.incidents
        clip.muxer = clip.muxer or Mp4Writer(clip.path, request.packets, clip.size)
        clip.muxer.write_packets(request.packets)

    def _close_if_finished(self, request: _WriteRequest) -> None:
        """A failed clip is closed at once, so that its allocated space is available to other clips."""
        clip = request.clip
        if clip.is_closed or not (request.is_last or clip.has_failed):
            return
        clip.is_closed = True
        try:
            if clip.muxer:
                clip.muxer.close()
        finally:
            self.store.finish_clip(clip.path)

    def _fail_clip(self, clip: ClipFile, cause: str) -> None:
        if not clip.has_failed:
            clip.has_failed = True
            self.record_drop(clip.stats, cause)
