"""The read position in a media playlist. FFmpeg is given one period of it at a time.

A period is the run of segments that one demuxer can read: FFmpeg's MP4 demuxer ignores a second
initialization section, and discards fragments whose timestamps go back.
"""

import logging
import math
import time
from collections.abc import Mapping
from typing import override

from streamseg.errors import SourceError
from streamseg.media.demux.hls_fetcher import HlsFetcher
from streamseg.media.demux.playlist import Playlist, Segment
from streamseg.media.demux.segment_dates import read_first_packet

_MAX_AUDIO_FAILURE_SECONDS = 2.0
_AUDIO_RETRY_SECONDS = 1.0
_MAX_UPDATE_TARGET_DURATIONS = 1.5  # RFC 8216, 6.2.1
_PROBE_BACKOFF_FACTOR = 10  # times the duration of a failed request, during which the video waited

log = logging.getLogger(__name__)


class Rendition:
    def __init__(self, fetcher: HlsFetcher, url: str, master_variables: Mapping[str, str]) -> None:
        self.fetcher, self._url, self._master_variables = fetcher, url, master_variables
        self.playlist = Playlist()
        self.initialization_section = b""
        self.next_sequence = 0
        self.end_sequence: int | None = 0
        """The first segment after the period, or None while that is unknown."""
        self.elapsed_seconds = 0.0
        """The duration of the period's segments before `next_sequence`."""
        self.is_rendered = False
        self._cached_segment: tuple[Segment, bytes] | None = None

    @property
    def is_exhausted(self) -> bool:
        return self.end_sequence is not None and self.next_sequence >= self.end_sequence

    def fetch_playlist(self) -> Playlist:
        return self.fetcher.fetch_playlist(self._url, self._master_variables)

    def fetch_initialization(self, segment: Segment, base_url: str) -> bytes:
        resource = segment.initialization
        return self.fetcher.fetch_resource(resource, base_url, segment.sequence) if resource else b""

    def fetch_segment(self, segment: Segment) -> bytes:
        """The segment that starts a period may have been fetched to decide on that."""
        if not self._cached_segment or self._cached_segment[0] is not segment:
            data = self.fetcher.fetch_resource(segment.resource, self.playlist.url, segment.sequence)
            self._cached_segment = segment, data
        return self._cached_segment[1]

    def start_period(self, segment: Segment, initialization_section: bytes) -> None:
        self._first, self.initialization_section = segment, initialization_section
        self.next_sequence, self.end_sequence = segment.sequence, None
        self.elapsed_seconds, self.is_rendered = 0.0, False

    def end_period(self) -> None:
        self.end_sequence = self.next_sequence

    def advance_past(self, segment: Segment) -> None:
        self.next_sequence = segment.sequence + 1
        self.elapsed_seconds += segment.duration

    def render_playlist(self, url: str) -> str:
        """The period's segments under `url`, numbered from 0, as FFmpeg aligns renditions by number."""
        segments, self.is_rendered = self._list_period_segments(), True
        first_index = (segments[0].sequence if segments else self.next_sequence) - self._first.sequence
        lines = ["#EXTM3U", f"#EXT-X-TARGETDURATION:{math.ceil(self.playlist.target_duration)}"]
        lines.append(f"#EXT-X-MEDIA-SEQUENCE:{first_index}")
        if self.initialization_section:
            lines.append(f'#EXT-X-MAP:URI="{url}/initialization"')
        for segment in segments:
            entry = [f"#EXTINF:{segment.duration:f},", f"{url}/segment/{segment.sequence}"]
            if (key := segment.resource.key) and key.method == "SAMPLE-AES":  # the demuxer decrypts this
                attributes = f'URI="{url}/key/{segment.sequence}",IV=0x{key.get_iv(segment.sequence).hex()}'
                entry = [f"#EXT-X-KEY:METHOD=SAMPLE-AES,{attributes}", *entry, "#EXT-X-KEY:METHOD=NONE"]
            lines += entry
        if self.end_sequence is not None:
            lines.append("#EXT-X-ENDLIST")
        return "\n".join([*lines, ""])

    def _list_period_segments(self) -> list[Segment]:
        first, segments = self._first, list[Segment]()
        for segment in self.playlist.segments.values():
            if segment.sequence < first.sequence:
                continue
            # The tags that started a period may have left a live playlist before they were read.
            has_unlisted_start = (
                not segments
                and segment.sequence >= self.next_sequence
                and not segment.is_gap
                and (segment.discontinuity_sequence, segment.initialization)
                != (first.discontinuity_sequence, first.initialization)
            )
            is_start = segment.sequence > first.sequence and (segment.starts_period or has_unlisted_start)
            if is_start and self.end_sequence is None and self._can_start_period(segment):
                self.end_sequence = segment.sequence if segments else self.next_sequence
            if self.end_sequence is not None and segment.sequence >= self.end_sequence:
                break
            segments.append(segment)
        if self.playlist.has_ended and self.end_sequence is None:
            self.end_sequence = max(self.playlist.segments, default=-1) + 1
        return segments

    def _can_start_period(self, segment: Segment) -> bool:
        return True


