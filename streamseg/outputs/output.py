"""The interface through which the service writes events to a built-in output."""

from collections.abc import Sequence
from typing import Protocol

from streamseg.core.events import Event


class Output(Protocol):
    """A consumer of events. The code that creates an output is responsible for closing it."""

    def write(self, events: Sequence[Event]) -> None:
        """Write a batch, in order. One thread calls all outputs, so a slow one delays the others."""
