"""Parsing of input sources into a scheme, a stream name and a display string without secrets."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from unicodedata import category, normalize
from urllib.parse import quote, unquote

from streamseg.errors import UsageError

LIVE_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "udp", "tcp")
HTTP_SCHEMES = ("http", "https")
MAX_STREAM_NAME_LENGTH = 128

_URL_PATTERN = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://(.*)", re.DOTALL)
_HOST_PATTERN = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]*)(:\d+)?(?=[/?]|$)")


@dataclass(frozen=True, slots=True)
class Source:
    """One input. Only `locations` may contain secrets."""

    name: str
    display: str
    scheme: str
    """"file", "pipe", or the URL's scheme."""
    locations: tuple[str, ...] = field(repr=False)
    """A path or a URL. If the password may already be percent-encoded, one URL for each case."""
    program: int | None = None
    """The program that an earlier analysis read, if the source is a multiplex."""

    @property
    def is_network(self) -> bool:
        return self.scheme not in ("file", "pipe")


def validate_stream_name(name: str) -> str:
    """Return `name` in NFC. Its length is counted in UTF-8 bytes, since it becomes part of file names."""
    name = normalize("NFC", name)
    # Marks are the vowel signs of scripts such as Devanagari and Thai.
    is_valid = all(character in "._-" or category(character)[0] in "LMN" for character in name)
    if not (is_valid and 0 < len(name.encode()) <= MAX_STREAM_NAME_LENGTH):
        raise UsageError(
            f"bad stream name {name[:200]!r}: "
            f"use letters, digits, '.', '_' and '-', at most {MAX_STREAM_NAME_LENGTH} bytes in UTF-8"
        )
    return name


def parse_source(location: str | os.PathLike[str], name: str | None = None) -> Source:
    """Parse a path, a URL or "-". The default `name` is derived from `location`."""
    text = os.fspath(location)
    if text == "-":
        source = Source("stdin", "standard input", "pipe", ("-",))
    elif url := _URL_PATTERN.fullmatch(text.strip()):
        source = _parse_url_source(url[1].lower(), url[2])
    else:
        display = "".join(char if char.isprintable() else "?" for char in text)
        source = Source(_make_slug(PurePath(text).stem), display, "file", (text,))
    return source if name is None else replace(source, name=validate_stream_name(name))


def parse_sources(arguments: Sequence[str]) -> list[Source]:
    """Parse `SOURCE` and `NAME=SOURCE` arguments. Derived names that collide get a numeric suffix."""
    pairs = [_split_name(argument) for argument in arguments]
    name_counts = Counter(name for name, _ in pairs if name is not None)
    if duplicates := [name for name, count in name_counts.items() if count > 1]:
        raise UsageError(f"the stream name {duplicates[0]!r} is used twice")
    if [location for _, location in pairs].count("-") > 1:
        raise UsageError("standard input can be read only once")
    sources, used_names, last_numbers = [], set(name_counts), dict[str, int]()
    for name, location in pairs:
        source = parse_source(location, name)
        if name is None:
            stem = source.name
            while source.name in used_names:
                number = last_numbers[stem] = last_numbers.get(stem, 1) + 1
                source = replace(source, name=f"{stem}-{number}")
            used_names.add(source.name)
        sources.append(source)
    return sources


def _split_name(argument: str) -> tuple[str | None, str]:
    name, separator, location = argument.partition("=")
    if not separator or "/" in name or os.path.lexists(argument):
        return None, argument
    return normalize("NFC", name), location


def _make_slug(text: str) -> str:
    ascii_text = normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9._-]+", "-", ascii_text)[: MAX_STREAM_NAME_LENGTH - 8].strip("-.") or "stream"


def _parse_url_source(scheme: str, after_scheme: str) -> Source:
    if scheme == "file":
        return parse_source(unquote(after_scheme))
    if scheme not in LIVE_SCHEMES + HTTP_SCHEMES:
        raise UsageError(
            f"{scheme}:// sources are not supported; "
            "pipe one in with `ffmpeg -f data -i URL -map 0 -c copy -f data - | streamseg run -`"
        )
    credentials, host_and_path = _split_credentials(after_scheme)
    host = _HOST_PATTERN.match(host_and_path)
    if host is None or not (host[1] or scheme == "udp"):
        raise UsageError(f"the {scheme}:// source has no valid host and port")
    # Some cameras take the password in the path, as in /user=admin&password=x.
    path = re.split(r"[?#;&]|[^/?#;&]*[=@]", host_and_path[host.end() :])[0]
    userinfo_variants = [""]
    if credentials:
        parts = credentials.split(":", 1)
        encoded = ":".join(
            quote(unquote(part, errors="surrogateescape"), "", errors="surrogateescape") for part in parts
        )
        literal = ":".join(quote(part, "", errors="surrogateescape") for part in parts)
        userinfo_variants = [f"{userinfo}@" for userinfo in dict.fromkeys((encoded, literal))]
    locations = tuple(f"{scheme}://{userinfo}{host_and_path}" for userinfo in userinfo_variants)
    return Source(_make_slug(host[1] + path), f"{scheme}://{host[0]}{path}", scheme, locations)


def _split_credentials(after_scheme: str) -> tuple[str, str]:
    """Passwords are often not percent-encoded, so credentials extend to the last "@" before a host."""
    at_sign_indices = [
        match.start()
        for match in re.finditer("@", after_scheme)
        if _HOST_PATTERN.match(after_scheme, match.end())
    ]
    if not at_sign_indices or _HOST_PATTERN.match(after_scheme):
        return "", after_scheme
    query_index = after_scheme.find("?", at_sign_indices[0])
    split_index = max(index for index in at_sign_indices if query_index < 0 or index < query_index)
    return after_scheme[:split_index], after_scheme[split_index + 1 :]
