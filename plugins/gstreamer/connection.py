"""The element's connection to its worker process."""

import json
import mmap
import os
import select
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from .protocol import SLOT_BYTES, SLOT_COUNT, FrameMessage

# Frames are sent in batches, because waking the worker for each frame costs much more CPU time.
_MAX_BATCH_FRAMES = SLOT_COUNT // 2
_MAX_BATCH_SECONDS = 0.1
_POLL_INTERVAL_SECONDS = 0.05
_CLOSE_TIMEOUT_SECONDS = 15  # its publisher may wait 10 s for subscribers
_WORKER_MODULE = "streamseg_plugins.gstreamer.worker"


class WorkerConnection:
    """Starts a worker and waits until it is ready or has failed. The callbacks run in a separate thread."""

    def __init__(
        self,
        python: str,
        options: dict[str, Any],
        on_event: Callable[[str, float], None],
        on_failure: Callable[[str], None],
    ) -> None:
        self._on_event, self._on_failure = on_event, on_failure
        self.has_failed = self._is_closing = False
        self._free_slots, self._pending_lines, self._sent_at = list(range(SLOT_COUNT)), list[str](), 0.0
        self._ready, self._drained = threading.Event(), threading.Semaphore(0)
        self._pending_drain_count = 0
        with ExitStack() as child_descriptors, ExitStack() as parent_descriptors:
            child_descriptors.callback(os.close, memory_fd := os.memfd_create("streamseg"))
            os.ftruncate(memory_fd, SLOT_COUNT * SLOT_BYTES)
            self.memory = mmap.mmap(memory_fd, 0)
            self._release_fd, release_write_fd = os.pipe()
            child_descriptors.callback(os.close, release_write_fd)
            parent_descriptors.callback(os.close, self._release_fd)
            # -E: PYTHONPATH and PYTHONHOME are meant for this Python. A new session isolates it from Ctrl-C.
            self._worker = subprocess.Popen(
                [python, "-E", "-P", "-m", _WORKER_MODULE, str(memory_fd), str(release_write_fd)],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=(memory_fd, release_write_fd),
                start_new_session=True,
            )  # fmt: skip
            parent_descriptors.pop_all()
        assert self._worker.stdin and self._worker.stdout
        self._requests, self._responses = self._worker.stdin, self._worker.stdout
        self._reader = threading.Thread(target=self._read_responses, name="streamseg", daemon=True)
        self._reader.start()
        self._enqueue_message(options)
        self._flush_messages()
        self._ready.wait()

    def acquire_slot(self, should_wait: Callable[[], bool]) -> int | None:
        """Return a free slot's index, or None if none is free once `should_wait` returns false."""
        timeout_seconds = 0.0
        while not self._free_slots:
            self._flush_messages()
            self._collect_released_slots(timeout_seconds)
            if not self._free_slots and (self.has_failed or not should_wait()):
                return None
            timeout_seconds = _POLL_INTERVAL_SECONDS
        return self._free_slots.pop()

    def submit_frame(self, message: FrameMessage) -> None:
        self._enqueue_message(message)
        if (
            len(self._pending_lines) >= _MAX_BATCH_FRAMES
            or time.monotonic() - self._sent_at >= _MAX_BATCH_SECONDS
        ):
            self._collect_released_slots(0)  # recent slots are likely in the CPU cache
            self._flush_messages()

    def drain(self, should_wait: Callable[[], bool]) -> None:
        """End the stream, and wait until its last event has been delivered."""
        self._enqueue_message(None)
        self._flush_messages()
        self._pending_drain_count += 1
        while self._pending_drain_count and not self.has_failed and should_wait():
            self._pending_drain_count -= self._drained.acquire(timeout=_POLL_INTERVAL_SECONDS)

    def close(self) -> None:
        self._is_closing = True
        self._flush_messages()
        with suppress(BrokenPipeError):
            self._requests.close()
        self._reader.join(_CLOSE_TIMEOUT_SECONDS)
        self._worker.kill()
        self._reader.join()
        self._responses.close()
        os.close(self._release_fd)

    def _enqueue_message(self, message: object) -> None:
        self._pending_lines.append(json.dumps(message) + "\n")

    def _flush_messages(self) -> None:
        lines, self._pending_lines, self._sent_at = self._pending_lines, [], time.monotonic()
        with suppress(BrokenPipeError):  # the reader thread reports the cause
            self._requests.write("".join(lines).encode())
            self._requests.flush()

    def _collect_released_slots(self, timeout_seconds: float) -> None:
        (poller := select.poll()).register(self._release_fd, select.POLLIN)
        if poller.poll(1000 * timeout_seconds):
            self._free_slots += os.read(self._release_fd, SLOT_COUNT)

    def _read_responses(self) -> None:
        cause = ""
        try:
            for line in self._responses:
                match json.loads(line):
                    case ["ready", _]:
                        self._ready.set()
                    case ["event", [body, offset]]:
                        self._on_event(body, offset)
                    case ["drained", _]:
                        self._drained.release()
                    case ["error", cause]:
                        break
        except Exception as error:
            cause = f"cannot deliver the worker's events: {error}"
        if cause:
            self._worker.kill()
        status = self._worker.wait()
        if cause or not self._is_closing:
            exit_description = (
                f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            )
            self._on_failure(cause or f"the streamseg worker {exit_description}")
            self.has_failed = True
        self._ready.set()
