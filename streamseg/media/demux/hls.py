"""Serves everything that FFmpeg's HLS demuxer opens, so that no failure is silent or fatal."""

from io import BytesIO

from streamseg.core.settings import Settings
from streamseg.errors import SourceError
from streamseg.media.demux.cue_registration import register_cue_streams
from streamseg.media.demux.hls_fetcher import HlsFetcher
from streamseg.media.demux.hls_renditions import AudioRendition, Rendition, VideoRendition
from streamseg.media.demux.http_client import HttpClient
from streamseg.media.demux.inputs import DemuxerInput, UnsupportedSourceError
from streamseg.media.demux.playlist import Attributes, Playlist, PlaylistCursor, Segment
from streamseg.media.demux.segment_dates import SegmentDates, read_first_packet

_MAX_CONSECUTIVE_FAILURES = 3
_MAX_VARIANT_ATTEMPTS = 16
_LIVE_START_SEGMENTS = 3  # RFC 8216, 6.3.3
_ALIGNMENT_TOLERANCE_SECONDS = 0.1
_URL_PREFIX = "http://hls.invalid/"  # never requested: FFmpeg checks the scheme, then calls `open_url`
_OPTIONS = {
    "protocol_whitelist": "none",
    "live_start_index": "0",
    "extension_picky": "0",
    # FFmpeg's connection reuse works only with its own HTTP client, and can abort the process.
    "http_persistent": "0",
    "http_multiple": "0",
}


