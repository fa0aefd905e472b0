"""The bounded buffer between the demux thread and the analysis thread."""

import threading
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from streamseg.media.decode.output import DecoderOutput


class DecodeTask(NamedTuple):
    """A function for the analysis thread to call. `weight` is the fraction of the buffer that it fills."""

    run: Callable[[], list[DecoderOutput]]
    weight: float = 0.0
    is_urgent: bool = True


class WeightedBuffer[Item]:
    """A FIFO queue whose `put` blocks while the total weight of the items is at least `capacity`."""

    def __init__(self, capacity: float = 1.0) -> None:
        self._capacity, self._weight = capacity, 0.0
        self._items: deque[tuple[Item, float]] = deque()
        self._condition = threading.Condition(threading.Lock())
        self.is_closed = False

    def put(self, item: Item, weight: float, is_urgent: bool = True) -> None:
        """Append `item`. The consumer is woken only if `is_urgent` or the buffer is full."""
        with self._condition:
            while self._weight >= self._capacity and self._items and not self.is_closed:
                self._condition.wait()
            self._items.append((item, weight))
            self._weight += weight
            if is_urgent or self._weight >= self._capacity:
                self._condition.notify()

    def take(self, timeout: float | None) -> Item | None:
        """Return the oldest item, or None after `timeout` seconds or if the buffer is closed and empty."""
        with self._condition:
            if not self._items and not self.is_closed:
                self._condition.wait_for(lambda: self._items or self.is_closed, timeout)
            if not self._items:
                return None
            item, weight = self._items.popleft()
            self._weight -= weight
            self._condition.notify()
            return item

    def close(self) -> None:
        with self._condition:
            self.is_closed = True
            self._condition.notify_all()
