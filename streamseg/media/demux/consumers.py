"""Delivering demuxed packets to consumers other than the video decoder."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

import av
from av.container import InputContainer
from av.stream import Stream


class PacketConsumer(Protocol):
    """Receives the packets of the streams that it selects, in container order.

    Every method runs on the demux thread, ahead of the analysis, and must not block. A consumer also
    receives the packets before `start`, and those that the video decoder skips or sheds. An exception
    ends the connection, and `SourceReader` raises it.
    """

    def open_container(self, container: InputContainer) -> Iterable[Stream]:
        """Return the streams to receive. Concatenated transport streams are opened as several containers."""

    def consume_packet(self, packet: av.Packet[Any]) -> None:
        """`packet` is never empty. It may be retained but not modified, as all consumers share it."""

    def close_container(self) -> None:
        """Called after the container's last packet, also after an error or cancellation."""


type PacketRoutes = Mapping[int, Sequence[PacketConsumer]]
"""The consumers of each stream, by stream index."""


@contextmanager
def open_consumers(consumers: Sequence[PacketConsumer], container: InputContainer) -> Generator[PacketRoutes]:
    routes: dict[int, list[PacketConsumer]] = {}
    with ExitStack() as stack:
        for consumer in consumers:
            streams = consumer.open_container(container)
            stack.callback(consumer.close_container)
            for index in {stream.index for stream in streams}:
                routes.setdefault(index, []).append(consumer)
        yield routes
