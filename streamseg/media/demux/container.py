"""Opening a source. FFmpeg's errors contain the URL, so only their cause is reported."""

import errno
import math
import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing, contextmanager
from fractions import Fraction
from io import FileIO
from itertools import chain
from pathlib import Path
from typing import NamedTuple, override

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition
from av.video.stream import VideoStream

from streamseg.config.profiles import get_profile
from streamseg.core.events import FramePosition, ProgramInfo
from streamseg.core.settings import Settings
from streamseg.core.sources import HTTP_SCHEMES, Source
from streamseg.core.timecode import TimecodeFormat
from streamseg.core.timeline import Timeline
from streamseg.errors import SourceError
from streamseg.imaging.downscaling import MAX_FRAME_PIXELS
from streamseg.media.demux.image_sequence import create_sequence_input
from streamseg.media.demux.inputs import DASH_MESSAGE, DemuxerInput, UnsupportedSourceError
from streamseg.media.demux.playlist import PlaylistCursor
from streamseg.media.demux.programs import describe_multiplex, filter_selected, list_programs, select_program
from streamseg.media.demux.segment_dates import SegmentDates
from streamseg.media.demux.splices import TransportStreamSplitter
from streamseg.media.demux.timing import read_frame_rate
lazy from streamseg.media.demux.hls import HlsLoader
lazy from streamseg.media.demux.hls_fetcher import HlsFetcher
lazy from streamseg.media.demux.http_client import HttpClient
lazy from streamseg.media.demux.http_source import create_http_input
lazy from streamseg.media.demux.tls import diagnose_tls, open_ffmpeg_tls_options
lazy from streamseg.media.demux.tunnel import start_tunnel
lazy from streamseg.media.demux.udp import open_udp_input

# A network source must not use the `file` protocol, which a playlist could request. httpx fetches HTTP.
_PROTOCOLS = {"file": "file", "pipe": "none", "http": "none", "https": "none"}
_NETWORK_PROTOCOLS = "httpproxy,tls,tcp,udp,rtp,srtp,rtmp,rtmps"
_TLS_SCHEMES = ("https", "rtsps", "rtmps")
_OPTIONS = {
    "file": {"pattern_type": "none"},
    "rtsp": {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"},
    "rtsps": {"allowed_media_types": "video"},
    # By default FFmpeg probes five seconds for an audio stream, which a camera may not have.
    **{scheme: {"analyzeduration": "1000000"} for scheme in ("rtmp", "rtmps")},
}
# FFmpeg would render text files as terminal art.
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}
_NO_VIDEO_MESSAGE = "has no video stream"
_GRACE_SECONDS = 1.0  # the reader's timeout expires first, as FFmpeg may report a stall as end of stream
MAX_HLS_LEAD_SECONDS = 30.0
"""The maximum time by which HLS is ahead of real time, which extends its timeout."""


class SegmentGap(NamedTuple):
    """Missing HLS segments of `duration` seconds, which precede the frame that has `next_timestamp`."""

    min_time: float
    """That frame's time is later than this. Timestamps may repeat after a discontinuity."""
    duration: float
    next_timestamp: float


class _GapTimeline(Timeline):
    """Adds the durations of `gaps`, which timestamps do not measure across a discontinuity."""

    def __init__(self, period: float, gaps: Sequence[SegmentGap], *, spliceable: bool) -> None:
        super().__init__(period, spliceable=spliceable)
        self._gaps, self._gap_index = gaps, 0

    @override
    def advance(self, timestamp: float | None, index: int | None = None) -> tuple[int, float]:
        for gap_index, gap in enumerate(self._gaps[self._gap_index :], self._gap_index):
            if timestamp is None or self._last_time + self.period < gap.min_time:
                break
            if math.isclose(timestamp, gap.next_timestamp, rel_tol=0, abs_tol=self.period / 2):
                self._last_time, self._gap_index = self._last_time + gap.duration, gap_index + 1
                break
        return super().advance(timestamp, index)


