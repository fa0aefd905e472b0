"""Decode tasks for a source that accepts backpressure. It is decoded ahead, in parallel where possible."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from itertools import chain

from av.container import InputContainer
from av.video.stream import VideoStream

from streamseg.imaging.downscaling import HEIGHT, WIDTH
from streamseg.media.buffer import DecodeTask
from streamseg.media.decode.contexts import CodecContextFactory
from streamseg.media.decode.counters import DecodeCounters
from streamseg.media.decode.decoder import DecodeOptions, Decoder
from streamseg.media.decode.detail import DetailSelector, create_source_frame_selector
from streamseg.media.decode.output import DecoderOutput
from streamseg.media.decode.pool import DecodeResult, DecoderPool, GopTask
from streamseg.media.decode.preview import can_preview
from streamseg.media.decode.skipping import MAX_GOP_PACKETS, FrameFetcher, FrameSkipper, SkippedFrame
from streamseg.media.demux.bitstream import (
    INTRA_ONLY_CODECS,
    PacketType,
    create_packet_classifier,
    read_x264_build,
)
from streamseg.media.demux.packets import VideoPacket, has_one_frame_per_packet, is_second_field
from streamseg.media.demux.timing import read_stream_timing

_MAX_DECODER_THREADS = 8
_BATCH_PACKETS = 64
_MAX_BATCH_PIXELS = 32_000_000  # so that large frames, which take long to decode, arrive in smaller batches
_MIN_GOP_TASK_PACKETS = 32
_MIN_SAMPLED_TASK_PACKETS = 128  # a task starts with dense samples
# The buffer's capacity. Images per thread count from the second thread.
_BASE_IMAGES = 192
_IMAGES_PER_THREAD = 400
_PACKET_BYTES_PER_THREAD = 64 << 20
_SOURCE_PIXELS_PER_THREAD = 64_000_000  # 96 MB in 8-bit 4:2:0

type _ClassifiedPacket = tuple[VideoPacket, PacketType]


class RecordingScheduler:
    """Distributes one container's packets over a `DecoderPool`, and merges the results in order.

    `is_streamed` means that packets may arrive slowly, as from a pipe, so they are not batched.
    """

    def __init__(
        self,
        container: InputContainer,
        stream: VideoStream,
        options: DecodeOptions,
        counters: DecodeCounters,
        *,
        is_streamed: bool,
    ) -> None:
        self._stream, self._options, self._counters = stream, options, counters
        self._is_streamed, self._timing = is_streamed, read_stream_timing(stream)
        self._container = container
        self._pixel_count = stream.codec_context.width * stream.codec_context.height
        self._skipped_frames: dict[float | None, SkippedFrame] = {}
        self._unreported, self._extradata = DecodeResult([], [], 0), stream.codec_context.extradata
        self._packet_selector = options.detail and DetailSelector(options.detail, self._timing)
        self._source_frame_selector = create_source_frame_selector(options.source_frames, self._timing)
        self._output_selector = options.detail and DetailSelector(options.detail, self._timing)

    def iter_tasks(
        self, packets: Iterator[VideoPacket], preroll: Sequence[float], is_cancelled: Callable[[], bool]
    ) -> Iterator[DecodeTask]:
        """`preroll` is passed to the first `Decoder`."""
        options, classify_packet = self._options, create_packet_classifier(self._stream.codec_context)
        classified: Iterator[_ClassifiedPacket] = ((packet, classify_packet(packet)) for packet in packets)
        first_gop, classified = ([], classified) if self._is_streamed else _read_first_gop(classified)
        first_packets = [packet for packet, _ in first_gop]
        has_frame_packets = has_one_frame_per_packet(self._container, self._stream, first_packets)
        may_have_fields = has_frame_packets and not has_one_frame_per_packet(self._container, self._stream)
        is_splittable = (
            has_frame_packets or self._stream.codec_context.codec.canonical_name in INTRA_ONLY_CODECS
        )
        can_split = is_splittable and len(first_gop) > 1 and first_gop[-1][1] is PacketType.RANDOM_ACCESS
        factory = CodecContextFactory(
            self._stream,
            is_approximate=options.is_approximate,
            has_long_gops=len(first_gop) >= MAX_GOP_PACKETS,
            x264_build=read_x264_build(first_gop[0][0]) if first_gop else None,
            detail=options.detail,
            source_frames=options.source_frames,
        )
        self._fetcher = FrameFetcher(factory)
        can_skip = options.skips_frames and has_frame_packets
        has_preview = can_skip and can_split and can_preview(self._stream, first_packets)
        skipper = FrameSkipper(self._timing.time_base, predicts_cuts=not has_preview) if can_skip else None
        thread_count = min(options.thread_count, _MAX_DECODER_THREADS) if can_split else 1
        create_context = (
            factory.create_context
            if can_split
            else partial(factory.configure_stream_context, "AUTO", options.thread_count)
        )
        create_decoder = partial(Decoder, factory=factory, options=options, has_preview=has_preview)
        min_task_packets = _MIN_SAMPLED_TASK_PACKETS if options.is_sampled else _MIN_GOP_TASK_PACKETS
        batch_length = (
            1 if self._is_streamed else min(_BATCH_PACKETS, _MAX_BATCH_PIXELS // max(1, self._pixel_count))
        )
        batch: list[tuple[VideoPacket, bool]] = []
        skipped_frames: list[SkippedFrame] = []

        def submit_batch(*, is_last: bool) -> DecodeTask:
            weight = self._compute_weight([packet for packet, _ in batch], thread_count)
            future = gop_task.add_batch(batch[:], is_last=is_last)
            task = DecodeTask(partial(self._collect_outputs, future, skipped_frames[:]), weight)
            del batch[:], skipped_frames[:]
            return task

        # Packets before the first keyframe give no frame.
        is_complete = can_split and first_gop[0][1] is PacketType.RANDOM_ACCESS and not preroll
        with closing(DecoderPool(thread_count, create_context, is_cancelled)) as pool:
            gop_task = pool.submit(
                GopTask(partial(create_decoder, preroll=preroll), checks_frame_count=is_complete)
            )
            packet_count, previous = 0, None
            try:
                for packet, packet_type in chain(first_gop, classified):
                    if packet.has_sidedata("new_extradata") and self._has_new_extradata(packet):
                        can_split, skipper = False, None  # new contexts would have the old extradata
                    if may_have_fields and previous is not None and is_second_field(previous, packet):
                        can_split, skipper, gop_task.checks_frame_count = False, None, False
                    previous = packet
                    is_split_point = can_split and packet_type is PacketType.RANDOM_ACCESS
                    if is_split_point and packet_count >= min_task_packets:
                        yield submit_batch(is_last=True)
                        gop_task = GopTask(partial(create_decoder, has_started=True), checks_frame_count=True)
                        pool.submit(gop_task)
                        packet_count = 0
                    if skipped := skipper and skipper.try_skip(packet, packet_type):
                        skipped_frames.append(skipped)
                    batch.append((packet, bool(skipped)))
                    packet_count += 1
                    if len(batch) >= batch_length:
                        yield submit_batch(is_last=False)
            finally:
                yield submit_batch(is_last=True)  # also after an error, which the reader raises after these
                yield DecodeTask(self._report_remaining_errors)

    def _has_new_extradata(self, packet: VideoPacket) -> bool:
        return bytes(packet.get_sidedata("new_extradata")) != self._extradata

    def _compute_weight(self, packets: list[VideoPacket], thread_count: int) -> float:
        """The fraction of the buffer that `packets` fill, before or after decoding, whichever is larger."""
        image_count = float(len(packets))
        if selector := self._packet_selector:
            detail_count = self._count_selected(packets, selector)
            image_count += detail_count * selector.request.width * selector.request.height / (WIDTH * HEIGHT)
        source_pixel_count = 0
        if selector := self._source_frame_selector:
            source_pixel_count = self._count_selected(packets, selector) * self._pixel_count
        return max(
            source_pixel_count / (_SOURCE_PIXELS_PER_THREAD * thread_count),
            image_count / (_BASE_IMAGES + _IMAGES_PER_THREAD * (thread_count - 1)),
            sum(packet.size for packet in packets) / (_PACKET_BYTES_PER_THREAD * thread_count),
        )

    def _count_selected(self, packets: list[VideoPacket], selector: DetailSelector) -> int:
        """Decoding timestamps increase, and cross as many intervals as the frames' timestamps do."""
        return sum(
            selector.select_frame(None if packet.dts is None else packet.dts * self._timing.time_base)
            for packet in packets
        )

    def _collect_outputs(
        self, future: Future[DecodeResult], skipped_frames: list[SkippedFrame]
    ) -> list[DecoderOutput]:
        """Wait for a batch. Its first output also reports what the previous `GopTask` left unreported."""
        self._skipped_frames |= {skipped.timestamp: skipped for skipped in skipped_frames}
        outputs, skipped, error_count = future.result()
        _, earlier_skipped, earlier_error_count = self._unreported
        if outputs and (earlier_skipped or earlier_error_count):
            first = outputs[0]
            outputs[0] = first._replace(
                skipped=[*earlier_skipped, *first.skipped],
                error_count=first.error_count + earlier_error_count,
            )
            earlier_skipped, earlier_error_count = [], 0
        self._unreported = DecodeResult([], earlier_skipped + skipped, earlier_error_count + error_count)
        for output in outputs:  # the decoder may have needed a frame that was marked as skipped
            self._skipped_frames.pop(output.timestamp, None)
        if selector := self._output_selector:
            outputs = [_remove_duplicate_detail(output, selector) for output in outputs]
        return [self._attach_fetch(output) if output.skipped else output for output in outputs]

    def _attach_fetch(self, output: DecoderOutput) -> DecoderOutput:
        known = self._skipped_frames
        frames = [known.pop(timestamp) for timestamp in output.skipped if timestamp in known]
        if len(frames) < len(output.skipped) or output.image.corruption:
            return output
        return output._replace(fetch=partial(self._fetcher.fetch_images, frames))

    def _report_remaining_errors(self) -> list[DecoderOutput]:
        _, skipped, error_count = self._unreported
        self._counters.add_errors(error_count)
        self._counters.trailing_count = len(skipped) if error_count else 0
        return []


def _remove_duplicate_detail(output: DecoderOutput, selector: DetailSelector) -> DecoderOutput:
    """Each `GopTask` attaches a detail to its first frame, even if an earlier frame is in that interval."""
    if not output.image.detail or output.timestamp is None or selector.select_frame(output.timestamp):
        return output
    return output._replace(image=output.image._replace(detail=None))


def _read_first_gop(
    packets: Iterator[_ClassifiedPacket],
) -> tuple[list[_ClassifiedPacket], Iterator[_ClassifiedPacket]]:
    """Return the packets through the second keyframe, whose type shows if GOPs are closed, and the rest."""
    head: list[_ClassifiedPacket] = []
    byte_count = 0
    try:
        for packet, packet_type in packets:
            head.append((packet, packet_type))
            byte_count += packet.size
            is_full = len(head) == MAX_GOP_PACKETS or byte_count > _PACKET_BYTES_PER_THREAD
            if is_full or (packet.is_keyframe and len(head) > 1):
                break
    except Exception as error:
        return head, _raise_on_iteration(error)
    return head, packets


def _raise_on_iteration(error: Exception) -> Iterator[_ClassifiedPacket]:
    yield from ()
    raise error
