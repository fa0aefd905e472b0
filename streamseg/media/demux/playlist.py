"""Parsing HLS playlists, and the read position that a live stream keeps across connections."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from streamseg.errors import SourceError
from streamseg.media.demux.inputs import UnsupportedSourceError

# A day of one-second segments with dates has 260,000 lines.
_MAX_PLAYLIST_BYTES = 16 << 20
_MAX_LINE_COUNT = 500_000
_SIZE_MESSAGE = f"the playlist exceeds the limit of {_MAX_PLAYLIST_BYTES >> 20} MiB"
_MAX_STALE_SEGMENTS = 2  # a cache may serve a playlist that is older than the previous one
_ATTRIBUTE_PATTERN = re.compile(r'(?:^|,)\s*([A-Z0-9-]+)=("[^"]*"|[^,]*)')
_VARIABLE_PATTERN = re.compile(r"\{\$([A-Za-z0-9_-]+)\}")

type Attributes = dict[str, str]


class Key(NamedTuple):
    method: str
    uri: str
    iv: bytes | None

    def get_iv(self, sequence: int) -> bytes:
        return self.iv or (sequence % (1 << 128)).to_bytes(16)


class Resource(NamedTuple):
    """A segment or an initialization section."""

    uri: str
    byte_range: range | None
    key: Key | None


class Segment(NamedTuple):
    sequence: int
    resource: Resource
    initialization: Resource | None
    start_seconds: float
    """Counted from the playlist's first segment."""
    duration: float
    discontinuity_sequence: int
    starts_period: bool
    """Whether it follows a discontinuity or a new initialization section, and so needs a new demuxer."""
    is_gap: bool
    """Whether the playlist declares that the segment has no data."""
    utc: float | None
    """The program date-time of its first frame, in Unix seconds."""

    @property
    def file_name(self) -> str:
        return self.resource.uri.partition("?")[0].rpartition("/")[2]


@dataclass(slots=True)
class Playlist:
    """A master playlist has `variants`, and a media playlist has `segments`."""

    url: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    variants: list[Attributes] = field(default_factory=list)
    renditions: list[Attributes] = field(default_factory=list)
    segments: dict[int, Segment] = field(default_factory=dict)
    duration: float = 0.0
    target_duration: float = 1.0
    has_ended: bool = False

    def rank_variants(self) -> list[Attributes]:
        """In descending order of bandwidth, starting with those that declare a resolution."""
        return sorted(self.variants, key=_rank_variant, reverse=True)

    def select_audio_renditions(self, variant: Attributes, track_count: int) -> list[Attributes]:
        """The first `track_count`, or for 0 the default. One without a URI is part of the variant."""
        group = {"TYPE": "AUDIO", "GROUP-ID": variant.get("AUDIO")}
        renditions = [rendition for rendition in self.renditions if group.items() <= rendition.items()]
        if not track_count:
            renditions.sort(key=lambda rendition: rendition.get("DEFAULT") != "YES")
        return [rendition for rendition in renditions[: track_count or 1] if "URI" in rendition]


def parse_playlist(
    chunks: Iterable[bytes], url: str, master_variables: Mapping[str, str] = frozendict()
) -> Playlist:
    """`url` is the playlist's, after redirects, or its path."""
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > _MAX_PLAYLIST_BYTES:
            raise UnsupportedSourceError(_SIZE_MESSAGE)
    lines = re.split(r"[\r\n]\s*", body.decode("utf-8-sig", "replace").strip(), maxsplit=_MAX_LINE_COUNT)
    if len(lines) > _MAX_LINE_COUNT:
        raise UnsupportedSourceError(f"the playlist exceeds the limit of {_MAX_LINE_COUNT:,} lines")
    if not lines[0].startswith("#EXTM3U"):
        raise SourceError("is not an HLS playlist")
    parser = _PlaylistParser(url, master_variables, len(body))
    for line in map(str.rstrip, lines):
        tag, _, value = line.partition(":")
        try:
            if line.startswith("#"):
                parser.parse_tag(tag, value)
            else:
                parser.parse_uri(line)
        except ValueError, KeyError:
            raise SourceError(f"the playlist has an invalid {tag[1:]} tag") from None
    return parser.playlist


