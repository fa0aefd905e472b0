"""The HTTP requests of one connection to a source. Errors name the cause, never the URL."""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from urllib.parse import unquote_to_bytes

import httpx

from streamseg.core.http import create_http_client, find_socket_error
from streamseg.core.settings import Settings
from streamseg.core.sources import Source
from streamseg.core.tls import format_socket_error
from streamseg.errors import InputError, SourceError

_MAX_REDIRECTS = 8
_MAX_BODY_BYTES = 256 << 20

# httpx logs each URL, whose query may contain a token.
_is_requesting = ContextVar("is_requesting", default=False)
logging.getLogger("httpx").addFilter(lambda _: not _is_requesting.get())


class HttpClient:
    """Sends the source's credentials only to its own origin, and only after a challenge."""

    def __init__(self, source: Source, settings: Settings, read_timeout: float) -> None:
        with _translate_errors():
            urls = [httpx.URL(location) for location in source.locations]
        self.url = urls[0].copy_with(userinfo=b"")
        self._credentials = [
            (unquote_to_bytes(user), unquote_to_bytes(password))
            for user, _, password in (url.userinfo.partition(b":") for url in urls if url.userinfo)
        ]
        self._auth: httpx.Auth | None = None
        self._is_pinned = bool(settings.tls_fingerprint)
        with _translate_errors():
            self._client = create_http_client(
                ca_file=settings.ca_file,
                tls_fingerprint=settings.tls_fingerprint,
                timeout=httpx.Timeout(settings.timeout, read=read_timeout),
                headers={"Accept-Encoding": "identity", "User-Agent": "streamseg"},
            )

    def close(self) -> None:
        self._client.close()

    def open_response(self, url: httpx.URL | str, byte_range: str | None = None) -> httpx.Response:
        """Return a successful response whose body is unread. `byte_range` is as in `Range: bytes=`."""
        headers = {"Range": f"bytes={byte_range}"} if byte_range else {}
        with _translate_errors(), _is_requesting.set(True):
            for _ in range(_MAX_REDIRECTS):
                response = self._send_request(self._client.build_request("GET", url, headers=headers))
                if response.is_success:
                    return response
                response.close()
                if not response.next_request:
                    phrase = httpx.codes.get_reason_phrase(response.status_code)
                    raise SourceError(f"server returned {response.status_code} {phrase}".strip())
                url = response.next_request.url
        raise SourceError(f"more than {_MAX_REDIRECTS} redirects")

    def _send_request(self, request: httpx.Request) -> httpx.Response:
        if self._is_pinned and request.url.scheme != "https":
            raise SourceError("refers to a URL without TLS, which tls_fingerprint cannot protect")
        if not self._is_own_origin(request.url):
            return self._client.send(request, stream=True)
        response = self._client.send(request, stream=True, auth=self._auth)
        for credentials in self._credentials:
            if response.status_code != httpx.codes.UNAUTHORIZED:
                break
            response.close()
            challenges = response.headers.get_list("WWW-Authenticate")
            is_digest = any(challenge.lower().startswith("digest ") for challenge in challenges)
            self._auth = (httpx.DigestAuth if is_digest else httpx.BasicAuth)(*credentials)
            request.headers.pop("Authorization", None)
            response = self._client.send(request, stream=True, auth=self._auth)
        return response

    def _is_own_origin(self, url: httpx.URL) -> bool:
        """An upgrade from http to https on the default ports keeps the origin."""
        return url.netloc == self.url.netloc and url.scheme in (self.url.scheme, "https")


def iter_body(response: httpx.Response) -> Iterator[bytes]:
    with _translate_errors(), closing(response):
        yield from response.iter_bytes()


def join_chunks(chunks: Iterator[bytes]) -> bytes:
    """Read a whole playlist, segment or image."""
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > _MAX_BODY_BYTES:
            raise SourceError(f"a response exceeds the limit of {_MAX_BODY_BYTES >> 20} MiB")
    return bytes(body)


@contextmanager
def _translate_errors() -> Generator[None]:
    try:
        yield
    except (InputError, httpx.ConnectError, httpx.ProxyError) as error:
        raise SourceError(str(error)) from None
    except httpx.TimeoutException:
        raise SourceError("timed out") from None
    except httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError:
        raise SourceError("refers to a URL that is not a valid http or https URL") from None
    except NotImplementedError, KeyError:  # raised by httpx.DigestAuth
        raise SourceError("its digest authentication method is not supported") from None
    except httpx.HTTPError as error:
        if (cause := find_socket_error(error)) and not isinstance(error, httpx.ReadError):
            raise SourceError(format_socket_error(cause)) from None
        raise SourceError("closed by the source") from None
