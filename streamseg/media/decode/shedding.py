"""Load shedding, which bounds a live stream's delay. No decoded frame references a shed one."""

import time
from collections.abc import Callable

from streamseg.media.decode.counters import DecodeCounters
from streamseg.media.decode.decoder import Decoder
from streamseg.media.decode.output import DecoderOutput
from streamseg.media.demux.bitstream import PacketType
from streamseg.media.demux.packets import VideoPacket

SKIP_LAG_SECONDS = 1.0
DROP_LAG_SECONDS = 2.0
_MAX_ARRIVAL_TIMES = 32


class LoadShedder:
    """Skips disposable frames above SKIP_LAG_SECONDS, and all up to a keyframe above DROP_LAG_SECONDS.

    `expected_lag` is the lag, in seconds, that is normal for the source, such as an HLS segment's duration.
    """

    def __init__(
        self,
        decoder: Decoder,
        classify_packet: Callable[[VideoPacket], PacketType],
        counters: DecodeCounters,
        expected_lag: float = 0.0,
    ) -> None:
        self._decoder, self._classify_packet, self._counters, self._expected_lag = (
            decoder,
            classify_packet,
            counters,
            expected_lag,
        )
        self._is_dropping = False
        self._resume_pts: int | None = None
        self._arrival_times: dict[float, float] = {}

    def feed(self, packet: VideoPacket, arrival_time: float, utc: float) -> list[DecoderOutput]:
        """`arrival_time` and `utc` are the packet's arrival on the monotonic clock and the wall clock."""
        lag = time.monotonic() - arrival_time - self._expected_lag
        is_newest = True
        if packet.pts is not None:
            timestamp = packet.pts * self._decoder.time_base
            is_newest = lag <= DROP_LAG_SECONDS or all(timestamp > other for other in self._arrival_times)
            self._arrival_times[timestamp] = utc
            if len(self._arrival_times) > _MAX_ARRIVAL_TIMES:
                del self._arrival_times[next(iter(self._arrival_times))]
        outputs = []
        # Start dropping only at a packet that is displayed after every frame in the decoder.
        if lag > DROP_LAG_SECONDS and is_newest and self._decoder.has_started and not self._is_dropping:
            self._is_dropping, outputs = True, self._decoder.drain()
        if self._is_dropping and packet.is_keyframe and lag <= DROP_LAG_SECONDS:
            self._is_dropping, self._resume_pts = False, packet.pts
        elif packet.is_keyframe:
            self._resume_pts = None
        # In an open GOP, the frames displayed before the keyframe reference dropped frames.
        is_undecodable = (
            self._resume_pts is not None and packet.pts is not None and packet.pts < self._resume_pts
        )
        can_skip = (
            lag > SKIP_LAG_SECONDS
            and self._decoder.has_started
            and self._classify_packet(packet) is PacketType.DISPOSABLE
        )
        if self._is_dropping or is_undecodable or can_skip:
            self._decoder.skip(packet)
            self._counters.add_shed_frame()
        else:
            outputs += self._decoder.feed(packet)
        return self._attach_utc(outputs, utc)

    def drain(self) -> list[DecoderOutput]:
        return self._attach_utc(self._decoder.drain(), time.time())

    def _attach_utc(self, outputs: list[DecoderOutput], utc: float) -> list[DecoderOutput]:
        return [
            output._replace(
                utc=utc if output.timestamp is None else self._arrival_times.get(output.timestamp, utc)
            )
            for output in outputs
        ]
