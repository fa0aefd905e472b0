"""What FFmpeg is given to read a source."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from streamseg.errors import SourceError

if TYPE_CHECKING:  # a file does not load httpx
    from streamseg.media.demux.hls import HlsLoader

DASH_MESSAGE = (
    "DASH is not supported; pipe it in with "
    "`ffmpeg -i URL -map 0:v:0 -map '0:a?' -c copy -f mpegts - | streamseg run -`"
)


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


class ChunkFile:
    """Returns data as soon as it arrives. Reports the end of the file after an error."""

    def __init__(self, chunks: Iterator[bytes], name: str) -> None:
        self.name = name
        self.error: SourceError | None = None
        self._chunks, self._buffer = chunks, b""

    def read(self, size: int) -> bytes:
        try:
            self._buffer = self._buffer or next(filter(None, self._chunks), b"")
        except SourceError as error:
            self.error = error
        data, self._buffer = self._buffer[:size], self._buffer[size:]
        return data
