"""The JSON Lines output: one event per line."""

from collections.abc import Sequence
from typing import BinaryIO

import msgspec

from streamseg.core.events import Event

_encode_lines = msgspec.json.Encoder().encode_lines


class JsonLinesOutput:
    """Writes each batch to a file and flushes it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, events: Sequence[Event]) -> None:
        self._file.write(_encode_lines(events))
        self._file.flush()

    def close(self) -> None:
        """Do nothing: the caller owns the file."""
