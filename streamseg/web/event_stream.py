"""The event log as server-sent events. Each message's id is `JOURNAL_ID:OFFSET`."""

import asyncio
from collections.abc import AsyncIterator

from starlette.concurrency import run_in_threadpool

from streamseg.core.events import Gap, encode_json
from streamseg.storage.journal.event_log import EventLog
from streamseg.transport.protocol import MAX_PAGE_EVENTS

_POLL_INTERVAL_SECONDS = 0.1
_POLLS_PER_KEEP_ALIVE = 100
_MAX_OFFSET_DIGITS = 16


def iter_server_sent_events(
    event_log: EventLog, streams: set[str] | None, last_event_id: str
) -> AsyncIterator[bytes]:
    """Yield the events of `streams` (None for all) that follow `last_event_id`.

    If `last_event_id` is empty, start with the next new event. If it is invalid, send a gap first.
    """
    journal_id, _, offset_text = last_event_id.partition(":")
    can_resume = (
        journal_id == event_log.journal_id
        and offset_text.isdecimal()
        and len(offset_text) <= _MAX_OFFSET_DIGITS
        and int(offset_text) <= event_log.last_offset
    )
    offset = int(offset_text) if can_resume else event_log.last_offset
    gap = b"data: %b\n" % encode_json(Gap(reason="replaced")) if journal_id and not can_resume else b""
    preamble = b"retry: 1000\nid: %b:%d\n%b\n" % (event_log.journal_id.encode(), offset, gap)
    # The offset is fixed before the response headers are sent: a client reads the history once it has them.
    return _iter_messages(event_log, streams, offset, preamble)


async def _iter_messages(
    event_log: EventLog, streams: set[str] | None, offset: int, preamble: bytes
) -> AsyncIterator[bytes]:
    yield preamble
    while True:
        for _ in range(_POLLS_PER_KEEP_ALIVE):
            if event_log.last_offset <= offset:
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            elif entries := await run_in_threadpool(event_log.read, offset, MAX_PAGE_EVENTS):
                offset = entries[-1].offset
                yield b"".join(
                    b"id: %b:%d\ndata: %b\n\n" % (event_log.journal_id.encode(), entry.offset, entry.body)
                    for entry in entries
                    if entry.is_selected_by(streams, None)
                )
        yield b":\n\n"