class HlsLoader:
    """`open_url` is PyAV's `io_open`. It cannot raise through FFmpeg, so a failure sets `error`.

    `playlist` is the source's. `client` is None if it is a local file.
    """

    def __init__(
        self, client: HttpClient | None, playlist: Playlist, settings: Settings, cursor: PlaylistCursor
    ) -> None:
        self._cursor = cursor
        cursor.connection_count += 1
        cursor.is_live |= bool(settings.live and client)
        self._connection_number = cursor.connection_count
        self.error: SourceError | None = None
        self.start_seconds = 0.0
        """The duration of the missing segments at the start of a recording."""
        self.segment_dates = SegmentDates()
        self._has_stopped = self._has_video = False
        self._missing_count = self._consecutive_failures = 0
        self._video_seconds = self._missing_seconds = self._last_midpoint_seconds = 0.0
        self._gap_before_period = 0.0, 0.0
        fetcher = HlsFetcher(client)
        variant, self._video = self._select_variant(fetcher, playlist)
        self._audio = [
            AudioRendition(
                HlsFetcher(client), fetcher.resolve_uri(audio["URI"], playlist.url), playlist.variables
            )
            for audio in playlist.select_audio_renditions(variant, max(settings.audio_tracks or [0]))
        ]
        playlist = self._video.playlist
        cursor.update_playlist(playlist, lambda segment: self._fetch_checksum(segment, playlist.url))
        self.duration = None if self.is_live else playlist.duration or None
        has_periods = any(segment.starts_period for segment in playlist.segments.values())
        self.is_continuous = not (self.is_live or has_periods)
        """Whether every timestamp step is elapsed time, however long."""

    @property
    def is_live(self) -> bool:
        return self._cursor.is_live

    @property
    def has_period_end(self) -> bool:
        """False while a live playlist may extend the period."""
        return self._video.end_sequence is not None

    def take_gap(self) -> tuple[float, float]:
        """A time in the last video segment before this period, and the duration that is missing after it."""
        gap, self._gap_before_period = self._gap_before_period, (0.0, 0.0)
        return gap

    def _select_variant(self, fetcher: HlsFetcher, source: Playlist) -> tuple[Attributes, VideoRendition]:
        """The best variant that has a readable playlist and video."""
        if not source.variants:
            video = VideoRendition(fetcher, source.url, source.variables)
            video.playlist = source
            return {}, video
        variants, errors, fallback = source.rank_variants()[:_MAX_VARIANT_ATTEMPTS], [], None
        for index, variant in enumerate(variants):
            video = VideoRendition(fetcher, fetcher.resolve_uri(variant["URI"], source.url), source.variables)
            try:
                video.playlist = video.fetch_playlist()
            except UnsupportedSourceError:
                raise
            except SourceError as error:
                errors.append(error)
                continue
            if "RESOLUTION" in variant or len(variants) == 1 or video.probe_video():
                self._cursor.set_variant(index)
                return variant, video
            fallback = fallback or (variant, video)  # a later period may have video
        if errors or not fallback:
            raise errors[0]
        return fallback

    def create_first_input(self) -> DemuxerInput:
        playlist, sequence = self._video.playlist, self._cursor.next_sequence
        if not playlist.has_ended:
            sequence = max(sequence, max(playlist.segments, default=0) + 1 - _LIVE_START_SEGMENTS)
        if demuxer_input := self._create_input(sequence):
            return demuxer_input
        if self.error:
            raise self.error
        has_ended = playlist.has_ended and self.is_live
        raise SourceError("the live playlist has ended" if has_ended else "the playlist has no new segment")

    def create_next_input(self) -> DemuxerInput | None:
        """Call when a period has been demuxed. Returns None if it was the last."""
        sequence = self._video.end_sequence
        return None if self._has_stopped or sequence is None else self._create_input(sequence)

    def _create_input(self, first_sequence: int) -> DemuxerInput | None:
        video, playlist = self._video, self._video.playlist
        segments = (s for s in playlist.segments.values() if s.sequence >= first_sequence and not s.is_gap)
        if (segment := next(filter(self._prefetch_or_skip, segments), None)) is None:
            return None
        self._gap_before_period = (
            self._last_midpoint_seconds,
            self._gap_before_period[1] + self._missing_seconds,
        )
        self._missing_seconds = 0.0
        try:
            video.start_period(segment, video.fetch_initialization(segment, playlist.url))
        except SourceError as error:
            raise SourceError(f"an initialization section could not be read: {error}") from None
        self.segment_dates.is_mp4 = bool(video.initialization_section)
        lines = [
            f'#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="audio",NAME="{index}",URI="{_URL_PREFIX}{index}"'
            for index, audio in enumerate(self._audio, 1)
            if audio.join_period(playlist, segment)
        ]
        lines = ["#EXTM3U", *lines, '#EXT-X-STREAM-INF:BANDWIDTH=1,AUDIO="audio"', f"{_URL_PREFIX}0", ""]
        return DemuxerInput(BytesIO("\n".join(lines).encode()), _OPTIONS, "hls", lambda: self.error, self)

    def _prefetch_or_skip(self, segment: Segment) -> bool:
        """Return False if `segment` is missing. FFmpeg fails to open a period that has no data."""
        if not (self.is_live or self.is_continuous):
            try:
                self._video.fetch_segment(segment)
            except SourceError as error:
                self._skip_segment(segment, error)
                return False
        return True

    def open_url(self, url: str, _flags: int, _options: dict[str, str]) -> BytesIO:
        index, *path = url.removeprefix(_URL_PREFIX).split("/")
        rendition = [self._video, *self._audio][int(index)]
        if self._cursor.connection_count != self._connection_number:  # this connection was abandoned
            self._has_stopped = True
        is_past_video = self._video.is_exhausted and self._has_reached(rendition, self._video)
        if self._has_stopped or is_past_video:
            rendition.end_period()
        try:
            data = self._load_path(rendition, path)
        except SourceError as error:
            self.error, self._has_stopped, data = self.error or error, True, b""
            rendition.end_period()
        return BytesIO(data if path else rendition.render_playlist(url).encode())

    @staticmethod
    def _has_reached(rendition: Rendition, other: Rendition) -> bool:
        return rendition.elapsed_seconds >= other.elapsed_seconds - _ALIGNMENT_TOLERANCE_SECONDS

    def _load_path(self, rendition: Rendition, path: list[str]) -> bytes:
        segments = rendition.playlist.segments
        match path:
            case [] if rendition.is_rendered and rendition.end_sequence is None:
                if isinstance(rendition, AudioRendition):
                    rendition.reload_playlist()
                else:
                    self._reload_video()
            case ["initialization"]:
                return rendition.initialization_section
            case _ if rendition.is_exhausted:  # FFmpeg may have listed segments beyond the period's end
                pass
            case ["key", sequence] if key := segments[int(sequence)].resource.key:
                return rendition.fetcher.fetch_key(key, rendition.playlist.url)
            case ["segment", sequence]:
                if isinstance(rendition, AudioRendition):
                    return rendition.load_segment(segments[int(sequence)])
                return b"".join(register_cue_streams([self._load_video(segments[int(sequence)])]))
        return b""

    def _reload_video(self) -> None:
        playlist = self._video.fetch_playlist()
        if self._cursor.connection_count != self._connection_number:
            raise SourceError("the connection was replaced")
        if self._cursor.update_playlist(
            playlist, lambda segment: self._fetch_checksum(segment, playlist.url)
        ):
            raise SourceError("the playlist was restarted")
        self._video.playlist = playlist

    def _fetch_checksum(self, segment: Segment, base_url: str) -> int:
        data = self._video.fetcher.fetch_resource(segment.resource, base_url, segment.sequence)
        return read_first_packet(self._video.fetch_initialization(segment, base_url), data).checksum

    def _load_video(self, segment: Segment) -> bytes:
        video, data = self._video, b""
        if self.is_live:
            self._cursor.next_sequence = segment.sequence + 1
        try:
            data = b"" if segment.is_gap else video.fetch_segment(segment)
        except SourceError as error:
            self._skip_segment(segment, error)
            if not self.is_continuous:  # the next period's first timestamp locates the gap
                video.advance_past(segment)
                video.end_period()
                return b""
        if data:
            packet = read_first_packet(video.initialization_section, data)
            if packet.is_keyframe and video.elapsed_seconds and self._needs_new_demuxer(segment):
                video.end_period()
                return b""
            self._consecutive_failures = 0
            if packet.pts is not None:
                self._last_midpoint_seconds = self._video_seconds + segment.duration / 2
                self._has_video, self._video_seconds = True, self._video_seconds + segment.duration
            self._cursor.record_checksum(segment.sequence, packet.checksum)
            self.segment_dates.add_segment(packet.pts, segment.utc)
        video.advance_past(segment)
        return data

    def _needs_new_demuxer(self, segment: Segment) -> bool:
        """A demuxer cannot change its codec, or add an audio rendition that has recovered."""
        video = self._video
        return video.is_past_discontinuity(segment) or any(
            audio.is_exhausted
            and self._has_reached(video, audio)
            and audio.probe_recovery(video.playlist, segment)
            for audio in self._audio
        )

    def _skip_segment(self, segment: Segment, cause: SourceError) -> None:
        """Record a missing segment. Raises if the stream is live, or after too many consecutive failures."""
        self._missing_count += 1
        self._consecutive_failures += 1
        others = f", nor {self._missing_count - 1} before it" if self._missing_count > 1 else ""
        self.error = SourceError(f"segment {segment.sequence} could not be read{others}: {cause}")
        if self.is_live or self._consecutive_failures >= _MAX_CONSECUTIVE_FAILURES:
            raise self.error
        self._video_seconds += segment.duration
        if not self._has_video:
            self.start_seconds += segment.duration
        elif not self.is_continuous:
            self._missing_seconds += segment.duration
