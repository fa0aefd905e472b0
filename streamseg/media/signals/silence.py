"""Detects silence in an audio stream. While it is audible, only a few packets per interval are decoded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import av
import numpy as np
from av.audio.stream import AudioStream

_MAX_PROBE_INTERVAL_SECONDS = 4.0
_PROBE_PACKET_COUNT = 3  # the first two fill the decoder's overlap buffer and bit reservoir
_MAX_PENDING_COUNT = 2000
_MIN_GAP_SECONDS = 0.25  # a shorter gap between packets is timestamp jitter
_MAX_AUDIO_LAG_SECONDS = 2.0  # by which a multiplexer may send audio after its video
MAX_CONFIRMATION_SECONDS = _MAX_PROBE_INTERVAL_SECONDS + _MAX_AUDIO_LAG_SECONDS
"""By which the report of silence may follow the end of its minimum duration."""


class SilenceChange(NamedTuple):
    """In packet times. The state holds from `time` on, which is certain from `confirmation_time` on."""

    is_start: bool
    time: float
    confirmation_time: float


class _AudioPacket(NamedTuple):
    packet: av.Packet[Any]
    start: float
    end: float


class SilenceDetector:
    """Silence lasts `min_seconds` with every channel's RMS level below `level_dbfs`, or without packets."""

    def __init__(self, level_dbfs: float, min_seconds: float) -> None:
        self._min_power, self._min_seconds = 10 ** (level_dbfs / 10), min_seconds
        self._probe_interval = min(_MAX_PROBE_INTERVAL_SECONDS, min_seconds / 2)
        self._stream: AudioStream | None = None
        self._pending: list[_AudioPacket] = []  # not decoded, and after the last audible packet
        self._quiet_payload = b""
        self._quiet_since: float | None = None
        self._audio_end: float | None = None
        self._video_time: float | None = None
        self._is_silent: bool | None = None  # unknown at first: an earlier connection may have reported it
        self._changes: list[SilenceChange] = []

    def open_stream(self, stream: AudioStream | None) -> None:
        """None means that the container has no audio that can be decoded."""
        self._stream, self._quiet_payload = stream, b""

    def close_stream(self) -> Sequence[SilenceChange]:
        """Returns the remaining changes."""
        self._pending.clear()
        return self._take_changes()

    def add_audio_packet(self, packet: av.Packet[Any], start: float) -> None:
        if self._audio_end is not None and self._video_time is not None:
            gap_end = min(start, self._video_time)
            if gap_end - self._audio_end > _MIN_GAP_SECONDS:
                self._mark_missing(self._audio_end, gap_end)
        self._audio_end = end = start + (packet.duration or 0) * float(packet.time_base)
        self._pending.append(_AudioPacket(packet, start, end))
        if self._quiet_since is not None or self._is_silent is not False:
            self._decode_pending()
        elif (
            abs(end - self._pending[0].start) >= self._probe_interval
            or len(self._pending) >= _MAX_PENDING_COUNT
        ):
            if [self._is_audible(entry.packet) for entry in self._pending[-_PROBE_PACKET_COUNT:]][-1]:
                self._pending.clear()
            else:
                self._decode_pending()

    def advance_video(self, time: float) -> Sequence[SilenceChange]:
        """Call with each video packet's decode time. Returns the changes since the last call."""
        previous_time, self._video_time = self._video_time, time
        if self._stream is None and self._audio_end is None:
            self._mark_audible(time)
        elif self._audio_end is None or previous_time is None:
            self._audio_end = time
        elif time - previous_time > _MAX_AUDIO_LAG_SECONDS:  # the video was missing too
            self._audio_end = max(self._audio_end, time)
        elif time - self._audio_end > _MAX_AUDIO_LAG_SECONDS:
            self._mark_missing(self._audio_end, time - _MAX_AUDIO_LAG_SECONDS)
        return self._take_changes()

    def _take_changes(self) -> Sequence[SilenceChange]:
        changes, self._changes = self._changes, []
        return changes

    def _decode_pending(self) -> None:
        for packet, start, end in self._pending:
            if is_audible := self._is_audible(packet):
                self._mark_audible(start)
            elif is_audible is not None:
                self._mark_quiet(start, end)
        self._pending.clear()

    def _mark_missing(self, start: float, end: float) -> None:
        self._decode_pending()
        self._mark_quiet(start, end)

    def _mark_quiet(self, start: float, end: float) -> None:
        if self._quiet_since is None:
            self._quiet_since = start
        if not self._is_silent and end - self._quiet_since >= self._min_seconds:
            self._is_silent = True
            self._changes.append(
                SilenceChange(True, self._quiet_since, self._quiet_since + self._min_seconds)
            )

    def _mark_audible(self, time: float) -> None:
        if self._is_silent and self._quiet_since is not None and time < self._quiet_since + self._min_seconds:
            return  # a packet that the multiplexer buffered when the audio stopped
        if self._is_silent is not False:
            self._changes.append(SilenceChange(False, time, time))
        self._is_silent, self._quiet_since = False, None

    def _is_audible(self, packet: av.Packet[Any]) -> bool | None:
        """None if `packet` cannot be decoded."""
        assert self._stream
        payload = bytes(packet)
        if payload == self._quiet_payload:  # digital silence repeats one packet
            return False
        try:
            powers = [_compute_max_power(frame) for frame in self._stream.codec_context.decode(packet)]
        except av.FFmpegError, ValueError:
            return None
        if not powers:
            return None
        is_audible = max(powers) >= self._min_power
        self._quiet_payload = b"" if is_audible else payload
        return is_audible


def _compute_max_power(frame: av.AudioFrame) -> float:
    """The variance of the loudest channel, which excludes a DC offset. Full scale is 1."""
    samples = frame.to_ndarray()
    full_scale = 1.0 if samples.dtype.kind == "f" else 2.0 ** (8 * samples.itemsize - 1)
    if not frame.format.is_planar:
        samples = samples.reshape(frame.samples, -1).T
    with np.errstate(all="ignore"):  # damaged packets decode to any value
        centered = samples - samples.sum(axis=1, dtype=np.float32, keepdims=True) / frame.samples
        return float(np.vecdot(centered, centered).max()) / (frame.samples * full_scale**2)
