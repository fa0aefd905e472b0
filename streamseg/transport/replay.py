"""The replay socket's request handler. It never blocks on a client, and keeps one request per client."""

import time
from typing import NamedTuple
from unicodedata import normalize

import msgspec
import zmq

from streamseg.core.events import Gap, encode_json
from streamseg.storage.journal.entries import JournalEntry
from streamseg.storage.journal.event_log import EventLog
from streamseg.transport.protocol import (
    HEARTBEAT_SECONDS,
    MAX_PAGE_BYTES,
    MAX_PAGE_EVENTS,
    ReplayError,
    ReplayPage,
    ReplayRequest,
)

_CLIENT_TIMEOUT_SECONDS = 3.0
_MAX_ENVELOPE_PARTS = 8  # identities, a REQ socket's request id and its delimiter
_decode_request = msgspec.json.Decoder(ReplayRequest).decode


class _PendingRequest(NamedTuple):
    envelope: list[bytes]
    request: ReplayRequest
    arrival_time: float


class ReplayService:
    """Long polling: a request with no new entries is deferred for up to one heartbeat interval."""

    def __init__(self, socket: zmq.Socket[bytes], event_log: EventLog) -> None:
        self._socket, self._event_log = socket, event_log
        self._pending_requests: dict[bytes, _PendingRequest] = {}
        self._last_reply_times: dict[bytes, float] = {}
        self.is_closed = False
        """Set at shutdown: no more events will be appended."""

    def receive_request(self) -> None:
        *envelope, body = self._socket.recv_multipart()
        envelope = envelope[:_MAX_ENVELOPE_PARTS]
        try:
            request = _decode_request(body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            self._send_reply(envelope, ReplayError(f"bad request: {error}"[:200]))
        else:
            if request.streams:
                streams = frozenset(normalize("NFC", stream) for stream in request.streams)
                request = msgspec.structs.replace(request, streams=streams)
            self._pending_requests[envelope[0]] = _PendingRequest(envelope, request, time.monotonic())

    def send_replies(self) -> None:
        """Reply to each pending request that has new entries or has timed out."""
        now = time.monotonic()
        for client, pending in list(self._pending_requests.items()):
            after = self._get_start_offset(pending.request)
            if (
                after < self._event_log.last_offset
                or pending.request.current_state
                or self.is_closed
                or now - pending.arrival_time >= HEARTBEAT_SECONDS
            ):
                del self._pending_requests[client]
                self._last_reply_times[client] = now
                try:
                    build = self._build_state_page if pending.request.current_state else self._build_page
                    page, entries = build(pending.request, after)
                except OSError as error:
                    self._send_reply(pending.envelope, ReplayError(str(error)))
                    continue
                self._send_reply(pending.envelope, page, b"\n".join(entry.body for entry in entries))
                if page.closed:
                    del self._last_reply_times[client]

    def has_active_clients(self) -> bool:
        """Return whether any recent client has yet to receive a `closed` page."""
        self.remove_inactive_clients()
        return bool(self._last_reply_times or self._pending_requests)

    def remove_inactive_clients(self) -> None:
        cutoff_time = time.monotonic() - _CLIENT_TIMEOUT_SECONDS
        self._last_reply_times = {
            client: reply_time
            for client, reply_time in self._last_reply_times.items()
            if reply_time > cutoff_time
        }

    def _get_start_offset(self, request: ReplayRequest) -> int:
        return request.after if request.journal in (None, self._event_log.journal_id) else 0

    def _build_page(self, request: ReplayRequest, after: int) -> tuple[ReplayPage, list[JournalEntry]]:
        event_log, entries, byte_count = self._event_log, [], 0
        if after > event_log.get_next_offset():
            # The clock was set back: the client has read events that this journal never contained.
            after = event_log.last_offset
            entries.append(JournalEntry(after, "", Gap.type, encode_json(Gap(reason="replaced"))))
        for entry in event_log.read(after, MAX_PAGE_EVENTS):
            if entry.is_selected_by(request.streams, request.types):
                if (byte_count := byte_count + len(entry.body)) > MAX_PAGE_BYTES and entries:
                    break
                entries.append(entry)
            after = entry.offset
        page = ReplayPage(
            journal=event_log.journal_id,
            offsets=[entry.offset for entry in entries],
            next=after,
            durable=event_log.is_durable,
            closed=self.is_closed and after >= event_log.last_offset,
        )
        return page, entries

    def _build_state_page(self, request: ReplayRequest, after: int) -> tuple[ReplayPage, list[JournalEntry]]:
        event_log = self._event_log
        offset, events = event_log.current_events.read_snapshot(after or None)
        if any(entry.type == Gap.type for entry in event_log.read(offset, 1)):
            # The events that would bring this state up to date have been removed.
            offset, events = event_log.current_events.read_snapshot()
        entries = [JournalEntry(offset, event.stream, event.type, encode_json(event)) for event in events]
        entries = [entry for entry in entries if entry.is_selected_by(request.streams, request.types)]
        page = ReplayPage(
            journal=event_log.journal_id,
            offsets=[offset] * len(entries),
            next=offset,
            durable=event_log.is_durable,
            closed=False,
            current_state=True,
        )
        return page, entries

    def _send_reply(self, envelope: list[bytes], header: ReplayPage | ReplayError, *body: bytes) -> None:
        # A ROUTER socket drops the message if the client's queue is full.
        self._socket.send_multipart([*envelope, encode_json(header), *body])
