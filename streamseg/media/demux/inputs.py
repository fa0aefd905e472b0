"""What FFmpeg is given to read a source."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from streamseg.errors import SourceError

if TYPE_CHECKING:  # a file does not load httpx
    from streamseg.media.demux.hls import HlsLoader

DASH_MESSAGE = "DASH is not supported; pipe it in with `ffmpeg -i URL -c copy -f mpegts - | streamseg run -`"


class UnsupportedSourceError(SourceError):
    """The source was reached, but is of a kind that a reconnection cannot make readable."""


@dataclass(frozen=True, slots=True)
class DemuxerInput:
    target: Any
    """A URL or a readable file."""
    options: Mapping[str, str] = frozendict()
    format_name: str | None = None
    get_error: Callable[[], SourceError | None] = lambda: None
    """Returns the failure that `target` could only report to FFmpeg as missing data."""
    hls: HlsLoader | None = None
