"""Selects the packets of one stream's clips, from its conditions. It does no I/O."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from streamseg.core.events import ConditionEnd, ConditionStart, Event, StreamDown, StreamEnd
from streamseg.core.settings import Settings
from streamseg.core.stats import StreamStats
from streamseg.imaging.downscaling import FrameSample
from streamseg.media.record.lookahead import PacketLookahead
from streamseg.media.record.mp4 import CopiedPacket
from streamseg.media.record.ring_buffer import PacketRingBuffer
from streamseg.runtime.recording.clip_muxer import ClipFile, ClipMuxer

_SUBMIT_INTERVAL_SECONDS = 0.5
_SAMPLING_MARGIN_SECONDS = 2.0  # packets lead their frames, and a frame may follow skipped ones


@dataclass(slots=True)
class _Incident:
    start: ConditionStart
    offset: float
    end_time: float
    """The event time up to which it needs video."""


@dataclass(slots=True)
class _OpenClip:
    file: ClipFile
    keyframe: CopiedPacket
    packets: list[CopiedPacket]
    """Those not yet submitted."""
    incidents: dict[str, _Incident] = field(default_factory=dict)
    submit_time: float = -math.inf


class Recorder:
    """Conditions that overlap share a clip. The caller holds the session's lock, except for `connect`."""

    def __init__(self, settings: Settings, stats: StreamStats, writer: ClipMuxer) -> None:
        self._settings, self._stats, self._writer = settings, stats, writer
        self._buffer = PacketRingBuffer(settings.record_before)
        self._lookahead = PacketLookahead(is_live=False)
        self._clips: list[_OpenClip] = []
        self._time, self._size = 0.0, (0, 0)

    def connect(self, *, is_live: bool) -> PacketLookahead:
        """Return the packet consumer for a new connection."""
        self._writer.enable_retention()
        self._lookahead = PacketLookahead(is_live=is_live)
        return self._lookahead

    def advance_to_frame(self, sample: FrameSample, size: tuple[int, int], max_latency: float) -> None:
        """Call it before each sample is analysed. A condition may start `max_latency` seconds before it."""
        event_time = sample.position.time
        self._buffer.max_seconds = self._settings.record_before + max_latency + _SAMPLING_MARGIN_SECONDS
        packets, has_gap = self._lookahead.take_packets(sample.timestamp, event_time)
        self._time, self._size = event_time, size
        if has_gap:
            for clip in self._clips:
                self._writer.record_drop(clip.file.stats, "the analysis is too far behind the demuxer")
            self.close_clips()
        for packet in packets:
            if self._clips and packet.format is not self._clips[0].keyframe.format:
                self.close_clips()
            self._buffer.append_packet(packet)
            for clip in self._clips:
                clip.packets.append(packet)
        for clip in self._clips.copy():
            is_complete = all(incident.end_time <= event_time for incident in clip.incidents.values())
            is_last = is_complete or clip.file.has_failed
            if is_last or event_time >= clip.submit_time + _SUBMIT_INTERVAL_SECONDS:
                self._submit_packets(clip, is_last=is_last)

    def handle_events(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, ConditionStart):
                self._start_incident(event)
            elif isinstance(event, ConditionEnd):
                self._end_incident(event)
            elif isinstance(event, StreamDown | StreamEnd):
                self.close_clips()

    def close_clips(self) -> None:
        """Finish the open clips and empty the buffer, as the next packets will not continue them."""
        for clip in self._clips.copy():
            self._submit_packets(clip, is_last=True)
        self._buffer.clear()

    def _start_incident(self, event: ConditionStart) -> None:
        settings, incident_id = self._settings, f"{event.epoch}-{event.seq}"
        time_offset = self._lookahead.offset or 0.0
        start_time = event.time - time_offset
        if not (packets := self._buffer.list_packets(start_time - settings.record_before)):
            self._writer.record_drop(self._stats, "the packet buffer has no keyframe")
            return
        start_time = max(start_time, packets[0].pts)
        for clip in self._clips:
            is_covered = clip.keyframe.pts <= packets[0].pts
            first_offset = next(iter(clip.incidents.values())).offset
            has_capacity = start_time - clip.keyframe.pts < first_offset + settings.record_max
            if is_covered and has_capacity and not clip.file.has_failed:
                break
        else:
            path = self._writer.store.get_path(event.stream, incident_id)
            clip = _OpenClip(ClipFile(self._stats, path, self._size), packets[0], packets)
            self._clips.append(clip)
        clip.incidents[incident_id] = _Incident(
            event, round(start_time - clip.keyframe.pts, 3), start_time + time_offset + settings.record_max
        )

    def _end_incident(self, event: ConditionEnd) -> None:
        for clip in self._clips:
            for incident in clip.incidents.values():
                if (incident.start.condition, incident.start.zone) == (event.condition, event.zone):
                    incident.end_time = min(incident.end_time, event.time + self._settings.record_after)

    def _submit_packets(self, clip: _OpenClip, *, is_last: bool) -> None:
        offsets = {incident_id: incident.offset for incident_id, incident in clip.incidents.items()}
        self._writer.submit_packets(clip.file, clip.packets, offsets, is_last=is_last)
        clip.packets, clip.submit_time = [], self._time
        if is_last:
            self._clips = [other for other in self._clips if other is not clip]
