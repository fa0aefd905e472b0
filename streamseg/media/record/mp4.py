"""Muxing copied packets as an MP4 file that is playable at every moment."""

from collections.abc import Sequence
from fractions import Fraction
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import av
from av.audio.stream import AudioStream
from av.stream import Stream
from av.video.stream import VideoStream

_AUDIO_CODECS = ("aac", "mp3", "opus", "flac", "ac3", "eac3")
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
        self._container = av.open(BytesIO(), "w", format="mp4")  # only owns the copies
        self.video: VideoStream | None = None
        """None if MP4 does not support the codec."""
        self.audio: AudioStream | None = None
        try:
            self.video = self._container.add_stream_from_template(video, opaque=True)
        except ValueError:
            return
        if audio and audio.codec_context and audio.codec_context.codec.canonical_name in _AUDIO_CODECS:
            self.audio = self._container.add_stream_from_template(audio, opaque=True)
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


class Mp4Writer:
    """`first_packets` start with a keyframe, and decide whether there is an audio track. `size` is the coded
    frame size, which probing may have missed. Methods raise OSError, ValueError or av.FFmpegError.
    """

    def __init__(self, path: Path, first_packets: Sequence[CopiedPacket], size: tuple[int, int]) -> None:
        clip_format, self._origin = first_packets[0].format, first_packets[0].pts
        if not clip_format.video:
            raise ValueError(f"MP4 does not support the codec {clip_format.codec_name}")
        self._container = av.open(f"file:{path}", "w", format="mp4", container_options=_MUXER_OPTIONS)
        video = self._container.add_stream_from_template(clip_format.video, opaque=True)
        if not video.codec_context.width:
            video.codec_context.width, video.codec_context.height = size
        if clip_format.codec_name == "hevc":
            video.codec_context.codec_tag = "hvc1"  # Safari rejects the default, hev1
        video.time_base = _VIDEO_TIME_BASE
        self._video: Stream = video
        self._audio: Stream | None = None
        if (
            clip_format.audio
            and clip_format.audio.codec_context.sample_rate
            and not all(p.is_video for p in first_packets)
        ):
            self._audio = self._container.add_stream_from_template(clip_format.audio, opaque=True)
            self._audio.time_base = Fraction(1, clip_format.audio.codec_context.sample_rate)

    def write_packets(self, packets: Sequence[CopiedPacket]) -> None:
        for copied in packets:
            stream = self._video if copied.is_video else self._audio
            # An open GOP's leading frames refer to the previous GOP.
            if stream is None or copied.pts < self._origin:
                continue
            packet, tick_seconds = av.Packet(copied.data), float(stream.time_base)
            packet.stream, packet.time_base = stream, stream.time_base
            packet.dts = round((copied.dts - self._origin) / tick_seconds)
            packet.pts = round((copied.pts - self._origin) / tick_seconds)
            packet.duration = round(copied.duration / tick_seconds)
            packet.is_keyframe = copied.is_keyframe or not copied.is_video
            self._container.mux_one(packet)

    def close(self) -> None:
        self._container.close()
