"""Transcoding of the audio that MP4 cannot hold, or that browsers cannot play."""

from collections.abc import Iterator
from fractions import Fraction
from io import BytesIO
from typing import Any

import av
from av.audio.stream import AudioStream
from av.container import OutputContainer

_COPIED_CODECS = ("aac", "opus", "flac")
_MIN_MP3_SAMPLE_RATE = 16_000  # the muxer rejects lower rates
_AAC_SAMPLE_RATES = (8000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_MAX_DRIFT_SECONDS = 0.1


def needs_transcoding(stream: AudioStream) -> bool:
    name, sample_rate = stream.codec_context.codec.canonical_name, stream.codec_context.sample_rate
    is_supported = sample_rate >= _MIN_MP3_SAMPLE_RATE if name == "mp3" else name in _COPIED_CODECS
    return not (is_supported and sample_rate)


class AacTranscoder:
    """Adds a mono or stereo AAC track to `container`, for packets with the codec parameters of `source`."""

    def __init__(self, source: AudioStream, container: OutputContainer) -> None:
        self._decoder_container = av.open(BytesIO(), "w", format="null")  # only owns the decoder
        self._decoder = self._decoder_container.add_stream_from_template(source, opaque=True).codec_context
        source_rate = self._decoder.sample_rate
        self._sample_rate = source_rate if source_rate in _AAC_SAMPLE_RATES else _AAC_SAMPLE_RATES[-1]
        self._layout = "mono" if self._decoder.layout.nb_channels == 1 else "stereo"
        self._stream = container.add_stream("aac", rate=self._sample_rate, layout=self._layout)
        self._resampler: av.AudioResampler | None = None
        self._input_format: tuple[str, str, int] | None = None
        self._sample_count = 0

    def transcode_packet(self, data: bytes, time: float) -> Iterator[av.Packet[Any]]:
        """`time` is in seconds from the clip's start. Silence replaces missing and undecodable packets."""
        try:
            frames = [
                output for frame in self._decoder.decode(av.Packet(data)) for output in self._resample(frame)
            ]
        except av.FFmpegError:
            frames = []
        gap_sample_count = round(time * self._sample_rate) - self._sample_count
        if abs(gap_sample_count) > _MAX_DRIFT_SECONDS * self._sample_rate:
            if gap_sample_count < 0:  # the audio clock runs ahead of the timestamps
                return
            yield from self._encode_silence(gap_sample_count)
        for frame in frames:
            yield from self._encode_frame(frame)

    def flush(self) -> list[av.Packet[Any]]:
        return self._encode_frame(None)

    def _resample(self, frame: av.AudioFrame) -> list[av.AudioFrame]:
        """A broadcast's channel layout may change between programs, and a resampler accepts only one."""
        input_format = frame.format.name, frame.layout.name, frame.sample_rate
        if not self._resampler or input_format != self._input_format:
            self._resampler = av.AudioResampler("fltp", self._layout, self._sample_rate)
            self._input_format = input_format
        return self._resampler.resample(frame)

    def _encode_silence(self, sample_count: int) -> Iterator[av.Packet[Any]]:
        for start in range(0, sample_count, self._sample_rate):
            frame = av.AudioFrame("fltp", self._layout, min(self._sample_rate, sample_count - start))
            frame.sample_rate = self._sample_rate
            for plane in frame.planes:
                plane.update(bytes(plane.buffer_size))
            yield from self._encode_frame(frame)

    def _encode_frame(self, frame: av.AudioFrame | None) -> list[av.Packet[Any]]:
        if frame is not None:
            frame.pts, frame.time_base = self._sample_count, Fraction(1, self._sample_rate)
            self._sample_count += frame.samples
        # The encoder's priming packet has a negative time, which would make the muxer shift the video.
        return [packet for packet in self._stream.encode(frame) if (packet.pts or 0) >= 0]