class VideoInfo(NamedTuple):
    """A source's video metadata. `duration` is in seconds, and None for an unbounded stream."""

    rate: Fraction
    duration: float | None
    timecodes: TimecodeFormat
    is_continuous: bool = False
    """Whether a forward step of any length is elapsed time, although the format allows splices."""
    start_seconds: float = 0.0
    """The time of the first frame. Positive if the first segments of an HLS recording are missing."""
    program: int | None = None
    programs: list[ProgramInfo] | None = None
    """As in `stream.up`."""
    audio_channels: int = 0
    segment_dates: SegmentDates | None = None
    gaps: Sequence[SegmentGap] = ()
    """Shared by the periods of an HLS recording, and extended as each is opened."""


class _UnauthorizedError(SourceError):
    """The server rejected the credentials, which may have another percent-encoding."""


def format_ffmpeg_error(error: av.FFmpegError | OSError) -> str:
    """The cause of `error`, without the URL."""
    if isinstance(error, av.ExitError):
        return "timed out"
    text = error.strerror or type(error).__name__
    return text[0].lower() + text[1:]


@contextmanager
def open_container(source: Source, settings: Settings | None = None) -> Generator[InputContainer]:
    """Open a source that has a video stream, or raise a SourceError with only the cause."""
    with _open_source(source, settings or Settings(), PlaylistCursor()) as (container, _):
        yield container


def iter_containers(
    source: Source, settings: Settings | None = None, cursor: PlaylistCursor | None = None
) -> Generator[tuple[InputContainer, VideoInfo]]:
    """Yield containers, each open until the next. HLS and joined transport streams may have several.

    After the last, raises a SourceError if part of an HTTP or HLS source could not be fetched. Pass the same
    `cursor` for every connection of a live stream.
    """
    settings = settings or Settings()
    file: int | str = 0
    duration = None
    if source.scheme != "pipe":
        with _open_source(source, settings, cursor or PlaylistCursor()) as (container, demuxer_input):
            info, file = read_video_info(container), source.locations[0]
            if container.format.name != "mpegts" or source.is_network or not Path(file).is_file():
                if demuxer_input.hls:
                    yield from _iter_hls_periods(source, settings, demuxer_input.hls, container)
                else:
                    yield container, info
                if error := demuxer_input.get_error():
                    raise error
                return
            duration = info.duration
    with FileIO(file, closefd=file != 0) as stream:
        splitter = TransportStreamSplitter(stream)
        while True:
            with _open_demuxer(source, settings, DemuxerInput(splitter)) as container:
                yield container, read_video_info(container)._replace(duration=duration)
            if not splitter.advance():
                return


def _iter_hls_periods(
    source: Source, settings: Settings, hls: HlsLoader, container: InputContainer
) -> Generator[tuple[InputContainer, VideoInfo]]:
    """`container` is the first period's."""
    gaps: list[SegmentGap] = []
    while True:
        with container:
            (min_time, missing_seconds), stream = hls.take_gap(), list_video_streams(container)[0]
            if missing_seconds and stream.start_time is not None:
                gaps.append(
                    SegmentGap(min_time, missing_seconds, stream.start_time * float(stream.time_base))
                )
            info = read_video_info(container)._replace(
                duration=hls.duration,
                is_continuous=hls.is_continuous,
                start_seconds=hls.start_seconds,
                segment_dates=hls.segment_dates,
                gaps=gaps,
            )
            yield container, info
        if (next_container := _open_next_video_period(source, settings, hls)) is None:
            return
        container = next_container


def _open_next_video_period(source: Source, settings: Settings, hls: HlsLoader) -> InputContainer | None:
    """Skips periods without video. Returns None after the last period."""
    deadline = time.monotonic() + settings.timeout + MAX_HLS_LEAD_SECONDS
    while demuxer_input := hls.create_next_input():
        container = _open_demuxer(source, settings, demuxer_input)
        if container.streams.video:
            return container
        with container:
            for _ in container.demux():  # makes FFmpeg reload a live playlist
                if hls.is_live and time.monotonic() > deadline:
                    raise SourceError(_NO_VIDEO_MESSAGE)
                if hls.has_period_end:
                    break
    return None


