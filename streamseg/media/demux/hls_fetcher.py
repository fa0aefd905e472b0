"""Fetches and decrypts what an HLS playlist refers to, over HTTP or from local files."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from urllib.parse import urljoin

lazy from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
lazy from cryptography.hazmat.primitives.padding import PKCS7

from streamseg.core.sources import HTTP_SCHEMES
from streamseg.errors import SourceError
from streamseg.media.demux.http_client import HttpClient, iter_body, join_chunks
from streamseg.media.demux.inputs import UnsupportedSourceError
from streamseg.media.demux.playlist import Key, Playlist, Resource, parse_playlist

_RETRY_DELAYS_SECONDS = (0.2, 0.8)
_CHUNK_BYTES = 1 << 20


class HlsFetcher:
    """Reads only URLs with a `client`, and only local files without one."""

    def __init__(self, client: HttpClient | None) -> None:
        self._client = client
        self._cached_key = "", b""
        self.retry_seconds = math.inf
        """A failed request is not repeated once this time has passed since the first attempt."""

    def resolve_uri(self, uri: str, base_url: str) -> str:
        if not self._client:
            if "://" in (path := uri.removeprefix("file://")):
                raise UnsupportedSourceError("a local playlist can refer only to local files")
            return str(Path(base_url).parent / path)
        try:
            url = urljoin(base_url, uri)
        except ValueError:
            url = ""
        if url.partition(":")[0] not in HTTP_SCHEMES:
            raise UnsupportedSourceError("the playlist refers to a URL that is not http or https")
        return url

    def fetch_playlist(self, url: str, master_variables: Mapping[str, str] = frozendict()) -> Playlist:
        return self._call_with_retries(lambda: parse_playlist(*self._open_url(url), master_variables))

    def fetch_resource(self, resource: Resource, base_url: str, sequence: int) -> bytes:
        data, key = (
            self._fetch_bytes(self.resolve_uri(resource.uri, base_url), resource.byte_range),
            resource.key,
        )
        if not key or key.method != "AES-128":
            return data
        secret, unpadder = self.fetch_key(key, base_url), PKCS7(128).unpadder()
        try:
            decryptor = Cipher(algorithms.AES(secret), modes.CBC(key.get_iv(sequence))).decryptor()
            return unpadder.update(decryptor.update(data) + decryptor.finalize()) + unpadder.finalize()
        except ValueError:
            raise SourceError("its AES-128 key does not decrypt it") from None

    def fetch_key(self, key: Key, base_url: str) -> bytes:
        if (url := self.resolve_uri(key.uri, base_url)) != self._cached_key[0]:
            self._cached_key = url, self._fetch_bytes(url)[:16]
        return self._cached_key[1]

    def _fetch_bytes(self, url: str, byte_range: range | None = None) -> bytes:
        def fetch_once() -> bytes:
            if not (data := join_chunks(self._open_url(url, byte_range)[0])):
                raise SourceError("it is empty")
            return data

        return self._call_with_retries(fetch_once)

    def _call_with_retries[Result](self, fetch: Callable[[], Result]) -> Result:
        deadline = time.monotonic() + self.retry_seconds
        for delay in _RETRY_DELAYS_SECONDS if self._client else ():
            try:
                return fetch()
            except SourceError as error:
                if isinstance(error, UnsupportedSourceError) or time.monotonic() >= deadline:
                    raise
                time.sleep(delay)
        return fetch()

    def _open_url(self, url: str, byte_range: range | None = None) -> tuple[Iterator[bytes], str]:
        """Return the bytes in `byte_range`, or all, and the URL after redirects."""
        if not self._client:
            return _iter_file(Path(url), byte_range), url
        header = f"{byte_range.start}-{byte_range.stop - 1}" if byte_range else None
        response = self._client.open_response(url, header)
        chunks = iter_body(response)
        if byte_range and "Content-Range" not in response.headers:
            chunks = iter([join_chunks(chunks)[byte_range.start : byte_range.stop]])
        return chunks, str(response.url)


def _iter_file(path: Path, byte_range: range | None) -> Iterator[bytes]:
    if not path.is_file():
        raise SourceError(f"no such file: {path.name[:100]!r}")
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            start, stop = (byte_range.start, min(byte_range.stop, size)) if byte_range else (0, size)
            file.seek(min(start, size))
            for offset in range(start, stop, _CHUNK_BYTES):
                yield file.read(min(_CHUNK_BYTES, stop - offset))
    except OSError as error:
        raise SourceError(f"{path.name[:100]!r}: {error.strerror}") from None
