"""`Publisher`: ZeroMQ for programs that run a `Segmenter` themselves."""

from collections.abc import Sequence
from typing import Self

from streamseg.config.service import ServiceSettings
from streamseg.core.events import Event
from streamseg.core.tags import EventBatch
from streamseg.storage.journal.event_log import EventLog
from streamseg.transport.keys import load_curve_access
from streamseg.transport.server import EventServer


class Publisher:
    """Publishes events as `run --publish` does, with replay from an in-memory event log.

    The arguments are the `run` options of the same names. Not thread-safe.
    """

    def __init__(
        self,
        endpoint: str,
        *,
        replay: str | None = None,
        key: str | None = None,
        allow: str | None = None,
        insecure: bool = False,
    ) -> None:
        access = load_curve_access(
            ServiceSettings(publish=endpoint, replay=replay, key=key, allow=allow, insecure=insecure)
        )
        self._event_log = EventLog()
        self._server = EventServer(endpoint, self._event_log, replay=replay, access=access)

    def write(self, events: Sequence[Event]) -> list[Event]:
        """Return `events` as published: a stream's `seq` continues across `Segmenter` instances."""
        published = (
            self._event_log.append([EventBatch(event.stream, [event]) for event in events]) if events else []
        )
        if published:
            self._server.write(published)
        return published

    def close(self) -> None:
        """Wait up to ten seconds for subscribers to catch up."""
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
