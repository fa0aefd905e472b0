"""The most recently analysed packets, from which a clip's beginning is copied."""

from collections import deque
from itertools import takewhile

from streamseg.media.record.mp4 import CopiedPacket

MAX_BUFFER_BYTES = 64 << 20
_PACKET_OVERHEAD_BYTES = 250  # the Python objects, so that the limit also holds for tiny packets


class PacketRingBuffer:
    """Holds the whole GOPs that cover the last `max_seconds`, or fewer if they exceed `max_bytes`."""

    def __init__(self, max_seconds: float, max_bytes: int = MAX_BUFFER_BYTES) -> None:
        self.max_seconds, self._max_bytes = max_seconds, max_bytes
        self._gops: deque[list[CopiedPacket]] = deque()
        self._byte_count = 0

    def append_packet(self, packet: CopiedPacket) -> None:
        gops = self._gops
        if gops and gops[-1][0].format is not packet.format:
            self.clear()
        if packet.is_keyframe:
            gops.append([])
        if not gops:
            return
        gops[-1].append(packet)
        self._byte_count += len(packet.data) + _PACKET_OVERHEAD_BYTES
        while self._byte_count > self._max_bytes or (
            len(gops) > 1 and gops[1][0].pts <= packet.dts - self.max_seconds
        ):
            self._byte_count -= sum(len(old.data) + _PACKET_OVERHEAD_BYTES for old in gops.popleft())

    def list_packets(self, start_time: float) -> list[CopiedPacket]:
        """The packets from the last keyframe at or before `start_time`, or else from the oldest one."""
        earlier_count = sum(1 for _ in takewhile(lambda gop: gop[0].pts <= start_time + 1e-4, self._gops))
        return [packet for gop in list(self._gops)[max(0, earlier_count - 1) :] for packet in gop]

    def clear(self) -> None:
        self._gops.clear()
        self._byte_count = 0
