"""Splitting a file into clips. They are re-encoded, as a shot rarely starts on a keyframe."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
from av.audio.stream import AudioStream
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.stream import VideoStream

from streamseg.core.sources import Source
from streamseg.errors import SourceError
from streamseg.imaging.orientation import Orientation
from streamseg.media.demux.container import open_container, read_video_info
from streamseg.media.demux.programs import filter_selected
from streamseg.media.extract.audio import AudioTrackReader
from streamseg.media.extract.frames import TIME_TOLERANCE_SECONDS, DisplayFrame, iter_frames

_MIN_TICKS_PER_SECOND = 90_000
_COLOR_PROPERTIES = ("color_range", "color_primaries", "color_trc", "colorspace")
_PRESERVED_PIXEL_FORMATS = {f"yuv{chroma}p{depth}" for chroma in (420, 422, 444) for depth in ("", "10le")}
_PRESERVED_PIXEL_FORMATS |= {"yuvj420p", "yuvj422p", "yuvj444p"}
_BT709 = 1
_LIMITED_RANGE = 1


class ClipEncoder:
    """Reads a file once, so clips must be written in order. `crf` is x264's constant rate factor."""

    def __init__(self, source: Source, thread_count: int, crf: int) -> None:
        self._thread_count, self._crf, self._stack = thread_count, crf, ExitStack()
        self.position = 0.0
        """The end of the last interval written, in seconds."""
        self._frames = self._stack.enter_context(closing(iter_frames(source, thread_count)))
        self._next_frame = next(self._frames, None)
        origin = (self._next_frame and self._next_frame.timestamp) or 0.0
        with open_container(source) as container:
            self._rate = read_video_info(container).rate
            self._audio_readers = [
                self._stack.enter_context(closing(AudioTrackReader(source, track_index, stream, origin)))
                for track_index, stream in enumerate(filter_selected(container.streams.audio))
                if stream.codec_context
            ]
        # An integer number of ticks per frame, with enough resolution for a variable frame rate.
        self._ticks_per_second = self._rate.numerator * math.ceil(
            _MIN_TICKS_PER_SECOND / self._rate.numerator
        )

    def write(self, path: Path, intervals: Sequence[tuple[float, float]]) -> None:
        """Concatenate `intervals` as MP4. They are half-open, in seconds, ascending and after `position`."""
        frames = self._iter_frames(intervals)
        if not (first := next(frames, None)):
            raise SourceError(f"has no frame between {intervals[0][0]:g} and {intervals[-1][1]:g} s")
        with path.open("wb") as file, av.open(file, "w", format="mp4") as output:
            video = self._add_video_stream(output, first[0])
            tracks = [(reader, _add_audio_stream(output, reader)) for reader in self._audio_readers]
            durations: dict[int | None, int] = {}

            def encode(frame: av.VideoFrame | None) -> None:
                for packet in video.encode(frame):
                    packet.duration = durations.pop(packet.pts)
                    output.mux(packet)

            for current, start, frame_end in chain([first], frames):
                frame = _convert_frame(current.frame, video)
                frame.pts, frame.time_base = (
                    round((current.time - start) * self._ticks_per_second),
                    video.cctx.time_base,
                )
                durations[frame.pts] = round((frame_end - start) * self._ticks_per_second) - frame.pts
                encode(frame)
                for reader, audio in tracks:
                    _copy_audio(reader, audio, output, (start, current.time, frame_end))
            encode(None)
            for _, audio in tracks:
                output.mux(audio.encode(None))

    def close(self) -> None:
        self._stack.close()

    def _iter_frames(
        self, intervals: Sequence[tuple[float, float]]
    ) -> Iterator[tuple[DisplayFrame, float, float]]:
        """Yield each frame, the source time that maps to the clip's time 0, and the frame's end."""
        duration = 0.0
        for start, end in intervals:
            self.position = end
            while self._next_frame and self._next_frame.time < start - TIME_TOLERANCE_SECONDS:
                self._next_frame = next(self._frames, None)
            origin = self._next_frame.time - duration if self._next_frame else 0.0
            while (current := self._next_frame) and current.time < end - TIME_TOLERANCE_SECONDS:
                self._next_frame = next(self._frames, None)
                frame_end = self._next_frame.time if self._next_frame else current.time + 1 / self._rate
                if frame_end - end > 1 / self._rate:  # a gap; otherwise the last frame keeps its duration
                    frame_end = max(end, current.time + 1 / self._rate)
                duration = frame_end - origin
                yield current, origin, frame_end

    def _add_video_stream(self, output: OutputContainer, first: DisplayFrame) -> VideoStream:
        # With B-frames, MP4 would misstate the length of a clip whose rate varies.
        options = {"crf": str(self._crf), "preset": "veryfast", "bf": "0"}
        options |= {"flags": "+ildct"} if first.frame.interlaced_frame else {}
        video = output.add_stream("libx264", self._rate, options)
        context, frame = video.codec_context, first.frame
        context.width, context.height, context.pix_fmt = (
            frame.width,
            frame.height,
            _choose_pixel_format(frame),
        )
        context.time_base = video.time_base = Fraction(1, self._ticks_per_second)
        context.sample_aspect_ratio = Fraction(first.pixel_aspect).limit_denominator(10_000)
        context.thread_type, context.thread_count = "FRAME", self._thread_count
        for name in _COLOR_PROPERTIES:
            setattr(context, name, getattr(frame, name))
        if frame.format.is_rgb or frame.format.has_palette:
            context.colorspace, context.color_range = _BT709, _LIMITED_RANGE
        if first.orientation != Orientation():
            video.set_display_rotation(first.orientation.rotation, hflip=first.orientation.is_mirrored)
        return video


def _choose_pixel_format(frame: av.VideoFrame) -> str:
    is_odd = frame.width % 2 or frame.height % 2
    if frame.format.name in _PRESERVED_PIXEL_FORMATS and not is_odd:
        return frame.format.name
    return f"yuv{444 if is_odd else 420}p{'10le' if frame.format.components[0].bits > 8 else ''}"


def _convert_frame(frame: av.VideoFrame, video: VideoStream) -> av.VideoFrame:
    context = video.codec_context
    if frame.format.is_rgb or frame.format.has_palette:
        frame = frame.reformat(format=context.pix_fmt, dst_colorspace=_BT709, dst_color_range=_LIMITED_RANGE)
    frame = frame.reformat(context.width, context.height, context.pix_fmt)
    frame.pict_type = PictureType.NONE  # otherwise the encoder copies the source's frame types
    return frame


def _add_audio_stream(output: OutputContainer, reader: AudioTrackReader) -> AudioStream:
    audio = output.add_stream("aac", reader.rate, layout=reader.layout)
    audio.codec_context.bit_rate = 2 * reader.rate * reader.layout.nb_channels
    if reader.language:
        audio.metadata["language"] = reader.language
    return audio


def _copy_audio(
    reader: AudioTrackReader, audio: AudioStream, output: OutputContainer, times: tuple[float, float, float]
) -> None:
    """`times` are the clip's start, and the start and end of the part to copy."""
    origin, start, end = (round(time * reader.rate) for time in times)
    for first in range(start, end, reader.rate):  # in chunks, as one frame can last for hours
        samples = reader.read_samples(first, min(first + reader.rate, end))
        frame = av.AudioFrame.from_ndarray(samples, "fltp", reader.layout.name)
        frame.sample_rate, frame.pts, frame.time_base = reader.rate, first - origin, Fraction(1, reader.rate)
        output.mux(audio.encode(frame))
