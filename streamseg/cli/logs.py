"""Logging to standard error: one line per record, as text or JSON."""

import json
import logging
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime
lazy from queue import Full, Queue, ShutDown

from streamseg.core.text import escape_control_characters

_MAX_QUEUED_LINES = 10_000
_FLUSH_TIMEOUT_SECONDS = 2.0


def _write_line(line: str) -> None:
    # sys.stderr is looked up each time, because a progress bar replaces it while it is active.
    with suppress(OSError):
        sys.stderr.write(f"{line}\n")


class _BackgroundWriter:
    """Writes lines in a dedicated thread. While the queue is full, new lines are dropped."""

    def __init__(self) -> None:
        self._queue: Queue[str] = Queue(_MAX_QUEUED_LINES)
        self._thread = threading.Thread(target=self._write_lines, name="log", daemon=True)
        self._thread.start()

    def enqueue_line(self, line: str) -> None:
        with suppress(Full, ShutDown):
            self._queue.put_nowait(line)

    def close(self) -> None:
        self._queue.shutdown()
        self._thread.join(_FLUSH_TIMEOUT_SECONDS)

    def _write_lines(self) -> None:
        with suppress(ShutDown):
            while True:
                _write_line(self._queue.get())


class _OneLineHandler(logging.Handler):
    as_json = False
    has_timestamps = False
    writer: _BackgroundWriter | None = None

    def emit(self, record: logging.LogRecord) -> None:
        (self.writer.enqueue_line if self.writer else _write_line)(self.format(record))

    def format(self, record: logging.LogRecord) -> str:
        """Tracebacks are omitted, because they may contain a URL with a password."""
        timestamp = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        timestamp, message = timestamp.replace("+00:00", "Z"), record.getMessage()
        if self.as_json:
            return json.dumps({"time": timestamp, "level": record.levelname.lower(), "message": message})
        prefix = f"{timestamp} " if self.has_timestamps else ""
        return f"{prefix}streamseg: {escape_control_characters(message)}"


_handler = _OneLineHandler()


def configure_logging() -> None:
    """Install the handler on the root logger, so that library warnings get the same format."""
    logging.getLogger().addHandler(_handler)
    logging.getLogger("streamseg").setLevel(logging.INFO)
    logging.captureWarnings(True)


def set_format(name: str | None) -> None:
    """Set the log format to "text" or "json". None keeps the current format."""
    if name is not None:
        _handler.as_json = name == "json"


def enable_queue() -> None:
    """Make logging non-blocking: standard error may be the same unread pipe as standard output."""
    _handler.writer = _BackgroundWriter()


def flush_queue() -> None:
    """Write the queued lines, with a timeout. Call it once, before the process exits."""
    if _handler.writer:
        _handler.writer.close()


def enable_timestamps() -> None:
    """Prefix text lines with a UTC timestamp, for a long-running process."""
    _handler.has_timestamps = True
