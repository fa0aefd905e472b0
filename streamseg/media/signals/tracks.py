"""Selects the audio tracks that are measured, and combines their silence."""

from collections.abc import Sequence
from itertools import zip_longest
from operator import attrgetter
from typing import Any

import av
from av.audio.stream import AudioStream
from av.stream import Disposition

from streamseg.errors import SourceError
from streamseg.media.signals.silence import SilenceChange, SilenceDetector

_SECONDARY_SERVICES = (
    Disposition.comment
    | Disposition.descriptions
    | Disposition.hearing_impaired
    | Disposition.visual_impaired
)


def select_tracks(tracks: Sequence[AudioStream], numbers: Sequence[int] | None) -> list[AudioStream]:
    """The decodable tracks that have these `numbers`, counted from 1. For None, those of the main service.

    Sound in another language or in a commentary must not mask the silence of the main service.
    """
    decodable = [track for track in tracks if track.codec_context]
    if numbers is not None:
        return [track for number, track in enumerate(tracks, 1) if number in numbers and track in decodable]
    candidates = [track for track in decodable if not track.disposition & _SECONDARY_SERVICES] or decodable
    candidates.sort(key=lambda track: not track.disposition & Disposition.default)
    main_language = _get_language(candidates[0]) if candidates else None
    return [
        track for track in candidates if not main_language or _get_language(track) in (main_language, None)
    ]


def validate_track_numbers(tracks: Sequence[AudioStream], numbers: Sequence[int]) -> None:
    for number in numbers:
        if number > len(tracks):
            raise SourceError(f"has no audio track {number} for audio_tracks; it has {len(tracks)}")
        if not tracks[number - 1].codec_context:
            raise SourceError(f"its audio track {number}, which audio_tracks selects, has no decoder")


def _get_language(track: AudioStream) -> str | None:
    return None if track.language == "und" else track.language


class MultitrackSilenceDetector:
    """Reports the time during which every track is silent."""

    def __init__(self, level_dbfs: float, min_seconds: float) -> None:
        self._level_dbfs, self._min_seconds = level_dbfs, min_seconds
        self._detectors = [SilenceDetector(level_dbfs, min_seconds)]
        self._detectors_by_stream_index: dict[int, SilenceDetector] = {}
        self._track_changes: dict[SilenceDetector, SilenceChange] = {}  # the latest of each
        self._last_change: SilenceChange | None = None

    def open_tracks(self, tracks: Sequence[AudioStream]) -> None:
        """A track that an earlier container had, and that `tracks` lacks, counts as silent."""
        while len(self._detectors) < len(tracks):
            self._detectors.append(SilenceDetector(self._level_dbfs, self._min_seconds))
        for detector, track in zip_longest(self._detectors, tracks):
            detector.open_stream(track)
        self._detectors_by_stream_index = dict(zip((t.index for t in tracks), self._detectors, strict=False))

    def close_tracks(self) -> list[SilenceChange]:
        """Returns the remaining changes."""
        return self._combine_changes([detector.close_stream() for detector in self._detectors])

    def add_audio_packet(self, packet: av.Packet[Any], start: float) -> None:
        self._detectors_by_stream_index[packet.stream_index].add_audio_packet(packet, start)

    def advance_video(self, time: float) -> list[SilenceChange]:
        """Call with each video packet's decode time. Returns the changes since the last call."""
        return self._combine_changes([detector.advance_video(time) for detector in self._detectors])

    def _combine_changes(self, changes_by_track: Sequence[Sequence[SilenceChange]]) -> list[SilenceChange]:
        entries = [
            (change, detector)
            for detector, changes in zip(self._detectors, changes_by_track, strict=True)
            for change in changes
        ]
        combined = []
        for change, detector in sorted(entries, key=lambda entry: entry[0].confirmation_time):
            self._track_changes[detector] = change
            last = self._last_change
            if last and last.is_start == change.is_start:
                continue
            if change.is_start:
                starts = [start for start in self._track_changes.values() if start.is_start]
                if len(starts) < len(self._detectors):
                    continue
                change = max(starts, key=attrgetter("time"))
            elif (
                last and change.time < last.confirmation_time
            ):  # this track is multiplexed later than another
                change = SilenceChange(False, last.confirmation_time, last.confirmation_time)
            self._last_change = change
            combined.append(change)
        return combined
