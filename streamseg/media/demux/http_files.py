"""HTTP responses as files for FFmpeg. An exception cannot pass through FFmpeg, so a read sets `error`."""

import os
import time
from collections.abc import Iterator

import httpx

from streamseg.errors import SourceError
from streamseg.media.demux.http_client import HttpClient, iter_body, join_chunks
from streamseg.media.demux.inputs import ChunkFile

_SNAPSHOT_INTERVAL_SECONDS = 0.5


class RangeFile(ChunkFile):
    """A file of `size` bytes on a server that supports range requests. A seek sends no request."""

    def __init__(
        self, chunks: Iterator[bytes], name: str, client: HttpClient, url: httpx.URL, size: int
    ) -> None:
        super().__init__(chunks, name)
        self._client, self._url, self._size = client, url, size
        self._offset = self._buffer_offset = 0

    def read(self, size: int) -> bytes:
        if self._offset >= self._size:
            return b""
        if self._offset != self._buffer_offset:
            self._chunks, self._buffer = self._iter_range(self._offset), b""
        data = super().read(size)
        self._offset = self._buffer_offset = self._offset + len(data)
        return data

    def seek(self, offset: int, whence: int) -> int:
        self._offset = offset + {os.SEEK_CUR: self._offset, os.SEEK_END: self._size}.get(whence, 0)
        return self._offset

    def tell(self) -> int:
        return self._offset

    def _iter_range(self, offset: int) -> Iterator[bytes]:
        response = self._client.open_response(self._url, f"{offset}-")
        if response.status_code != httpx.codes.PARTIAL_CONTENT:
            raise SourceError("the server ignored a range request")
        yield from iter_body(response)


def iter_snapshot_parts(client: HttpClient, image: bytes) -> Iterator[bytes]:
    """Poll a JPEG URL, whose first response was `image`, and yield the images as multipart MJPEG."""
    request_time = time.monotonic()
    while True:
        if not image:
            raise SourceError("the snapshot is empty")
        yield b"--part\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(image), image)
        time.sleep(max(0.0, request_time + _SNAPSHOT_INTERVAL_SECONDS - time.monotonic()))
        request_time = time.monotonic()
        image = join_chunks(iter_body(client.open_response(client.url)))
