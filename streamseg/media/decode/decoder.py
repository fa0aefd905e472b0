"""Decodes packets into thumbnails in display order. Corrupt frames are marked and decoding continues."""

from collections.abc import Sequence
from typing import NamedTuple

import av
from av.video.codeccontext import VideoCodecContext

from streamseg.imaging.downscaling import Corruption, DetailRequest
from streamseg.imaging.source_frame import SourceFrameRequest
from streamseg.media.decode.contexts import CodecContextFactory
from streamseg.media.decode.idle import GatedPacket, IdleOptions
from streamseg.media.decode.output import DecoderOutput, OutputBuilder
from streamseg.media.decode.preview import FramePreview
from streamseg.media.decode.sampling import DecodedFrame, Sampler
from streamseg.media.decode.tail import KeyframeLookahead
from streamseg.media.demux.bitstream import PacketType
from streamseg.media.demux.packets import VideoPacket

_MIN_SPLICE_SECONDS = 10


class DecodeOptions(NamedTuple):
    thread_count: int = 1
    is_approximate: bool = False
    """Allows reduced resolution, skipping the loop filter and skipping disposable frames."""
    is_sampled: bool = False
    """Outputs only the frames that a `Sampler` selects."""
    has_snapshots: bool = False
    detail: DetailRequest | None = None
    source_frames: SourceFrameRequest | None = None
    idle: IdleOptions | None = None
    """Allows leaving idle GOPs undecoded."""


