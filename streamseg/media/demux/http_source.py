"""Identifies what an HTTP source serves: HLS, MJPEG, a JPEG snapshot, a file or another stream."""

from collections.abc import Iterator
from itertools import chain

import httpx

from streamseg.core.settings import Settings
from streamseg.core.sources import Source
from streamseg.media.demux.cue_registration import register_cue_streams
from streamseg.media.demux.hls import HlsLoader
from streamseg.media.demux.http_client import HttpClient, iter_body, join_chunks
from streamseg.media.demux.http_files import RangeFile, iter_snapshot_parts
from streamseg.media.demux.inputs import DASH_MESSAGE, ChunkFile, DemuxerInput, UnsupportedSourceError
from streamseg.media.demux.playlist import PlaylistCursor, parse_playlist

_HEAD_BYTES = 512
_JPEG_SIGNATURE = b"\xff\xd8\xff"
# MJPEG has no timestamps, and FFmpeg would assume 25 fps.
_MJPEG_OPTIONS = {"use_wallclock_as_timestamps": "1", "analyzeduration": "1"}


def create_http_input(
    client: HttpClient, source: Source, settings: Settings, cursor: PlaylistCursor
) -> DemuxerInput:
    response = client.open_response(client.url, "0-")
    content_type = response.headers.get("Content-Type", "").lower()
    body = iter_body(response)
    head = _read_head(body)
    chunks = chain([head], body)
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if text.startswith(b"#EXTM3U"):
        playlist = parse_playlist(chunks, str(response.url))
        return HlsLoader(client, playlist, settings, cursor).create_first_input()
    if content_type.startswith("application/dash+xml") or (text.startswith(b"<") and b"<MPD" in text):
        raise UnsupportedSourceError(DASH_MESSAGE)
    is_jpeg = head.startswith(_JPEG_SIGNATURE)
    if is_jpeg and (content_type.startswith("image/") or source.display.lower().endswith((".jpg", ".jpeg"))):
        if not settings.live:
            raise UnsupportedSourceError("is a single JPEG image; use --live to poll it as a stream")
        return _wrap_file(ChunkFile(iter_snapshot_parts(client, join_chunks(chunks)), ""), "mpjpeg")
    size = _get_size(response)
    if size is None and (is_jpeg or content_type.startswith("multipart/") or text.startswith(b"--")):
        return _wrap_file(ChunkFile(chunks, ""), "mjpeg" if is_jpeg else "mpjpeg")
    if size and (response.status_code == 206 or response.headers.get("Accept-Ranges") == "bytes"):
        return _wrap_file(RangeFile(chunks, source.display, client, response.url, size))
    return _wrap_file(ChunkFile(register_cue_streams(chunks), source.display))


def _read_head(body: Iterator[bytes]) -> bytes:
    head = b""
    while len(head) < _HEAD_BYTES and (chunk := next(body, None)) is not None:
        head += chunk
    return head


def _get_size(response: httpx.Response) -> int | None:
    length = response.headers.get("Content-Length")
    return int(length) if length and "Content-Encoding" not in response.headers else None


def _wrap_file(file: ChunkFile, mjpeg_format: str | None = None) -> DemuxerInput:
    return DemuxerInput(file, _MJPEG_OPTIONS if mjpeg_format else {}, mjpeg_format, lambda: file.error)