class VideoRendition(Rendition):
    """An MPEG-TS period continues past a discontinuity until a keyframe, which a new decoder needs."""

    def __init__(self, fetcher: HlsFetcher, url: str, master_variables: Mapping[str, str]) -> None:
        super().__init__(fetcher, url, master_variables)
        self._probed_segment: tuple[Segment, bytes] | None = None

    def is_past_discontinuity(self, segment: Segment) -> bool:
        return segment.discontinuity_sequence > self._first.discontinuity_sequence

    def probe_video(self) -> bool:
        """False if a segment can be read and has no video packet."""
        segments = self.playlist.segments.values()
        ordered = iter(segments) if self.playlist.has_ended else reversed(segments)
        if (segment := next((s for s in ordered if not s.is_gap), None)) is None:
            return True
        try:
            initialization_section = self.fetch_initialization(segment, self.playlist.url)
            return read_first_packet(initialization_section, self.fetch_segment(segment)).pts is not None
        except SourceError:
            return True

    @override
    def fetch_segment(self, segment: Segment) -> bytes:
        match self._probed_segment:
            case probed, data if (probed.sequence, probed.resource) == (segment.sequence, segment.resource):
                return data
        return super().fetch_segment(segment)

    @override
    def _can_start_period(self, segment: Segment) -> bool:
        if segment.initialization or self._first.initialization:
            return True
        if segment.sequence < self.next_sequence:  # this period has read it
            return False
        try:
            data = self.fetcher.fetch_resource(segment.resource, self.playlist.url, segment.sequence)
        except SourceError:  # reported when the segment is due
            return True
        self._probed_segment, packet = (segment, data), read_first_packet(b"", data)
        return packet.is_keyframe or packet.pts is None


class AudioRendition(Rendition):
    """FFmpeg withholds video while it waits for audio, so unavailable audio ends its period early."""

    def __init__(self, fetcher: HlsFetcher, url: str, master_variables: Mapping[str, str]) -> None:
        super().__init__(fetcher, url, master_variables)
        self._prefetched: tuple[Segment, bytes] | None = None
        self._failure_start: float | None = None
        self._delivery_time = self._next_probe_time = 0.0

    def join_period(self, video: Playlist, video_segment: Segment) -> bool:
        """Start a period at `video_segment`. Returns False if the audio is unavailable there."""
        if not self._prefetched:
            self._prefetch(video, video_segment, _AUDIO_RETRY_SECONDS)
        prefetched, self._prefetched, self.elapsed_seconds = self._prefetched, None, 0.0
        if prefetched:
            self.start_period(*prefetched)
            self._delivery_time = time.monotonic()
        else:
            self.end_period()
        return bool(prefetched)

    def probe_recovery(self, video: Playlist, video_segment: Segment) -> bool:
        """Whether `join_period` would succeed."""
        if (start_time := time.monotonic()) >= self._next_probe_time:
            self._prefetch(video, video_segment, 0.0)
            if (seconds := time.monotonic() - start_time) > _AUDIO_RETRY_SECONDS:
                self._next_probe_time = time.monotonic() + _PROBE_BACKOFF_FACTOR * seconds
        return bool(self._prefetched)

    def reload_playlist(self) -> None:
        try:
            self.playlist = self.fetch_playlist()
        except SourceError as error:
            self._record_failure(error, time.monotonic())
        segments, target_duration = self.playlist.segments.values(), self.playlist.target_duration
        is_overdue = time.monotonic() - self._delivery_time > _MAX_UPDATE_TARGET_DURATIONS * target_duration
        if is_overdue and all(
            segment.is_gap or segment.sequence < self.next_sequence for segment in segments
        ):
            self.end_period()

    def load_segment(self, segment: Segment) -> bytes:
        self.advance_past(segment)
        if segment.is_gap:
            return b""
        request_time = time.monotonic()
        try:
            data = self.fetch_segment(segment)
        except SourceError as error:
            self._record_failure(error, request_time)
            return b""
        self._failure_start, self._delivery_time = None, time.monotonic()
        return data

    def _record_failure(self, cause: SourceError, request_time: float) -> None:
        if self._failure_start is None:
            self._failure_start = request_time
            log.warning("HLS audio could not be read, so the video continues without it: %s", cause)
        if time.monotonic() - self._failure_start > _MAX_AUDIO_FAILURE_SECONDS:
            self.end_period()

    def _prefetch(self, video: Playlist, video_segment: Segment, retry_seconds: float) -> None:
        """FFmpeg fails to open a period whose audio has no data."""
        request_time, self.fetcher.retry_seconds = time.monotonic(), retry_seconds
        try:
            if not self.playlist.has_ended:
                self.playlist = self.fetch_playlist()
            if (segment := self._find_segment(video, video_segment)) and not segment.is_gap:
                self.fetch_segment(segment)
                self._prefetched = segment, self.fetch_initialization(segment, self.playlist.url)
        except SourceError as error:
            self._record_failure(error, request_time)
        finally:
            self.fetcher.retry_seconds = _AUDIO_RETRY_SECONDS

    def _find_segment(self, video: Playlist, video_segment: Segment) -> Segment | None:
        """The unread segment that plays with `video_segment`. Their sequence numbers need not match."""
        segments = self.playlist.segments
        if not segments:
            return None
        start_seconds, discontinuity = video_segment.start_seconds, video_segment.discontinuity_sequence
        if not video.has_ended and min(segments) != min(video.segments):
            start_seconds += self.playlist.duration - video.duration  # live playlists end at the same time
        matches = [
            segment for segment in segments.values() if segment.discontinuity_sequence == discontinuity
        ]
        nearest = min(matches or segments.values(), key=lambda s: abs(s.start_seconds - start_seconds))
        if matches and matches[0].starts_period and video_segment.starts_period:
            nearest = matches[0]
        return segments.get(max(nearest.sequence, self.next_sequence))
