"""`subscribe`: the events of one or several publishers, each once and in order."""

import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from queue import Empty, Queue, ShutDown
from typing import Self
lazy import asyncio

import msgspec
import zmq

from streamseg.core.addresses import parse_endpoint
from streamseg.core.events import Event, Gap, validate_event_types
from streamseg.errors import InputError
from streamseg.transport.connection import (
    Credentials,
    Delivery,
    JournalCursor,
    PublisherConnection,
    parse_cursors,
    serialize_cursors,
)
from streamseg.transport.keys import read_key_pair, read_public_keys
from streamseg.transport.protocol import ReplayRequest

log = logging.getLogger(__name__)

_MAX_QUEUED_PAGES = 256
_decode_event_or_gap = msgspec.json.Decoder[Event | Gap](Event | Gap).decode


def subscribe(
    endpoint: str | Iterable[str],
    *more: str,
    streams: str | Iterable[str] | None = None,
    types: str | Iterable[str] | None = None,
    from_start: bool = False,
    current_state: bool = False,
    cursor: str | None = None,
    replay: str | None = None,
    key: str | os.PathLike[str] | None = None,
    server_key: str | os.PathLike[str] | None = None,
) -> Subscription:
    """Iterate, with `for` or `async for`, over the events of one or several publishers.

    Each event is delivered once and in order, across restarts of the publisher. A `Gap` marks events that
    are no longer available. Unreachable publishers are retried indefinitely.

    Args:
        endpoint: The value of `run --publish`, such as "tcp://127.0.0.1:5557", or several.
        streams: Only these streams.
        types: Only these types of event.
        from_start: Start at each publisher's oldest event instead of the current time.
        current_state: Begin with the earlier events that describe each stream's present state.
        cursor: Resume from an earlier subscription's `cursor`. Other publishers are read from the start,
            or with `current_state` from their state.
        replay: The replay endpoint of a single publisher, if it differs from the advertised one.
        key: This client's NAME.key, for a publisher that requires one.
        server_key: The publisher's NAME.pub.
    """
    endpoints = dict.fromkeys(map(parse_endpoint, (*_to_list(endpoint), *more)))
    if not endpoints or (replay and len(endpoints) > 1):
        raise InputError("give a replay endpoint only with one publisher" if replay else "give an endpoint")
    if from_start and current_state:
        raise InputError("start either from the oldest event or from the current state, not both")
    if (key is None) != (server_key is None):
        raise InputError("give both your own key and the server's, or neither")
    credentials = (
        Credentials(*read_key_pair(key), read_public_keys(server_key)[0]) if key and server_key else None
    )
    request = ReplayRequest(
        streams=None if streams is None else frozenset(_to_list(streams)),
        types=None if types is None else frozenset(validate_event_types(_to_list(types))),
        current_state=current_state,
    )
    cursors = parse_cursors(cursor) if cursor else {}
    replay, from_start = replay and parse_endpoint(replay), from_start or (bool(cursor) and not current_state)
    context = zmq.Context()
    connections = [
        PublisherConnection(
            context, address, replay, credentials, request, cursors.get(address), from_start=from_start
        )
        for address in endpoints
    ]
    return Subscription(context, connections, cursors)


class _DeliveryQueue:
    """Shared by the connection threads and the reader, so that no thread references the subscription."""

    def __init__(self) -> None:
        self.queue: Queue[Delivery] = Queue(_MAX_QUEUED_PAGES)
        self.on_change: Callable[[], object] | None = None
        self.is_closed = False

    def put(self, delivery: Delivery) -> None:
        with suppress(ShutDown):
            self.queue.put(delivery)
        self._notify_reader()

    def close(self) -> None:
        self.is_closed = True
        self.queue.shutdown(immediate=True)
        self._notify_reader()

    def _notify_reader(self) -> None:
        if on_change := self.on_change:
            with suppress(RuntimeError):  # the reader's event loop is closed
                on_change()


class Subscription:
    """The iterator that `subscribe` returns. One thread or task reads it; any may close it."""

    def __init__(
        self,
        context: zmq.Context[zmq.Socket[bytes]],
        connections: list[PublisherConnection],
        cursors: dict[str, JournalCursor],
    ) -> None:
        self._context, self._connections, self._cursors = context, connections, cursors
        deliveries = self._deliveries = _DeliveryQueue()
        self._delivery: Delivery | None = None
        self._line_index, self._has_warned = 0, False
        self._threads = [
            threading.Thread(
                target=connection.receive_pages,
                args=(deliveries.put, lambda: deliveries.is_closed),
                daemon=True,
            )
            for connection in connections
        ]
        for thread in self._threads:
            thread.start()
        weakref.finalize(self, deliveries.close)

    @property
    def cursor(self) -> str:
        """A string that resumes a subscription after the last returned item."""
        if (delivery := self._delivery) is None:
            return serialize_cursors(self._cursors)
        cursor = delivery.create_cursor(self._line_index)
        return serialize_cursors(self._cursors | {delivery.endpoint: cursor})

    @property
    def silent(self) -> list[str]:
        """The endpoints of the publishers that have not responded for five seconds."""
        return [connection.endpoint for connection in self._connections if connection.is_silent]

    def receive(self, timeout: float | None = None) -> Event | Gap | None:
        """Return the next item, or None after `timeout` seconds, or once the subscription is closed."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while not self._deliveries.is_closed:
            if self._delivery is None:
                try:
                    remaining_seconds = None if deadline is None else max(0.0, deadline - time.monotonic())
                    self._delivery, self._line_index = (
                        self._deliveries.queue.get(timeout=remaining_seconds),
                        0,
                    )
                except Empty, ShutDown:
                    break
            delivery, lines = self._delivery, self._delivery.lines[self._line_index : self._line_index + 1]
            self._line_index += 1
            if self._line_index >= len(delivery.lines):
                self._cursors[delivery.endpoint], self._delivery = delivery.cursor, None
            if lines and (item := self._decode_line(lines[0], delivery.endpoint)):
                return item
        return None

    def close(self) -> None:
        self._deliveries.close()
        for thread in self._threads:
            thread.join()
        self._context.term()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event | Gap:
        if (item := self.receive()) is None:
            raise StopIteration
        return item

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event | Gap:
        """No item is dequeued before an `await`, so cancellation loses no event."""
        if self._delivery is None:
            await asyncio.sleep(0)  # a long backlog must not starve the other tasks
        has_changed: asyncio.Event | None = None
        while (item := self.receive(0)) is None:
            if self._deliveries.is_closed:
                raise StopAsyncIteration
            if has_changed is None:
                has_changed, loop = asyncio.Event(), asyncio.get_running_loop()
                self._deliveries.on_change = partial(loop.call_soon_threadsafe, has_changed.set)
            else:
                await has_changed.wait()
                has_changed.clear()
        self._deliveries.on_change = None
        return item

    def _decode_line(self, line: bytes, endpoint: str) -> Event | Gap | None:
        try:
            item = _decode_event_or_gap(line)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            if not self._has_warned:
                self._has_warned = True
                log.warning("skipping events that this version cannot decode: %s", error)
            return None
        return Gap(reason=item.reason, endpoint=endpoint) if isinstance(item, Gap) else item


def _to_list(values: str | Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)
