"""Fetches everything that FFmpeg's HLS demuxer opens, so that no failure is silent or fatal."""

import time
from io import BytesIO

lazy from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
lazy from cryptography.hazmat.primitives.padding import PKCS7

from streamseg.errors import SourceError
from streamseg.media.demux.http_client import HttpClient, iter_body, join_chunks
from streamseg.media.demux.playlist import (
    END_TAG,
    MediaPlaylist,
    PlaylistCursor,
    parse_media_playlist,
    select_variant,
)
from streamseg.media.demux.segment_dates import SegmentDates

_RETRY_DELAYS_SECONDS = (0.2, 0.8)
_MAX_CONSECUTIVE_FAILURES = 3
_ENCRYPTED_PREFIX = "crypto+"


class HlsLoader:
    """`open_url` is PyAV's `io_open`. It cannot raise through FFmpeg, so a failure sets `error`."""

    def __init__(
        self, client: HttpClient, body: bytes, base_url: str, cursor: PlaylistCursor, *, is_live: bool
    ) -> None:
        self._client, self._cursor = client, cursor
        cursor.connection_count += 1
        cursor.is_live |= is_live
        self._connection_number = cursor.connection_count
        self.error: SourceError | None = None
        self.start_seconds = 0.0
        """The duration of the missing segments at the start of a recording."""
        self.segment_dates = SegmentDates()
        self._has_stopped = self._has_video = False
        self._missing_count = self._consecutive_failures = 0
        text = _decode_text(body)
        if variant := select_variant(text, base_url):
            self.master_text, self._video_url = variant
            self._video = self._fetch_playlist(self._video_url)
        else:
            self._video_url, self._video = base_url.partition("#")[0], parse_media_playlist(text, base_url)
            self.master_text = f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{self._video_url}\n"
        self._is_video_prefetched = True
        self._audio_playlists: dict[str, MediaPlaylist] = {}
        cursor.update_playlist(self._video)
        if max(self._video.segments, default=-1) < cursor.next_sequence:
            has_ended = self._video.has_ended and cursor.is_live
            raise SourceError(
                "the live playlist has ended" if has_ended else "the playlist has no new segment"
            )

    @property
    def is_live(self) -> bool:
        return self._cursor.is_live

    @property
    def is_continuous(self) -> bool:
        """Whether every timestamp step is elapsed time, however long."""
        return not self.is_live and not self._video.has_discontinuities

    def open_url(self, url: str, _flags: int, options: dict[str, str]) -> BytesIO:
        if self._cursor.connection_count != self._connection_number:  # this connection was abandoned
            self._has_stopped = True
        is_playlist = url == self._video_url or f'URI="{url}"' in self.master_text
        if not self._has_stopped:
            try:
                return BytesIO(self._load_playlist(url) if is_playlist else self._load_media(url, options))
            except SourceError as error:
                self.error, self._has_stopped = self.error or error, True
        if not is_playlist:
            return BytesIO()
        playlist = self._video if url == self._video_url else self._audio_playlists.get(url, MediaPlaylist())
        return BytesIO(f"{playlist.text}{END_TAG}\n".encode())

    def _load_playlist(self, url: str) -> bytes:
        if url != self._video_url:
            self._audio_playlists[url] = self._fetch_playlist(url)
            return self._audio_playlists[url].text.encode()
        if not self._is_video_prefetched:
            playlist = self._fetch_playlist(url)
            if self._cursor.connection_count != self._connection_number:
                raise SourceError("the connection was replaced")
            if self._cursor.update_playlist(playlist):
                raise SourceError("the playlist was restarted")
            self._video = playlist
        self._is_video_prefetched = False
        return self._video.text.encode()

    def _load_media(self, url: str, options: dict[str, str]) -> bytes:
        """Load a segment, an initialization section or a key."""
        address, _, fragment = url.removeprefix(_ENCRYPTED_PREFIX).partition("#")
        if not fragment.isdecimal() or f"{address}#{fragment}\n" not in self._video.text:
            data = self._fetch_media(url, options)
            if data[4:8] == b"ftyp" and f'URI="{address}"' in self._video.text:
                self.segment_dates.initialization_section = data
            return data
        sequence = int(fragment)
        segment = self._video.segments[sequence]
        if segment.is_gap or (self.is_live and sequence < self._cursor.next_sequence):
            return b""
        if self.is_live:
            self._cursor.next_sequence = sequence + 1
        try:
            data = self._fetch_media(url, options)
        except SourceError as error:
            self._skip_segment(sequence, error)
            return b""
        self._has_video, self._consecutive_failures = True, 0
        self.segment_dates.add_segment(data, segment.utc)
        return data

    def _skip_segment(self, sequence: int, cause: SourceError) -> None:
        """Record a missing segment. Raises if reading cannot continue with correct times."""
        self._missing_count += 1
        self._consecutive_failures += 1
        others = f", nor {self._missing_count - 1} before it" if self._missing_count > 1 else ""
        self.error = SourceError(f"segment {sequence} could not be read{others}: {cause}")
        if not self.is_continuous or self._consecutive_failures >= _MAX_CONSECUTIVE_FAILURES:
            raise self.error
        if not self._has_video:
            self.start_seconds += self._video.segments[sequence].duration

    def _fetch_playlist(self, url: str) -> MediaPlaylist:
        body, base_url = self._fetch_with_retries(url)
        return parse_media_playlist(_decode_text(body), base_url)

    def _fetch_media(self, url: str, options: dict[str, str]) -> bytes:
        span = range(int(options["offset"]), int(options["end_offset"])) if "end_offset" in options else None
        data, _ = self._fetch_with_retries(url.removeprefix(_ENCRYPTED_PREFIX).partition("#")[0], span)
        return _decrypt_segment(data, options) if url.startswith(_ENCRYPTED_PREFIX) else data

    def _fetch_with_retries(self, url: str, span: range | None = None) -> tuple[bytes, str]:
        for delay in _RETRY_DELAYS_SECONDS:
            try:
                return self._fetch_body(url, span)
            except SourceError:
                time.sleep(delay)
        return self._fetch_body(url, span)

    def _fetch_body(self, url: str, span: range | None) -> tuple[bytes, str]:
        """Return the bytes at the offsets in `span`, or all, and the URL after redirects."""
        response = self._client.open_response(url, f"{span.start}-{span.stop - 1}" if span else None)
        body = join_chunks(iter_body(response))
        if span and "Content-Range" not in response.headers:
            body = body[span.start : span.stop]
        if not body:
            raise SourceError("the response is empty")
        return body, str(response.url)


def _decode_text(body: bytes) -> str:
    return body.decode("utf-8-sig", "replace")


def _decrypt_segment(data: bytes, options: dict[str, str]) -> bytes:
    key, iv = bytes.fromhex(options["key"]), bytes.fromhex(options["iv"])
    decryptor, unpadder = Cipher(algorithms.AES(key), modes.CBC(iv)).decryptor(), PKCS7(128).unpadder()
    try:
        return unpadder.update(decryptor.update(data) + decryptor.finalize()) + unpadder.finalize()
    except ValueError:
        raise SourceError("its AES-128 key does not decrypt it") from None
