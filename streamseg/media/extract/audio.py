"""Reading a file's audio by sample index, aligned with the video timeline."""

from collections.abc import Generator
from contextlib import closing, suppress
from fractions import Fraction

import av
import numpy as np
from av.audio.stream import AudioStream
from numpy.typing import NDArray

from streamseg.core.sources import Source
from streamseg.media.demux.container import create_timeline, iter_containers
from streamseg.media.demux.programs import filter_selected

_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "4.0", 5: "5.0", 6: "5.1", 8: "7.1"}
_AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 88200, 96000)
_JITTER_SECONDS = 0.02  # a smaller timestamp discontinuity is treated as rounding, not as a gap

type Samples = NDArray[np.float32]


class AudioTrackReader:
    """Reads one track in a format that AAC supports. `origin` is the first video frame's timestamp."""

    def __init__(self, source: Source, track_index: int, stream: AudioStream, origin: float) -> None:
        context = stream.codec_context
        self.rate = context.sample_rate if context.sample_rate in _AAC_RATES else 48_000
        self.layout = av.AudioLayout(_LAYOUTS.get(context.layout.nb_channels, "stereo"))
        self.language = stream.language
        self._chunks = self._iter_chunks(source, track_index, origin)
        self._chunk: tuple[int, Samples] | None = (0, np.zeros((self.layout.nb_channels, 0), np.float32))

    def read_samples(self, start: int, end: int) -> Samples:
        """Return the samples from `start` to `end`, with silence in gaps. `start` must not decrease."""
        result = np.zeros((self.layout.nb_channels, end - start), np.float32)
        while self._chunk:
            offset, samples = self._chunk
            low, high = max(offset, start), min(offset + samples.shape[1], end)
            if low < high:
                result[:, low - start : high - start] = samples[:, low - offset : high - offset]
            if offset + samples.shape[1] >= end:
                break
            self._chunk = next(self._chunks, None)
        return result

    def close(self) -> None:
        self._chunks.close()

    def _iter_chunks(self, source: Source, track_index: int, origin: float) -> Generator[tuple[int, Samples]]:
        timeline, input_format, start_seconds, offset = None, None, 0.0, 0
        with closing(iter_containers(source)) as containers:
            for container, info in containers:
                for frame in _iter_audio_frames(container, track_index):
                    if timeline is None:
                        timeline = create_timeline(
                            container, Fraction(frame.sample_rate, frame.samples), info=info
                        )
                        start_seconds = 0.0 if frame.time is None else frame.time - origin
                        offset = round(start_seconds * self.rate)
                    seconds = start_seconds + timeline.assign_position(frame.time).time
                    if abs(round(seconds * self.rate) - offset) > _JITTER_SECONDS * self.rate:
                        offset = round(seconds * self.rate)
                    frame_format = frame.format.name, frame.layout.name, frame.sample_rate
                    if frame_format != input_format:
                        input_format = frame_format
                        resampler = av.AudioResampler("fltp", self.layout, self.rate)
                    for chunk in resampler.resample(frame):
                        yield offset, np.asarray(chunk.to_ndarray(), np.float32)
                        offset += chunk.samples


def _iter_audio_frames(container: av.container.InputContainer, track_index: int) -> Generator[av.AudioFrame]:
    """Corrupt packets are skipped, which leaves silence."""
    for stream in filter_selected(container.streams.audio)[track_index : track_index + 1]:
        with suppress(av.FFmpegError):
            for packet in container.demux(stream):
                with suppress(av.FFmpegError):
                    yield from stream.decode(packet)
