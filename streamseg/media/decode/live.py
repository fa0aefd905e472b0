"""Decode tasks for a live source. Packets are buffered undecoded, so that demuxing never falls behind."""

import math
import time
from collections import deque
from collections.abc import Iterator
from functools import partial

from av.video.stream import VideoStream

from streamseg.imaging.downscaling import Corruption
from streamseg.media.buffer import DecodeTask
from streamseg.media.decode.contexts import CodecContextFactory
from streamseg.media.decode.counters import DecodeCounters
from streamseg.media.decode.decoder import DecodeOptions, Decoder
from streamseg.media.decode.error_monitor import DecodeErrorMonitor
from streamseg.media.decode.output import DecoderOutput
from streamseg.media.decode.sampling import SAMPLE_INTERVAL_SECONDS
from streamseg.media.decode.shedding import LoadShedder
from streamseg.media.demux.arrival_clock import ArrivalClock
from streamseg.media.demux.bitstream import create_packet_classifier
from streamseg.media.demux.loss import LossDetector
from streamseg.media.demux.packets import VideoPacket

_MAX_BUFFERED_PACKETS = 4096
_MAX_BUFFERED_BYTES = 64 << 20
_HLS_SEGMENT_SECONDS = 10.0


class _LiveDecoder:
    """Adds the detection of lost video and of sustained decoding errors to a `LoadShedder`."""

    def __init__(
        self,
        decoder: Decoder,
        shedder: LoadShedder,
        counters: DecodeCounters,
        loss_detector: LossDetector | None,
        error_monitor: DecodeErrorMonitor | None,
    ) -> None:
        self._decoder, self._shedder, self._counters = decoder, shedder, counters
        self.loss_detector, self._error_monitor = loss_detector, error_monitor
        self._pending_losses: deque[tuple[float, float]] = deque()  # (timestamp, lost seconds)

    def feed(self, packet: VideoPacket, arrival_time: float, utc: float) -> list[DecoderOutput]:
        decoder, error_count = self._decoder, self._decoder.total_error_count
        self._counters.keyframe_count += packet.is_keyframe
        if (loss_detector := self.loss_detector) and packet.dts is not None:
            timestamp = packet.dts * decoder.time_base
            lost_seconds = loss_detector.measure_loss(timestamp, arrival_time, packet.is_corrupt)
            if lost_seconds and decoder.has_started:
                packet.is_corrupt = True  # so that the jump in content is neither a cut nor activity
                self._pending_losses.append((timestamp, lost_seconds))
        outputs = self._shedder.feed(packet, arrival_time, utc)
        if self._error_monitor:
            if outputs and outputs[-1].image.corruption is not Corruption.BROKEN:
                self._error_monitor.record_intact_frame()
            elif decoder.total_error_count > error_count and not packet.is_corrupt:  # not packet loss
                self._error_monitor.record_errors(arrival_time)
        return list(map(self._attach_loss, outputs)) if self._pending_losses else outputs

    def _attach_loss(self, output: DecoderOutput) -> DecoderOutput:
        """The decoder may still output frames that precede the gap."""
        losses = self._pending_losses
        while losses and (output.timestamp is None or output.timestamp >= losses[0][0]):
            output = output._replace(lost_seconds=output.lost_seconds + losses.popleft()[1])
        return output


def iter_live_tasks(
    stream: VideoStream,
    packets: Iterator[VideoPacket],
    options: DecodeOptions,
    counters: DecodeCounters,
    error_monitor: DecodeErrorMonitor | None,
    clock: ArrivalClock | None,
) -> Iterator[DecodeTask]:
    source_frames = options.source_frames and options.source_frames._replace(interval=0)  # no read-ahead
    options = options._replace(source_frames=source_frames)
    factory = CodecContextFactory(
        stream, is_approximate=options.is_approximate, detail=options.detail, source_frames=source_frames
    )
    # Frame threading would delay the output by one frame per thread.
    decoder = Decoder(factory.configure_stream_context("SLICE", options.thread_count), factory, options)
    expected_lag = _HLS_SEGMENT_SECONDS if stream.container.format.name == "hls" else 0.0
    shedder = LoadShedder(decoder, create_packet_classifier(stream.codec_context), counters, expected_lag)
    # Gaps between arrival times, which MJPEG has as timestamps, are jitter.
    loss_detector = None if stream.codec_context.codec.canonical_name == "mjpeg" else LossDetector()
    live_decoder = _LiveDecoder(decoder, shedder, counters, loss_detector, error_monitor)
    last_urgent_timestamp = -math.inf
    try:
        for packet in packets:
            if clock and clock.is_active:
                live_decoder.loss_detector = None
            # During sparse sampling, packets are decoded in batches, which keeps the CPU caches warm.
            timestamp = math.nan if packet.pts is None else packet.pts * decoder.time_base
            can_wait = decoder.is_sparse and abs(timestamp - last_urgent_timestamp) < SAMPLE_INTERVAL_SECONDS
            if is_urgent := packet.is_keyframe or not can_wait:
                last_urgent_timestamp = timestamp
            weight = max(1 / _MAX_BUFFERED_PACKETS, packet.size / _MAX_BUFFERED_BYTES)
            yield DecodeTask(
                partial(live_decoder.feed, packet, time.monotonic(), time.time()), weight, is_urgent
            )
    finally:
        yield DecodeTask(shedder.drain)  # also after an error, which the reader raises after this task