@contextmanager
def _open_source(
    source: Source, settings: Settings, cursor: PlaylistCursor
) -> Generator[tuple[InputContainer, DemuxerInput]]:
    if settings.tls_fingerprint and source.is_network and source.scheme not in _TLS_SCHEMES:
        raise UnsupportedSourceError(f"tls_fingerprint is set, but {source.scheme}:// does not use TLS")
    timeout = settings.timeout + _GRACE_SECONDS
    with ExitStack() as stack:
        if source.scheme in HTTP_SCHEMES:
            client = stack.enter_context(closing(HttpClient(source, settings, timeout)))
            inputs: Iterable[DemuxerInput] = [create_http_input(client, source, settings, cursor)]
        elif source.scheme == "udp":
            udp_input = open_udp_input(source.locations[0], timeout, is_multiplex=bool(settings.program))
            inputs = [stack.enter_context(udp_input)]
        elif source.is_network:
            inputs = (_create_url_input(source, location, settings, stack) for location in source.locations)
        else:
            inputs = [_create_file_input(source.locations[0], settings, cursor)]
        for demuxer_input in inputs:
            try:
                container = _open_demuxer(source, settings, demuxer_input)
            except _UnauthorizedError as error:
                cause = str(error)
            else:
                if (hls := demuxer_input.hls) and not container.streams.video:
                    container.close()
                    if (next_container := _open_next_video_period(source, settings, hls)) is None:
                        raise hls.error or SourceError(_NO_VIDEO_MESSAGE)
                    container = next_container
                with container:
                    yield container, demuxer_input
                return
        raise SourceError(cause)


def _create_file_input(location: str, settings: Settings, cursor: PlaylistCursor) -> DemuxerInput:
    path = Path(location)
    try:
        if sequence := create_sequence_input(path):
            return sequence
        if path.is_dir():
            raise SourceError("is a directory")
        if not path.stat().st_size and path.is_file():
            raise SourceError("is empty")
    except OSError as error:
        raise SourceError(format_ffmpeg_error(error)) from None
    if path.suffix.lower() == ".mpd":
        raise UnsupportedSourceError(DASH_MESSAGE)
    if path.suffix.lower() in (".m3u8", ".m3u"):
        playlist = HlsFetcher(None).fetch_playlist(location)
        return HlsLoader(None, playlist, settings, cursor).create_first_input()
    return DemuxerInput(f"file:{location}")  # otherwise a colon in a name is parsed as a protocol


def _create_url_input(source: Source, location: str, settings: Settings, stack: ExitStack) -> DemuxerInput:
    if source.scheme not in _TLS_SCHEMES:
        return DemuxerInput(location)
    if settings.tls_fingerprint:
        options = {"rtsp_transport": "tcp", "protocol_whitelist": "tcp,rtmp,rtp"}
        return DemuxerInput(start_tunnel(location, settings), options)
    return DemuxerInput(location, stack.enter_context(open_ffmpeg_tls_options(settings)))


def _open_demuxer(source: Source, settings: Settings, demuxer_input: DemuxerInput) -> InputContainer:
    options = {
        "protocol_whitelist": _PROTOCOLS.get(source.scheme, _NETWORK_PROTOCOLS),
        "fflags": "-genpts",  # generated timestamps are unreliable, and make FFmpeg read ahead
        "max_pixels": str(MAX_FRAME_PIXELS),
        "merge_pmt_versions": "1",  # otherwise a network stream ends when its video PID changes
        **_OPTIONS.get(source.scheme, {}),
        **demuxer_input.options,
    }
    needs_audio = settings.record or get_profile(settings.profile).detects_silence
    if needs_audio and "allowed_media_types" in options:
        options["allowed_media_types"] += "+audio"
    timeout, hls, start_time = settings.timeout, demuxer_input.hls, time.monotonic()
    extra_seconds = MAX_HLS_LEAD_SECONDS if hls else _GRACE_SECONDS
    try:
        container: InputContainer = av.open(
            demuxer_input.target,
            "r",
            format=demuxer_input.format_name,
            options=options,
            timeout=(timeout + extra_seconds * bool(hls), timeout + extra_seconds)
            if source.is_network
            else None,
            io_open=hls.open_url if hls else None,
        )
    except av.FFmpegError as error:
        has_timed_out = source.is_network and time.monotonic() - start_time >= timeout
        failure = _explain_open_error(error, source, settings, has_timed_out=has_timed_out)
    else:
        if hls and not container.streams.video:  # the caller skips this period
            return container
        is_multiplex = len(list_programs(container)) > 1  # `source.program` does not apply to a proxy file
        try:
            select_program(container, settings.program or (source.program if is_multiplex else None))
            if cause := _get_rejection_reason(container):
                raise SourceError(cause)
        except SourceError as error:
            container.close()
            failure = error
        else:
            return container
    raise (
        demuxer_input.get_error() or failure
    )  # outside the handler, so that no chained exception has the URL