class _PlaylistParser:
    def __init__(self, url: str, master_variables: Mapping[str, str], byte_count: int) -> None:
        self.playlist = Playlist(url)
        self._master_variables, self._byte_count = master_variables, byte_count
        self._variant: Attributes | None = None
        self._key: Key | None = None
        self._initialization: Resource | None = None
        self._byte_range: range | None = None
        self._utc: float | None = None
        self._sequence = self._discontinuity_sequence = self._next_offset = 0
        self._duration = 0.0
        self._is_gap = self._starts_period = self._is_utc_extrapolated = False

    def parse_tag(self, tag: str, value: str) -> None:
        match tag:
            case "#EXTINF":
                # IPTV playlists have attributes between the duration and the comma.
                self._duration = _parse_seconds(re.split(r"[\s,]", value.lstrip(), maxsplit=1)[0])
            case "#EXT-X-TARGETDURATION":
                self.playlist.target_duration = _parse_seconds(value) or 1.0
            case "#EXT-X-MEDIA-SEQUENCE" if not self.playlist.segments:
                self._sequence = int(value)
            case "#EXT-X-DISCONTINUITY-SEQUENCE":
                self._discontinuity_sequence = int(value)
            case "#EXT-X-DISCONTINUITY":
                self._discontinuity_sequence += 1
                self._starts_period, self._utc = True, None if self._is_utc_extrapolated else self._utc
            case "#EXT-X-PROGRAM-DATE-TIME":
                self._utc, self._is_utc_extrapolated = _parse_date_time(value), False
            case "#EXT-X-BYTERANGE":
                self._byte_range = _parse_byte_range(value, self._next_offset)
            case "#EXT-X-GAP":
                self._is_gap = True
            case "#EXT-X-ENDLIST":
                self.playlist.has_ended = True
            case "#EXT-X-KEY":
                self._set_key(self._parse_attributes(value))
            case "#EXT-X-MAP":
                self._set_initialization(self._parse_attributes(value))
            case "#EXT-X-DEFINE":
                self._define_variable(self._parse_attributes(value))
            case "#EXT-X-MEDIA":
                self.playlist.renditions.append(self._parse_attributes(value))
            case "#EXT-X-STREAM-INF":
                self._variant = self._parse_attributes(value)

    def parse_uri(self, line: str) -> None:
        uri, playlist = self._substitute_variables(line), self.playlist
        if self._variant is not None:
            playlist.variants.append(self._variant | {"URI": uri})
            self._variant = None
            return
        playlist.segments[self._sequence] = Segment(
            self._sequence,
            Resource(uri, self._byte_range, self._key),
            self._initialization,
            playlist.duration,
            self._duration,
            self._discontinuity_sequence,
            self._starts_period and not self._is_gap,
            self._is_gap,
            self._utc,
        )
        playlist.duration += self._duration
        self._sequence += 1
        self._starts_period &= self._is_gap  # a period starts at its first segment that has data
        self._utc, self._is_utc_extrapolated = self._utc and self._utc + self._duration, True
        self._next_offset = self._byte_range.stop if self._byte_range else 0
        self._byte_range, self._is_gap = None, False

    def _set_key(self, attributes: Attributes) -> None:
        if attributes["METHOD"] == "NONE":
            self._key = None
        elif attributes.get("KEYFORMAT", "identity") == "identity":  # other formats need a DRM system
            iv = bytes.fromhex(attributes["IV"][2:].zfill(32)) if "IV" in attributes else None
            self._key = Key(attributes["METHOD"], attributes["URI"], iv)

    def _set_initialization(self, attributes: Attributes) -> None:
        byte_range = _parse_byte_range(attributes["BYTERANGE"], 0) if "BYTERANGE" in attributes else None
        resource = Resource(attributes["URI"], byte_range, self._key)
        if self.playlist.segments and resource[:2] != (self._initialization or ())[:2]:
            self._starts_period = True
        self._initialization = resource

    def _define_variable(self, attributes: Attributes) -> None:
        if name := attributes.get("IMPORT"):
            value = self._master_variables.get(name)
        elif name := attributes.get("QUERYPARAM"):
            # In a URL, as opposed to a form, "+" is not a space.
            value = dict(parse_qsl(urlsplit(self.playlist.url).query.replace("+", "%2B"))).get(name)
        else:
            name, value = attributes["NAME"], attributes["VALUE"]
        if value is not None:
            self.playlist.variables[name] = value

    def _parse_attributes(self, text: str) -> Attributes:
        pairs = _ATTRIBUTE_PATTERN.findall(text)
        return {name: self._substitute_variables(value.strip('"')) for name, value in pairs}

    def _substitute_variables(self, text: str) -> str:
        return _VARIABLE_PATTERN.sub(self._expand_variable, text)

    def _expand_variable(self, reference: re.Match[str]) -> str:
        if (value := self.playlist.variables.get(reference[1])) is None:
            raise UnsupportedSourceError(f"the playlist's variable {reference[1][:100]} is not defined")
        self._byte_count += len(value) - len(reference[0])
        if self._byte_count > _MAX_PLAYLIST_BYTES:
            raise UnsupportedSourceError(f"{_SIZE_MESSAGE} with its variables substituted")
        return value


