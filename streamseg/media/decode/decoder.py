"""Decodes packets into images in display order. Corrupt frames are marked and decoding continues."""

from collections.abc import Sequence
from typing import NamedTuple

import av
from av.video.codeccontext import VideoCodecContext

from streamseg.imaging.downscaling import AnalysisImage, Corruption, DetailRequest
from streamseg.imaging.source_frame import SourceFrameRequest
from streamseg.media.decode.contexts import CodecContextFactory
from streamseg.media.decode.output import DecoderOutput, OutputBuilder
from streamseg.media.decode.preview import FramePreview
from streamseg.media.decode.sampling import DecodedFrame, Sampler
from streamseg.media.demux.packets import VideoPacket

_MIN_SPLICE_SECONDS = 10


class DecodeOptions(NamedTuple):
    thread_count: int = 1
    is_approximate: bool = False
    """Allows reduced resolution and skipping the loop filter."""
    skips_frames: bool = False
    """Allows skipping a recording's disposable frames."""
    is_sampled: bool = False
    """Outputs only the frames that a `Sampler` selects."""
    has_snapshots: bool = False
    detail: DetailRequest | None = None
    source_frames: SourceFrameRequest | None = None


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
        self._preroll = preroll
        self._preview = FramePreview(self._builder.downscale_upright) if has_preview else None
        self._skipped: list[float] = []
        self._unreported: list[float | None] = []
        self._last_dts: int | None = None
        self._corruption, self._error_count = Corruption.NONE, 0
        self.has_started = has_started
        self.total_error_count = 0

    @property
    def is_sparse(self) -> bool:
        """Whether the sampler is currently discarding most frames."""
        return self._sampler is not None and not self._sampler.is_dense

    def feed(self, packet: VideoPacket) -> list[DecoderOutput]:
        """Decode `packet`, and return the frames that become available."""
        # The frame size may change at a splice, and FFmpeg would then drop its buffered frames.
        outputs = self.drain() if self._is_splice(packet) else []
        self._last_dts = packet.dts
        if packet.is_corrupt:
            self._record_error()
        return outputs + self._decode(packet)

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
        outputs = self._decode(None) + self._flush_sampler()
        self._context.flush_buffers()
        self._unreported += sorted(self._skipped) if self.has_started else ()
        self._skipped = []
        return outputs

    def take_unreported(self) -> tuple[list[float | None], int]:
        """Return and reset the skipped timestamps and the error count that no output has included yet."""
        unreported, self._unreported, self._error_count = (self._unreported, self._error_count), [], 0
        return unreported

    def _is_splice(self, packet: VideoPacket) -> bool:
        previous_dts = self._last_dts
        if previous_dts is None or packet.dts is None or not packet.is_keyframe:
            return False
        return not 0 < (packet.dts - previous_dts) * self.time_base < _MIN_SPLICE_SECONDS

    def _decode(self, packet: VideoPacket | None) -> list[DecoderOutput]:
        context, preview = self._context, self._preview
        try:
            if preview:
                previewed = preview.decode_packet(context, packet)
                frames = [self._register_frame(frame, image) for _, frame, image in previewed]
            else:
                frames = [self._register_frame(frame) for frame in context.decode(packet)]
        except av.FFmpegError:
            self._record_error()
            if self.has_started and packet is not None:
                self._unreported.append(None)
            return []
        return self._convert_frames(frames)

    def _flush_sampler(self) -> list[DecoderOutput]:
        pairs = self._sampler.flush(self._builder.create_image) if self._sampler else []
        return [self._builder.create_output(*pair) for pair in pairs]

    def _convert_frames(self, decoded_frames: Sequence[DecodedFrame]) -> list[DecoderOutput]:
        if sampler := self._sampler:
            return [
                self._builder.create_output(*pair)
                for decoded in decoded_frames
                for pair in sampler.push(decoded, self._builder.create_image)
            ]
        return [
            self._builder.create_output(decoded, self._builder.create_image(decoded))
            for decoded in decoded_frames
        ]

    def _record_error(self) -> None:
        # Errors before the first frame are normal: a recording or a connection can start within a GOP.
        if self.has_started:
            self._corruption = Corruption.BROKEN
            self._error_count += 1
            self.total_error_count += 1

    def _register_frame(self, frame: av.VideoFrame, image: AnalysisImage | None = None) -> DecodedFrame:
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
        return DecodedFrame(frame, timestamp, skipped, corruption, error_count, image)
