"""Parsing HLS playlists, and the read position that a live stream keeps across connections."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import urldefrag, urljoin, urlsplit

from streamseg.core.sources import HTTP_SCHEMES
from streamseg.errors import SourceError

END_TAG = "#EXT-X-ENDLIST"
_VARIANT_TAG = "#EXT-X-STREAM-INF:"
_ATTRIBUTE_PATTERN = re.compile(r'([A-Z0-9-]+)=("[^"]*"|[^,]*)')
_URI_PATTERN = re.compile(r'(?<=[:,]URI=")[^"]*')
_MAX_STALE_SEGMENTS = 2  # a cache may serve a playlist that is older than the previous one


@dataclass(frozen=True, slots=True)
class Segment:
    file_name: str
    duration: float
    is_gap: bool
    """Whether the playlist declares that the segment has no data."""
    utc: float | None = None
    """The program date-time of its first frame, in Unix seconds."""


@dataclass(slots=True)
class MediaPlaylist:
    text: str = ""
    """The playlist with absolute URLs. The fragment of each segment's URL is its sequence number."""
    segments: dict[int, Segment] = field(default_factory=dict)
    has_ended: bool = False
    has_discontinuities: bool = False


def select_variant(text: str, base_url: str) -> tuple[str, str] | None:
    """Reduce a master playlist to its video variant of highest bandwidth, with that variant's audio.

    Returns the reduced playlist and the variant's URL, or None if `text` is a media playlist.
    """
    lines = _split_lines(text)
    variants, tag = [], None
    for line in lines:
        if line.startswith(_VARIANT_TAG):
            tag = line
        elif tag and not line.startswith("#"):
            variants.append((tag, line))
            tag = None
    if not variants:
        return None
    tag, uri = max(variants, key=lambda variant: _rank_variant(variant[0]))
    audio_group = {"TYPE": "AUDIO", "GROUP-ID": _parse_attributes(tag).get("AUDIO")}
    audio_tags = [
        _resolve_attribute(line, base_url)
        for line in lines
        if line.startswith("#EXT-X-MEDIA:") and audio_group.items() <= _parse_attributes(line).items()
    ]
    url = _resolve_url(uri, base_url)
    return "\n".join(["#EXTM3U", *audio_tags, tag, url, ""]), url


def parse_media_playlist(text: str, base_url: str) -> MediaPlaylist:
    lines = _split_lines(text)
    if not lines or not lines[0].startswith("#EXTM3U"):
        raise SourceError("the response is not an HLS playlist")
    playlist = MediaPlaylist(has_ended=END_TAG in lines, has_discontinuities="#EXT-X-DISCONTINUITY" in lines)
    sequence, duration, is_gap = 0, 0.0, False
    utc: float | None = None
    is_utc_extrapolated = False
    for index, line in enumerate(lines):
        tag, _, value = line.partition(":")
        try:
            if tag == "#EXT-X-MEDIA-SEQUENCE":
                sequence = int(value)
            elif tag == "#EXTINF":
                duration = float(value.partition(",")[0])
        except ValueError:
            raise SourceError(f"the playlist has an invalid {tag[1:]} tag") from None
        if tag == "#EXT-X-GAP":
            is_gap = True
        elif tag == "#EXT-X-PROGRAM-DATE-TIME":
            utc, is_utc_extrapolated = _parse_date_time(value), False
        elif tag == "#EXT-X-DISCONTINUITY" and is_utc_extrapolated:
            utc = None
        elif tag in ("#EXT-X-KEY", "#EXT-X-MAP"):
            lines[index] = _resolve_attribute(line, base_url)
        elif not line.startswith("#"):
            url = _resolve_url(line, base_url)
            file_name = urlsplit(url).path.rpartition("/")[2]
            playlist.segments[sequence] = Segment(file_name, duration, is_gap, utc)
            utc, is_utc_extrapolated = utc and utc + duration, True
            lines[index] = f"{url}#{sequence}"
            sequence, is_gap = sequence + 1, False
    playlist.text = "\n".join([*lines, ""])
    return playlist


class PlaylistCursor:
    """Outlives a stream's connections, so that none reads a segment that an earlier one has read."""

    def __init__(self) -> None:
        self.is_live = False
        """Stays True once a playlist had no end tag: a later end tag is an outage, not a recording."""
        self.next_sequence = 0
        self.connection_count = 0
        self._newest = MediaPlaylist()

    def update_playlist(self, playlist: MediaPlaylist) -> bool:
        """Return whether `playlist` is from a restarted encoder, in which case the position is reset."""
        self.is_live |= not playlist.has_ended
        old, new = self._newest.segments, playlist.segments
        if not new:
            return False
        has_restarted = bool(old) and (
            (self._newest.has_ended and not playlist.has_ended and old != new)
            or max(new) < max(max(old) - _MAX_STALE_SEGMENTS, min(old))
            or any(old[number].file_name != new[number].file_name for number in old.keys() & new.keys())
        )
        if has_restarted:
            self.next_sequence = 0
        if has_restarted or max(new) >= max(old, default=0):
            self._newest = playlist
        return has_restarted


def _split_lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _parse_date_time(text: str) -> float | None:
    """Return None for an invalid date, as the video is readable without it. The default zone is UTC."""
    try:
        date_time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return date_time.replace(tzinfo=date_time.tzinfo or UTC).timestamp()


def _parse_attributes(tag: str) -> dict[str, str]:
    return {name: value.strip('"') for name, value in _ATTRIBUTE_PATTERN.findall(tag)}


def _rank_variant(tag: str) -> tuple[bool, int]:
    attributes = _parse_attributes(tag)
    bandwidth = attributes.get("BANDWIDTH", "")
    return "RESOLUTION" in attributes, int(bandwidth) if bandwidth.isdecimal() else 0


def _resolve_attribute(tag: str, base_url: str) -> str:
    return _URI_PATTERN.sub(lambda match: _resolve_url(match[0], base_url), tag)


def _resolve_url(uri: str, base_url: str) -> str:
    try:
        url = urldefrag(urljoin(base_url, uri)).url
    except ValueError:
        url = ""
    if url.partition(":")[0] not in HTTP_SCHEMES:
        raise SourceError("the playlist refers to a URL that is not http or https")
    return url
