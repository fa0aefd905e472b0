"""Configuring FFmpeg's decoders to do no more work than an analysis image needs."""

import math
from typing import cast

import av
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from streamseg.imaging.downscaling import HEIGHT, MAX_FRAME_PIXELS, WIDTH, DetailRequest
from streamseg.imaging.orientation import parse_display_matrix
from streamseg.imaging.source_frame import SourceFrameRequest
from streamseg.media.demux.timing import read_stream_timing

_LOWRES_CODECS = ("mpeg1video", "mpeg2video", "mpeg4", "mjpeg")
_MAX_LOWRES = 3  # each level of FFmpeg's `lowres` option halves the width and the height
# In source pixels per pixel of the analysis image.
_MIN_LOWRES_SCALE = 2.5
_MIN_UNFILTERED_SCALE = 2.75
_COPIED_PARAMETERS = ("extradata", "width", "height", "color_range")


class CodecContextFactory:
    """Creates codec contexts for one stream, also after its container is closed.

    With `is_approximate`, they decode at a reduced resolution if the codec supports it, but not below the
    size of `detail` or `source_frames`. They also skip the loop filter, unless `has_long_gops`: the
    resulting error accumulates until the next keyframe.

    FFmpeg compensates for bugs of old x264 versions, but a context that starts at a later GOP does not see
    the version. `x264_build` gives it.
    """

    def __init__(
        self,
        stream: VideoStream,
        *,
        is_approximate: bool,
        has_long_gops: bool = False,
        x264_build: int | None = None,
        detail: DetailRequest | None = None,
        source_frames: SourceFrameRequest | None = None,
    ) -> None:
        context = self._stream_context = stream.codec_context
        self._codec_name, self.timing = context.name, read_stream_timing(stream)
        self.size, self._lowres = (context.width, context.height), 0
        self.orientation = parse_display_matrix(context.coded_side_data.get("display_matrix"))
        self.pixel_aspect = float(stream.sample_aspect_ratio or 1)
        self._parameters = {name: getattr(context, name) for name in _COPIED_PARAMETERS}
        self._codec_tag = context.codec_tag if self._codec_name == "prores" else None
        self._options: dict[str, str] = {"max_pixels": str(MAX_FRAME_PIXELS)}
        scale = min(context.width / WIDTH, context.height / HEIGHT)
        max_reduction = scale / _MIN_LOWRES_SCALE
        if detail:
            width, height = detail.size[::-1] if self.orientation.swaps_axes else detail.size
            max_reduction = min(max_reduction, context.width / width, context.height / height)
        if source_frames:
            max_reduction = min(max_reduction, max(self.size) / source_frames.min_side)
        # Lossless JPEG has no DCT to truncate, and its decoder rejects `lowres`.
        has_lowres = context.codec.canonical_name in _LOWRES_CODECS and context.profile != "Lossless"
        if is_approximate and has_lowres and max_reduction >= 2:
            self._lowres = min(_MAX_LOWRES, int(math.log2(max_reduction)))
            self._options["lowres"] = str(self._lowres)
        if is_approximate and not has_long_gops and scale >= _MIN_UNFILTERED_SCALE:
            self._options["skip_loop_filter"] = "all"
        if x264_build and self._codec_name == "h264":
            self._options["x264_build"] = str(x264_build)
        if is_approximate and self._codec_name == "libdav1d":
            self._options["filmgrain"] = "0"

    def configure_stream_context(self, thread_type: str, thread_count: int) -> VideoCodecContext:
        """Configure and return the stream's own context. It works for every codec, but there is only one."""
        return self._configure(self._stream_context, thread_type, thread_count + (thread_count > 1))

    def create_context(self) -> VideoCodecContext:
        """Create a single-threaded context. Only for the codecs that `bitstream` can classify."""
        context = cast(VideoCodecContext, av.CodecContext.create(self._codec_name, "r"))
        for name, value in self._parameters.items():
            setattr(context, name, value)
        if self._codec_tag:
            context.codec_tag = self._codec_tag
        return self._configure(context, "SLICE", 1)

    def get_coded_size(self, width: int, height: int) -> tuple[int, int]:
        """The size without `lowres` of a frame that was decoded at `width` x `height`."""
        if (width, height) == tuple(-(-side >> self._lowres) for side in self.size):
            return self.size
        return width << self._lowres, height << self._lowres

    def _configure(
        self, context: VideoCodecContext, thread_type: str, thread_count: int
    ) -> VideoCodecContext:
        context.options = {**self._options}
        context.thread_type, context.thread_count = thread_type, thread_count
        return context
