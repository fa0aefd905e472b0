"""Exponential backoff between attempts to connect to a source or a sink."""

import random
import threading

MAX_DELAY_SECONDS = 10.0


class Backoff:
    def __init__(self, initial_delay_seconds: float) -> None:
        self._initial_delay_seconds = self._delay_seconds = initial_delay_seconds

    def reset(self) -> None:
        self._delay_seconds = self._initial_delay_seconds

    def update_delay(self) -> None:
        """Double the delay, up to `MAX_DELAY_SECONDS`."""
        self._delay_seconds = min(2 * self._delay_seconds, MAX_DELAY_SECONDS)

    def wait(self, stop_event: threading.Event) -> None:
        """Sleep with jitter, so that clients that failed together do not retry together."""
        stop_event.wait(self._delay_seconds * random.uniform(0.5, 1))
