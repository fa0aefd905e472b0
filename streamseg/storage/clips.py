"""The clips in a state directory: their index by incident, and their retention."""

import errno
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from streamseg.storage.journal import RetentionPolicy

DIRECTORY_NAME = "clips"
RESERVED_BYTES = 500_000_000
"""The free disk space that clips leave to the journal."""
_MAX_HEADER_BYTES = 256  # a file that is no longer than this has no video


class ClipMetadata(msgspec.Struct):
    """The JSON file beside each MP4 file."""

    stream: str
    incidents: dict[str, float]
    """For each incident id, the seconds from the clip's start to the condition's start."""


class ClipLocation(NamedTuple):
    path: Path
    offset: float
    """The seconds from the clip's start to the condition's start."""


class _StoredClip(NamedTuple):
    metadata: ClipMetadata
    byte_count: int
    modified_at: float


class ClipStore:
    """`get_location` is thread-safe. One thread calls the other methods, which may raise OSError."""

    def __init__(self, state_directory: Path, retention: RetentionPolicy) -> None:
        self._directory, self._retention = state_directory.absolute() / DIRECTORY_NAME, retention
        self._clips: dict[Path, _StoredClip] = {}  # the finished ones, oldest first
        self._locations: dict[tuple[str, str], ClipLocation] = {}
        self._open_byte_counts: dict[Path, int] = {}
        self._finished_byte_count = 0

    def get_location(self, stream: str, incident_id: str) -> ClipLocation | None:
        """None unless the incident has a finished clip. Does no I/O."""
        return self._locations.get((stream, incident_id))

    def load_index(self) -> None:
        """Index the clips of earlier runs, including those that a crash left unfinished."""
        for metadata_path in self._directory.glob("*.json"):
            with suppress(OSError):
                self.finish_clip(metadata_path.with_suffix(".mp4"))
        self._clips = dict(sorted(self._clips.items(), key=lambda item: item[1].modified_at))

    def get_path(self, stream: str, incident_id: str) -> Path:
        """The path of a new clip whose first incident is `incident_id`."""
        return self._directory / f"{stream}_{incident_id}.mp4"

    def write_metadata(self, path: Path, metadata: ClipMetadata) -> None:
        """Call it before creating `path`, so that retention finds every clip after a crash."""
        self._directory.mkdir(mode=0o700, exist_ok=True)
        temporary_path = self._directory / ".metadata"
        temporary_path.write_bytes(msgspec.json.encode(metadata))
        temporary_path.replace(path.with_suffix(".json"))

    def allocate_space(self, path: Path, byte_count: int) -> None:
        """Delete the oldest clips until `path` may grow by `byte_count`, or raise OSError."""
        if error := self.apply_retention(byte_count):
            raise OSError(errno.ENOSPC, error)
        self._open_byte_counts[path] = self._open_byte_counts.get(path, 0) + byte_count

    def finish_clip(self, path: Path) -> None:
        """Index `path`, or delete it if it is missing or has no video."""
        self._open_byte_counts.pop(path, None)
        if not path.exists() or (status := path.stat()).st_size <= _MAX_HEADER_BYTES:
            _delete_files(path)
            return
        try:
            metadata = msgspec.json.decode(path.with_suffix(".json").read_bytes(), type=ClipMetadata)
        except FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError:
            metadata = ClipMetadata("", {})  # retention still applies to the video
        self._clips[path] = _StoredClip(metadata, status.st_size, status.st_mtime)
        self._finished_byte_count += status.st_size
        for incident_id, offset in metadata.incidents.items():
            self._locations[metadata.stream, incident_id] = ClipLocation(path, offset)

    def apply_retention(self, extra_byte_count: int = 0) -> str | None:
        """Delete the oldest clips while a limit is exceeded. Returns the cause if one still is."""
        expiry_time = time.time() - self._retention.days * 86_400
        while True:
            error = self._get_space_error(extra_byte_count)
            path = next(iter(self._clips), None)
            if path is None or not (error or self._clips[path].modified_at < expiry_time):
                return error
            clip = self._clips.pop(path)
            self._finished_byte_count -= clip.byte_count
            for incident_id in clip.metadata.incidents:
                self._locations.pop((clip.metadata.stream, incident_id), None)
            _delete_files(path)

    def _get_space_error(self, extra_byte_count: int) -> str | None:
        byte_count = self._finished_byte_count + sum(self._open_byte_counts.values()) + extra_byte_count
        if byte_count > self._retention.megabytes * 1e6:
            return f"the clips being written exceed keep_clip_megabytes, {self._retention.megabytes:g}"
        if shutil.disk_usage(self._directory.parent).free - extra_byte_count < RESERVED_BYTES:
            return f"the last {RESERVED_BYTES / 1e6:g} MB of free disk space are reserved for the journal"
        return None


def _delete_files(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_suffix(".json").unlink(missing_ok=True)
