"""Identifies the content of the videos to index, and the settings of their analysis."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import msgspec

from streamseg.core.settings import Settings
from streamseg.storage.archive.video_files import is_missing

_CHUNK_BYTES = 1 << 20
# These do not affect the result of a file's analysis; the descriptor's own name replaces `descriptor`.
_UNHASHED_SETTINGS = ("live", "timeout", "ca_file", "tls_fingerprint", "descriptor")


def format_signature(status: os.stat_result) -> str:
    """The change time reveals a rewrite that restores the size and the modification time."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def compute_content_digest(path: str, is_cancelled: Callable[[], bool] = lambda: False) -> str:
    digest = hashlib.sha256()
    with Path(path).open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            if is_cancelled():
                raise InterruptedError
            digest.update(chunk)
    return digest.hexdigest()


def compute_settings_digest(
    settings: Settings, descriptor_name: str, text_model_name: str | None = None
) -> str:
    """Defaults are omitted, so that a new setting does not invalidate an index. Files count by content."""
    defaults = msgspec.to_builtins(Settings())
    values = {
        name: value
        for name, value in msgspec.to_builtins(settings).items()
        if value != defaults.get(name) and name not in _UNHASHED_SETTINGS and not name.startswith("record")
    }
    if text_model_name:
        values["text_model"] = text_model_name
    if settings.codebook:
        values["codebook"] = compute_content_digest(settings.codebook)
    if settings.references:
        clips = (path for path in Path(settings.references).rglob("*") if path.is_file())
        values["references"] = sorted((ascii(path.name), compute_content_digest(str(path))) for path in clips)
    return hashlib.sha256(msgspec.json.encode([descriptor_name, values], order="sorted")).hexdigest()


def find_mount_point(path: str) -> str:
    """`path` need not exist."""
    return str(next((parent for parent in Path(path).parents if parent.is_mount()), Path(path).anchor))


def is_deleted(path: str, mount_point: str) -> bool:
    """Whether `path` is missing although the file system that held it, at `mount_point`, is mounted."""
    return is_missing(path) and Path(mount_point).is_dir() and find_mount_point(path) == mount_point