def _parse_seconds(text: str) -> float:
    if not math.isfinite(seconds := float(text)):
        raise ValueError
    return max(0.0, seconds)


def _parse_byte_range(text: str, default_offset: int) -> range:
    length, _, offset = text.partition("@")
    start = int(offset or default_offset)
    if start < 0 or int(length) <= 0:
        raise ValueError
    return range(start, start + int(length))


def _parse_date_time(text: str) -> float | None:
    """Return None for an invalid date, as the video is readable without it. The default zone is UTC."""
    try:
        date_time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return date_time.replace(tzinfo=date_time.tzinfo or UTC).timestamp()


def _rank_variant(variant: Attributes) -> tuple[bool, float]:
    bandwidth = variant.get("BANDWIDTH", "")
    return "RESOLUTION" in variant, float(bandwidth) if bandwidth.isdecimal() else 0


class PlaylistCursor:
    """Outlives a stream's connections, so that none reads a segment that an earlier one has read."""

    def __init__(self) -> None:
        self.is_live = False
        """Stays True once a playlist had no end tag: a later end tag is an outage, not a recording."""
        self.next_sequence = 0
        self.connection_count = 0
        self._newest = Playlist()
        self._checksums: dict[int, int] = {}
        self._variant_index = 0

    def set_variant(self, index: int) -> None:
        """Another variant has other checksums, which do not indicate a restart."""
        if index != self._variant_index:
            self._variant_index, self._checksums = index, {}

    def record_checksum(self, sequence: int, checksum: int) -> None:
        self._checksums[sequence] = checksum
        if len(self._checksums) > _MAX_STALE_SEGMENTS + 1:
            del self._checksums[min(self._checksums)]

    def update_playlist(self, playlist: Playlist, fetch_checksum: Callable[[Segment], int]) -> bool:
        """Return whether `playlist` is from a restarted encoder, in which case the position is reset."""
        self.is_live |= not playlist.has_ended
        old, new = self._newest.segments, playlist.segments
        if not new:
            return False
        has_restarted = bool(old) and (
            (self._newest.has_ended and not playlist.has_ended and old.keys() != new.keys())
            or max(new) < max(max(old) - _MAX_STALE_SEGMENTS, min(old))
            or self._has_other_content(new, fetch_checksum)
        )
        if has_restarted:
            self.next_sequence, self._checksums = 0, {}
        if has_restarted or max(new) >= max(old, default=0):
            self._newest = playlist
        return has_restarted

    def _has_other_content(self, new: dict[int, Segment], fetch_checksum: Callable[[Segment], int]) -> bool:
        """A new name may only be a new session token, so a segment that was read is compared by content."""
        old = self._newest.segments
        if all(old[number].file_name == new[number].file_name for number in old.keys() & new.keys()):
            return False
        sequence = max(self._checksums.keys() & new.keys(), default=None)
        return sequence is not None and fetch_checksum(new[sequence]) != self._checksums[sequence]