class Decoder:
    """Decodes consecutive packets. Each must be passed to `feed` or `skip`, so that its frame is counted."""

    def __init__(
        self,
        context: VideoCodecContext,
        factory: CodecContextFactory,
        options: DecodeOptions,
        *,
        preroll: Sequence[float] = (),
        has_started: bool = False,
        has_preview: bool = False,
    ) -> None:
        """`preroll` has the timestamps of the first packets after a seek, which count even without output.

        `has_started` is True if another decoder decoded the preceding packets. `has_preview` requires
        `can_preview`.
        """
        self._context, self._factory, self.time_base = context, factory, factory.timing.time_base
        self._builder = OutputBuilder(
            context.codec.canonical_name,
            factory,
            options.detail,
            options.source_frames,
            has_snapshots=options.has_snapshots,
        )
        self._sampler = Sampler(starts_dense=has_started) if options.is_sampled else None
        self._preroll, self._preview = preroll, FramePreview() if has_preview else None
        self._skipped: list[float] = []
        self._unreported: list[float | None] = []
        self._last_dts: int | None = None
        self._corruption, self._error_count = Corruption.NONE, 0
        self._lookahead = KeyframeLookahead(factory.create_context)
        self._tail: list[VideoPacket] = []
        self._last_frame: av.VideoFrame | None = None
        self.has_started = has_started
        self.total_error_count = 0

    @property
    def is_sparse(self) -> bool:
        """Whether the sampler is currently discarding most frames."""
        return self._sampler is not None and not self._sampler.is_dense

    def feed(self, packet: VideoPacket) -> list[DecoderOutput]:
        """Decode `packet`, and return the frames that become available."""
        # The frame size may change at a splice, and FFmpeg would then drop its buffered frames.
        outputs = self.drain() if self._is_splice(packet) else self._decode_tail()
        self._last_dts = packet.dts
        if packet.is_corrupt:
            self._record_error()
        return outputs + self._decode(packet)

    def feed_gated(self, item: GatedPacket) -> list[DecoderOutput]:
        """Like `feed`, but leave idle GOPs undecoded, and tails in which nothing changed."""
        if item.is_idle:
            return self._skip_idle(item)
        if item.is_tail and self._can_hold_tail():
            self._tail.append(item.packet)
            self._last_dts = item.packet.dts
            return []
        if self._tail and item.packet_type is PacketType.RANDOM_ACCESS:
            return self._feed_keyframe_after_tail(item.packet)
        return self.feed(item.packet)

    def is_needed(self, packet: VideoPacket) -> bool:
        """Whether the picture is known to change at a disposable frame, so that it would be fetched."""
        return self._preview is not None and self._preview.has_change_at(packet.pts or 0)

    def skip(self, packet: VideoPacket) -> None:
        self._last_dts = packet.dts
        if packet.pts is None:
            self._unreported.append(None)
        else:
            self._skipped.append(packet.pts * self.time_base)

    def drain(self) -> list[DecoderOutput]:
        """Return the buffered frames. The next packet must be a keyframe."""
        outputs = self._decode_tail() + self._decode(None) + self._flush_sampler()
        self._context.flush_buffers()
        self._unreported += sorted(self._skipped) if self.has_started else ()
        self._skipped = []
        return outputs

    def take_unreported(self) -> tuple[list[float | None], int]:
        """Return and reset the skipped timestamps and the error count that no output has included yet."""
        unreported, self._unreported, self._error_count = (self._unreported, self._error_count), [], 0
        return unreported

    def _skip_idle(self, item: GatedPacket) -> list[DecoderOutput]:
        if item.keyframe is None:
            self.skip(item.packet)
            self._builder.idle_count += 1
            return []
        outputs, self._last_dts = self.drain(), item.packet.dts
        outputs += self._convert_frames([item.keyframe]) + self._flush_sampler()
        self._builder.follows_idle_gop = True
        return outputs

    def _can_hold_tail(self) -> bool:
        """A tail starts directly after a sample, so that every earlier change has been analysed."""
        follows_sample = self._sampler is not None and not self._sampler.has_pending_frames
        return follows_sample and self.is_sparse and self._last_frame is not None and not self._corruption

    def _feed_keyframe_after_tail(self, packet: VideoPacket) -> list[DecoderOutput]:
        if packet.is_corrupt or self._is_splice(packet):
            return self.feed(packet)
        lookahead = self._last_frame and self._lookahead.decode_keyframe(packet, self._last_frame)
        if not lookahead:
            return self.feed(packet)
        if lookahead.is_unchanged:
            self._builder.idle_count += len(self._tail)
            while self._tail:
                self.skip(self._tail.pop())
        outputs, self._last_dts = self._decode_tail(), packet.dts
        self._context, self._last_frame = self._lookahead.swap_context(self._context), lookahead.keyframe
        return outputs + self._convert_frames([lookahead.keyframe])

    def _decode_tail(self) -> list[DecoderOutput]:
        tail, self._tail = self._tail, []
        return [output for packet in tail for output in self._decode(packet)]

    def _is_splice(self, packet: VideoPacket) -> bool:
        previous_dts = self._last_dts
        if previous_dts is None or packet.dts is None or not packet.is_keyframe:
            return False
        return not 0 < (packet.dts - previous_dts) * self.time_base < _MIN_SPLICE_SECONDS

    def _decode(self, packet: VideoPacket | None) -> list[DecoderOutput]:
        context, preview = self._context, self._preview
        try:
            frames = preview.decode_packet(context, packet) if preview else context.decode(packet)
        except av.FFmpegError:
            self._record_error()
            if self.has_started and packet is not None:
                self._unreported.append(None)
            return []
        # A tail can be skipped only if the context delays no frame.
        is_current = packet and frames and frames[-1].pts == packet.pts and not context.has_b_frames
        self._last_frame = frames[-1] if is_current and self._sampler else None
        return self._convert_frames(frames)

    def _flush_sampler(self) -> list[DecoderOutput]:
        pairs = self._sampler.flush(self._builder.create_thumbnail) if self._sampler else []
        return [self._builder.create_output(*pair) for pair in pairs]

    def _convert_frames(self, frames: Sequence[av.VideoFrame]) -> list[DecoderOutput]:
        decoded_frames = map(self._register_frame, frames)
        if sampler := self._sampler:
            return [
                self._builder.create_output(*pair)
                for decoded in decoded_frames
                for pair in sampler.push(decoded, self._builder.create_thumbnail)
            ]
        return [
            self._builder.create_output(decoded, self._builder.create_thumbnail(decoded))
            for decoded in decoded_frames
        ]

    def _record_error(self) -> None:
        # Errors before the first frame are normal: a recording or a connection can start within a GOP.
        if self.has_started:
            self._corruption = Corruption.BROKEN
            self._error_count += 1
            self.total_error_count += 1

    def _register_frame(self, frame: av.VideoFrame) -> DecodedFrame:
        """Attach the timestamp, the corruption state and the preceding skipped frames to `frame`."""
        if frame.is_corrupt or frame.decode_error_flags:
            self._record_error()
        elif self._corruption is Corruption.INHERITED and frame.key_frame:
            self._corruption = Corruption.NONE
        ticks = frame.dts if self._factory.timing.uses_dts else frame.best_effort_timestamp
        timestamp = None if ticks is None else ticks * self.time_base
        (skipped, error_count), corruption = self.take_unreported(), self._corruption
        if timestamp is not None and (self._skipped or self._preroll):
            candidates = self._skipped if self.has_started else self._preroll
            skipped += sorted(earlier for earlier in candidates if earlier < timestamp)
            self._skipped = [later for later in self._skipped if later >= timestamp]
        self.has_started, self._corruption, self._preroll = True, min(corruption, Corruption.INHERITED), ()
        return DecodedFrame(frame, timestamp, skipped, corruption, error_count)