def _explain_open_error(
    error: av.FFmpegError, source: Source, settings: Settings, *, has_timed_out: bool
) -> SourceError:
    if isinstance(error, av.HTTPUnauthorizedError):
        return _UnauthorizedError(format_ffmpeg_error(error))
    if isinstance(error, av.InvalidDataError | av.EOFError):
        if not source.is_network:
            return SourceError("not a video, or too damaged to open")
        if has_timed_out:
            return SourceError("timed out: the server accepted the connection but did not respond")
    if source.scheme in ("rtsps", "rtmps") and error.errno == errno.EIO:  # FFmpeg's code for any TLS failure
        return diagnose_tls(source.locations[0], settings) or SourceError(format_ffmpeg_error(error))
    return SourceError(format_ffmpeg_error(error))


def list_video_streams(container: InputContainer) -> list[VideoStream]:
    """The selected program's video streams without cover art, with FFmpeg's preferred stream first."""
    best = container.streams.best("video")
    streams = [
        s for s in filter_selected(container.streams.video) if not s.disposition & Disposition.attached_pic
    ]
    return sorted(streams, key=lambda stream: stream is not best)


def read_video_info(container: InputContainer) -> VideoInfo:
    stream = list_video_streams(container)[0]
    duration = container.duration / av.time_base if container.duration and container.duration > 0 else None
    rate = read_frame_rate(stream)
    tags = chain(*(s.metadata.items() for s in (stream, *container.streams.data)), container.metadata.items())
    start_timecode = next((value for key, value in tags if key.lower() == "timecode"), None)
    timecodes = TimecodeFormat.from_rate(rate, start_timecode)
    # A probe may end before it has decoded the channel layout.
    audio_contexts = [audio.codec_context for audio in filter_selected(container.streams.audio)]
    channel_counts = (max(1, context.channels if context else 1) for context in audio_contexts)
    program, programs = describe_multiplex(container)
    return VideoInfo(
        rate, duration, timecodes, program=program, programs=programs, audio_channels=next(channel_counts, 0)
    )


def _get_rejection_reason(container: InputContainer) -> str:
    if container.format.name in _TEXT_FORMATS or not list_video_streams(container):
        return _NO_VIDEO_MESSAGE
    context = list_video_streams(container)[0].codec_context
    if context is None:
        return "its video codec has no decoder"
    if not context.width and container.format.name.endswith(("image2", "_pipe")):  # FFmpeg gives no cause
        return f"the image is damaged, or its size exceeds the limit of {MAX_FRAME_PIXELS:,} pixels"
    if context.width * context.height > MAX_FRAME_PIXELS:
        size = f"{context.width} x {context.height}"
        return f"its frame size, {size}, exceeds the limit of {MAX_FRAME_PIXELS:,} pixels"
    return ""


def create_timeline(
    container: InputContainer, rate: Fraction, *, live: bool = False, info: VideoInfo | None = None
) -> Timeline:
    """All readers use this, so that extracted frames and clips have the same times as events."""
    spliceable = live or bool(container.format.flags & Flags.ts_discont.value)
    if not info:
        return Timeline(float(1 / rate), spliceable=spliceable)
    timeline = _GapTimeline(float(1 / rate), info.gaps, spliceable=spliceable and not info.is_continuous)
    timeline.set_origin(FramePosition(0, info.start_seconds))
    return timeline
