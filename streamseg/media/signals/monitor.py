"""Finds silence and cues on the demux thread, and holds them until the analysis reaches their frames."""

import math
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Stream

from streamseg.config.profiles import get_profile
from streamseg.core.detector import ConditionChange
from streamseg.core.events import Cue, FramePosition
from streamseg.core.settings import Settings
from streamseg.core.source_signals import SourceEvent, SourceSignal
from streamseg.media.demux.container import list_video_streams
from streamseg.media.demux.packet_clock import PacketClock, PacketTimes
from streamseg.media.demux.programs import filter_selected
from streamseg.media.signals.scte35 import (
    PTS_MODULUS,
    TICKS_PER_SECOND,
    CueMessage,
    RepetitionFilter,
    parse_section,
)
from streamseg.media.signals.silence import MAX_CONFIRMATION_SECONDS, SilenceChange
from streamseg.media.signals.tracks import MultitrackSilenceDetector, select_tracks, validate_track_numbers

_MAX_QUEUE_LENGTH = 10_000
_HISTORY_MARGIN_SECONDS = 30.0
_TOLERANCE_SECONDS = 0.0101  # not a multiple of a frame period, so that rounding never selects the frame
_MAX_REORDER_SECONDS = _MAX_AUDIO_STEP_SECONDS = 1.0


class _QueuedSignal(NamedTuple):
    decode_time: float
    """That of the video packet with which it was queued."""
    due_time: float
    time: float
    """The start or end of silence, or the splice point."""
    content: SilenceChange | CueMessage


