"""Reads the JSON Lines files that `--json` writes."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import TextIO

import msgspec

from streamseg.core.events import EVENT_TYPES, VERSION, Event, decode_event
from streamseg.core.text import escape_control_characters
from streamseg.errors import UsageError

log = logging.getLogger(__name__)

_MAX_LINE_CHARACTERS = 1 << 24


class _EventHeader(msgspec.Struct):
    type: str
    v: int = VERSION


def read_events(file: TextIO, name: str) -> Iterator[Event]:
    """Yield the events in `file`, skipping blank lines, unknown event types and a truncated last line."""
    for line_number, line in enumerate(iter(partial(file.readline, _MAX_LINE_CHARACTERS), ""), 1):
        # Concatenated files may each have a byte order mark.
        if not (text := line.lstrip("\ufeff").strip()):
            continue
        try:
            header = msgspec.json.decode(text, type=_EventHeader)
            if header.v != VERSION:
                raise UsageError(f"{name}, line {line_number}: events of version {header.v} cannot be read")
            if header.type in EVENT_TYPES:
                yield decode_event(text)
        except msgspec.ValidationError as error:
            raise UsageError(
                f"{name}, line {line_number}: not an event: {escape_control_characters(str(error))[:200]}"
            ) from None
        except msgspec.DecodeError, RecursionError:
            if line_number > 1 and text.startswith("{") and not line.endswith("\n") and not file.read(1):
                log.warning("%s: the last line is cut short and was skipped", name)
                return
            expected = "one event per line, in UTF-8, as `run --json` prints them"
            raise UsageError(f"{name}, line {line_number}: expected {expected}") from None
