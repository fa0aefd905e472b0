"""The control messages of the wire protocol, which docs/reference/protocol.md specifies."""

import msgspec

from streamseg.core.events import Offset

HEARTBEAT_TOPIC = b"$/heartbeat"
HEARTBEAT_SECONDS = 1.0
MAX_PAGE_EVENTS = 1000
MAX_PAGE_BYTES = 1 << 20


class StreamHead(msgspec.Struct, frozen=True):
    epoch: str
    seq: int


class Heartbeat(msgspec.Struct, frozen=True, kw_only=True, tag_field="type", tag="heartbeat"):
    """A liveness message. `streams` has the `(epoch, seq)` of each stream's last published event."""

    v: int
    run: str
    journal: str
    now: Offset
    replay: str | None
    streams: dict[str, StreamHead]


class ReplayRequest(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A request for the events after the offset `after`, or from the start if `journal` does not match."""

    journal: str | None = None
    after: Offset = 0
    streams: frozenset[str] | None = None
    types: frozenset[str] | None = None
    current_state: bool = False
    """Request the events that describe each stream's state at `after`, instead of the events after it."""


class ReplayPage(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The first part of a reply. The second has one line, an event or a gap, for each of `offsets`."""

    journal: str
    offsets: list[Offset]
    next: Offset
    durable: bool
    closed: bool
    current_state: bool = False
    """The lines describe the state at the offset `next`."""


class ReplayError(msgspec.Struct, frozen=True):
    """The only part of the reply to a failed request."""

    error: str