class SignalMonitor:
    """A `PacketConsumer` for one connection.

    A signal is released only by a frame whose packet was demuxed after it was found. The result therefore
    does not depend on how far the demuxer is ahead.
    """

    def __init__(self, settings: Settings, *, is_live: bool) -> None:
        self._lock, self._clock = threading.Lock(), PacketClock(is_live=is_live)
        self._silence = MultitrackSilenceDetector(settings.silence_level, settings.silence_after)
        self._detects_silence = get_profile(settings.profile).detects_silence
        self._track_numbers = settings.audio_tracks
        self.max_latency = (settings.silence_after + MAX_CONFIRMATION_SECONDS) * self._detects_silence
        """As in `Stage`."""
        self._is_first_container, self._is_active = True, False
        self._repetitions = RepetitionFilter()
        self._messages: deque[CueMessage] = deque(maxlen=_MAX_QUEUE_LENGTH)  # await the next video packet
        self._queue: deque[_QueuedSignal] = deque(maxlen=_MAX_QUEUE_LENGTH)
        self._decode_time = 0.0
        # By stream index: the source's timestamp of the latest audio packet, and its packet time.
        self._last_audio: dict[int, tuple[float, float]] = {}
        # The remaining attributes belong to the analysis thread.
        self._history_seconds = self.max_latency + _HISTORY_MARGIN_SECONDS
        self._history: deque[FramePosition] = deque()
        self._first_time: float | None = None
        self._released: list[_QueuedSignal] = []

    def open_container(self, container: InputContainer) -> Iterable[Stream]:
        video = list_video_streams(container)[0]
        tracks = self._select_tracks(container) if self._detects_silence else []
        self._video_index, self._audio_indices = video.index, {track.index for track in tracks}
        self._silence.open_tracks(tracks)
        with self._lock:
            self._clock.open_container(container, video)
        # A remultiplexer may relabel SCTE-35 as private data, so `parse_section` identifies it.
        data = filter_selected(container.streams.data) if container.format.name in ("mpegts", "hls") else []
        self._is_active |= self._detects_silence or bool(data)
        return [video, *tracks, *data] if self._is_active else []

    def consume_packet(self, packet: av.Packet[Any]) -> None:
        if packet.stream_index == self._video_index:
            with self._lock:
                times = self._clock.add_video_packet(packet)
                self._decode_time = times.decode
                self._queue_changes(self._silence.advance_video(times.decode))
                while self._messages:
                    self._queue_message(self._messages.popleft(), packet.pts or 0, times)
        elif packet.stream_index in self._audio_indices:
            self._silence.add_audio_packet(packet, self._assign_audio_time(packet))
        else:
            self._messages += parse_section(bytes(packet))

    def close_container(self) -> None:
        with self._lock:
            self._queue_changes(self._silence.close_tracks(), _TOLERANCE_SECONDS)

    def take_signals(
        self, timestamp: float | None, position: FramePosition, skipped: Sequence[FramePosition]
    ) -> list[SourceSignal]:
        """Return the signals up to the frame at `position`, which has the source's `timestamp`."""
        if not self._is_active:  # as for most cameras
            return []
        history = self._history
        history += (*skipped, position)
        if self._first_time is None:
            self._first_time = history[0].time
        with self._lock:
            times = self._clock.synchronize_frame(timestamp, position.time)
        decode_time = times.decode if times else position.time - self._get_offset() - _MAX_REORDER_SECONDS
        signals = self._release_signals(decode_time)
        while len(history) > 1 and history[1].time < position.time - self._history_seconds:
            history.popleft()
        return signals

    def take_remaining_signals(self) -> list[SourceSignal]:
        """Call after the last frame of a source that was demuxed to its end."""
        return self._release_signals(math.inf) if self._history else []

    def _select_tracks(self, container: InputContainer) -> list[AudioStream]:
        tracks = filter_selected(container.streams.audio)
        if self._is_first_container:  # an insert after a splice may have fewer tracks
            validate_track_numbers(tracks, self._track_numbers or ())
        self._is_first_container = False
        return select_tracks(tracks, self._track_numbers)

    def _assign_audio_time(self, packet: av.Packet[Any]) -> float:
        if packet.pts is None:
            return self._decode_time
        timestamp = packet.pts * float(packet.time_base)
        if (time := self._clock.convert_timestamp(timestamp)) is None:  # as at a splice
            last_timestamp, last_time = self._last_audio.get(packet.stream_index, (math.inf, 0.0))
            step = timestamp - last_timestamp
            time = last_time + step if 0 <= step < _MAX_AUDIO_STEP_SECONDS else self._decode_time
        self._last_audio[packet.stream_index] = timestamp, time
        return time

    def _queue_changes(self, changes: Sequence[SilenceChange], delay: float = 0.0) -> None:
        for change in changes:
            decode_time = self._decode_time + delay
            self._queue.append(_QueuedSignal(decode_time, change.confirmation_time, change.time, change))

    def _queue_message(self, message: CueMessage, video_pts: int, times: PacketTimes) -> None:
        splice_time = times.display
        if message.pts is not None:
            lead_ticks = (message.pts - video_pts + PTS_MODULUS // 2) % PTS_MODULUS - PTS_MODULUS // 2
            splice_time += lead_ticks / TICKS_PER_SECOND
        if self._repetitions.register_message(message, times.decode, splice_time):
            self._queue.append(_QueuedSignal(times.decode, times.display, splice_time, message))

    def _get_offset(self) -> float:
        return self._clock.offset or 0.0

    def _release_signals(self, decode_time: float) -> list[SourceSignal]:
        with self._lock:
            while self._queue and self._queue[0].decode_time <= decode_time:
                self._released.append(self._queue.popleft())
        if not self._released:
            return []
        assert self._first_time is not None
        offset = self._get_offset()
        now, first_time = self._history[-1].time - offset, self._first_time - offset - _TOLERANCE_SECONDS
        due = [entry for entry in self._released if entry.due_time <= now + _TOLERANCE_SECONDS]
        self._released = [entry for entry in self._released if entry.due_time > now + _TOLERANCE_SECONDS]
        signals: list[SourceSignal] = []
        for _, due_time, time, content in due:
            if isinstance(content, SilenceChange):
                if due_time < first_time:  # only the last change before the first frame applies
                    signals = [signal for signal in signals if isinstance(signal, SourceEvent)]
                signals.append(ConditionChange("silence", content.is_start, self._find_frame(time + offset)))
            elif max(due_time, time) >= first_time:
                signals.append(_create_cue(content, self._find_frame(due_time + offset), time + offset))
        return signals

    def _find_frame(self, event_time: float) -> FramePosition:
        """The frame that is displayed at `event_time`, or the oldest one."""
        index = bisect_right(self._history, event_time + _TOLERANCE_SECONDS, key=attrgetter("time"))
        return self._history[max(0, index - 1)]


def _create_cue(message: CueMessage, position: FramePosition, splice_time: float) -> SourceEvent:
    """`position` is the frame that follows `message`. `splice_time` is an event time."""
    pts = message.pts
    fields = {
        "splice_time": position.time if pts is None else round(splice_time, 6),
        "immediate": pts is None and not message.cancelled,
        "command": message.command,
        "id": message.id,
        "direction": message.direction,
        "duration": message.duration,
        "cancelled": message.cancelled,
        "segmentation_type": message.segmentation_type,
    }
    return SourceEvent(Cue, position if pts is None else position._replace(pts=pts), fields)
