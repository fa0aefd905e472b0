"""Edits for a running service, exchanged as files in its state directory.

The directory's permissions are the access control, and no port is needed. Whoever unlinks a request owns it:
the service to apply it, or the client to withdraw it.
"""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from secrets import token_hex
lazy import sqlite3

import msgspec

from streamseg.core.tag_edits import StreamEdit
from streamseg.errors import UsageError
from streamseg.storage.files import write_atomically

log = logging.getLogger(__name__)

_MAX_REQUEST_AGE_SECONDS = 60.0  # an older request was left by a client that was killed


class _Request(msgspec.Struct):
    stream: str
    edit: StreamEdit


class EditResponse(msgspec.Struct):
    tag: str = ""
    error: str | None = None


class EditRequest:
    """The client's side of one request."""

    def __init__(self, directory: Path, stream: str, edit: StreamEdit) -> None:
        self._path = directory / f"edit-{token_hex(8)}.request"
        _write_message(self._path, _Request(stream, edit))

    def take_response(self) -> EditResponse | None:
        if not (path := self._path.with_suffix(".response")).exists():
            return None
        response = msgspec.json.decode(path.read_bytes(), type=EditResponse)
        path.unlink()
        return response

    def withdraw(self) -> bool:
        """Return False if the service has taken the request."""
        try:
            self._path.unlink()
        except FileNotFoundError:
            return False
        return True


def serve_edit_requests(directory: Path, apply_edit: Callable[[str, StreamEdit], str]) -> None:
    """Answer the waiting requests. `apply_edit` takes a stream and an edit, and returns a tag id."""
    for path in directory.glob("edit-*.request"):
        try:
            age_seconds, data = time.time() - path.stat().st_mtime, path.read_bytes()
            path.unlink()
        except OSError:  # withdrawn
            continue
        if age_seconds > _MAX_REQUEST_AGE_SECONDS:
            continue
        try:
            request = msgspec.json.decode(data, type=_Request)
            response = EditResponse(apply_edit(request.stream, request.edit))
        except (UsageError, OSError, ValueError, sqlite3.Error) as error:
            response = EditResponse(error=str(error))
        try:
            _write_message(path.with_suffix(".response"), response)
        except UsageError as error:
            log.error("%s", error)


def _write_message(path: Path, message: msgspec.Struct) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(msgspec.json.encode(message))
        temporary_path.chmod(0o644)  # the client may be root, and the service another user
