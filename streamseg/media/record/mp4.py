"""Muxing copied packets as an MP4 file that is playable at every moment."""

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from io import BytesIO
from pathlib import Path
from typing import NamedTuple, cast

import av
from av.audio.stream import AudioStream
from av.container import OutputContainer
from av.stream import Stream
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from streamseg.media.record.audio import AacTranscoder, needs_transcoding
from streamseg.media.record.parameter_sets import START_CODE, ParameterSets

_VIDEO_TIME_BASE = Fraction(1, 90_000)
# `hybrid_fragmented` writes fragments, which survive a crash, and indexes them as a plain MP4 on closing.
# `empty_moov` and `delay_moov` would disable the bitstream filter that ADTS audio needs.
_MUXER_OPTIONS = {
    "movflags": "hybrid_fragmented",
    "frag_duration": "1000000",
    "max_interleave_delta": "1000000",
    "flush_packets": "1",
}


class ClipFormat:
    """A copy of the streams' codec parameters, which outlives their container."""

    def __init__(self, video: VideoStream, audio: AudioStream | None) -> None:
        context = video.codec_context
        self.codec_name = context.codec.canonical_name
        self.signature: tuple[object, ...] = self.codec_name, context.width, context.height, context.extradata
        # The containers only own the copies. The null format accepts every codec.
        self._video_container = av.open(BytesIO(), "w", format="mp4")
        self._audio_container = av.open(BytesIO(), "w", format="null")
        self.video: VideoStream | None = None
        """None if MP4 does not support the codec."""
        self.audio: AudioStream | None = None
        try:
            self.video = self._video_container.add_stream_from_template(video, opaque=True)
        except ValueError:
            return
        if audio and audio.codec_context:
            self.audio = self._audio_container.add_stream_from_template(audio, opaque=True)
            self.signature += (
                audio.codec_context.name,
                audio.codec_context.sample_rate,
                audio.codec_context.extradata,
            )


class CopiedPacket(NamedTuple):
    """Times are in seconds, on a timeline without the source's discontinuities."""

    format: ClipFormat
    data: bytes
    dts: float
    pts: float
    duration: float
    is_video: bool
    is_keyframe: bool
    """False for audio."""
    parameter_sets: ParameterSets | None = None
    """For H.264 and HEVC video."""


class Mp4Writer:
    """`first_packets` start with a keyframe, and decide whether there is an audio track. `size` is the coded
    frame size, which probing may have missed. Methods raise OSError, ValueError or av.FFmpegError.
    """

    def __init__(self, path: Path, first_packets: Sequence[CopiedPacket], size: tuple[int, int]) -> None:
        keyframe = first_packets[0]
        self._origin, audio = keyframe.pts, keyframe.format.audio
        self._container = av.open(f"file:{path}", "w", format="mp4", container_options=_MUXER_OPTIONS)
        self._video = _add_video_stream(self._container, keyframe.format, size)
        self._converts_video = bool(keyframe.parameter_sets and keyframe.parameter_sets.units)
        if self._converts_video:
            _configure_from_keyframe(self._video, keyframe, size)
        self._audio: Stream | None = None
        self._transcoder: AacTranscoder | None = None
        if not audio or all(packet.is_video for packet in first_packets):
            return
        if needs_transcoding(audio):
            self._transcoder = AacTranscoder(audio, self._container)
        else:
            self._audio = self._container.add_stream_from_template(audio, opaque=True)
            self._audio.time_base = Fraction(1, audio.codec_context.sample_rate)

    def write_packets(self, packets: Sequence[CopiedPacket]) -> None:
        for copied in packets:
            if copied.pts < self._origin:  # an open GOP's leading frames refer to the previous GOP
                continue
            if copied.is_video:
                self._mux_packet(self._video, _convert_video(copied) if self._converts_video else copied)
            elif self._audio:
                self._mux_packet(self._audio, copied)
            elif self._transcoder:
                for packet in self._transcoder.transcode_packet(copied.data, copied.pts - self._origin):
                    self._container.mux_one(packet)

    def close(self) -> None:
        with self._container:
            if self._transcoder:
                self._container.mux(self._transcoder.flush())

    def _mux_packet(self, stream: Stream, copied: CopiedPacket) -> None:
        packet, tick_seconds = av.Packet(copied.data), float(stream.time_base)
        packet.stream, packet.time_base = stream, stream.time_base
        packet.dts = round((copied.dts - self._origin) / tick_seconds)
        packet.pts = round((copied.pts - self._origin) / tick_seconds)
        packet.duration = round(copied.duration / tick_seconds)
        packet.is_keyframe = copied.is_keyframe or not copied.is_video
        self._container.mux_one(packet)


def _add_video_stream(
    container: OutputContainer, clip_format: ClipFormat, size: tuple[int, int]
) -> VideoStream:
    if not clip_format.video:
        raise ValueError(f"MP4 does not support the codec {clip_format.codec_name}")
    video = container.add_stream_from_template(clip_format.video, opaque=True)
    if not video.codec_context.width:
        video.codec_context.width, video.codec_context.height = size
    if clip_format.codec_name == "hevc":
        video.codec_context.codec_tag = "hvc1"  # Safari rejects the default, hev1
    video.time_base = _VIDEO_TIME_BASE
    return video


def _convert_video(packet: CopiedPacket) -> CopiedPacket:
    assert packet.parameter_sets
    return packet._replace(
        data=packet.parameter_sets.convert_packet(packet.data, is_keyframe=packet.is_keyframe)
    )


def _configure_from_keyframe(video: VideoStream, keyframe: CopiedPacket, size: tuple[int, int]) -> None:
    """Describe `video` by the parameter sets at `keyframe`, as those of the connection may be outdated.

    Given start codes, the muxer would strip the sets from `hvc1` packets. Given a configuration record, it
    copies packets unchanged. A temporary muxer builds that record.
    """
    assert keyframe.parameter_sets
    codec_name, context, buffer = keyframe.format.codec_name, video.codec_context, BytesIO()
    with av.open(buffer, "w", format="mp4", container_options={"movflags": "empty_moov"}) as container:
        extradata = b"".join(START_CODE + unit for unit in keyframe.parameter_sets.list_units())
        _add_video_stream(container, keyframe.format, size).codec_context.extradata = extradata
        container.start_encoding()
    header = buffer.getvalue()
    type_offset = header.index(b"hvcC" if codec_name == "hevc" else b"avcC")
    box_end = type_offset - 4 + int.from_bytes(header[type_offset - 4 : type_offset])
    context.extradata = header[type_offset + 4 : box_end]
    decoder = cast(VideoCodecContext, av.CodecContext.create(codec_name, "r"))
    decoder.extradata, decoder.thread_count = context.extradata, 1
    with suppress(av.FFmpegError):  # a damaged keyframe leaves the connection's frame size
        decoder.decode(av.Packet(_convert_video(keyframe).data))
    if decoder.width:
        context.width, context.height = decoder.width, decoder.height
