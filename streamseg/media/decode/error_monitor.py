"""Detects a live decoder that does not recover, as after a change of codec on an open connection."""

import math

from streamseg.errors import SourceError

_MAX_ERROR_SECONDS = 4.0
_MAX_ERROR_INTERVAL_SECONDS = 2.0  # sparser errors are packet loss, which a reconnection does not repair


class DecodeErrorMonitor:
    def __init__(self, timeout: float) -> None:
        self._limit_seconds = min(timeout, _MAX_ERROR_SECONDS)
        self._first_error_time = self._last_error_time = -math.inf

    def record_errors(self, now: float) -> None:
        """Raise a SourceError if errors recur for the limit, with no error-free frame between them."""
        if now - self._last_error_time > _MAX_ERROR_INTERVAL_SECONDS:
            self._first_error_time = now
        self._last_error_time = now
        if now - self._first_error_time >= self._limit_seconds:
            raise SourceError(
                f"decoding errors for {self._limit_seconds:g} seconds; the codec may have changed"
            )

    def record_intact_frame(self) -> None:
        self._last_error_time = -math.inf
