"""The clips in a state directory: their index by incident, and their retention."""

import errno
import logging
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from streamseg.storage.journal.damage import DECODE_ERRORS
from streamseg.storage.journal.entries import RetentionPolicy

log = logging.getLogger(__name__)

DIRECTORY_NAME = "clips"
RESERVED_BYTES = 500_000_000
"""The disk space that clips leave free."""
_MAX_RESERVED_FRACTION = 0.1  # of a volume that does not hold the journal
_MAX_HEADER_BYTES = 256  # a file that is no longer than this has no video
_CLIP_STEM = re.compile(r".+_[0-9a-f]{16}-\d+")  # STREAM_EPOCH-SEQ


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


class _SpaceDeficit(NamedTuple):
    byte_count: float
    cause: str
    log_level: int


class ClipStore:
    """`get_location` is thread-safe. One thread calls the other methods, which may raise OSError."""

    def __init__(self, state_directory: Path, retention: RetentionPolicy) -> None:
        self._directory, self._retention = state_directory.absolute() / DIRECTORY_NAME, retention
        self._clips: dict[Path, _StoredClip] = {}  # the finished ones, oldest first
        self._locations: dict[tuple[str, str], ClipLocation] = {}
        self._empty_paths: list[Path] = []  # clips without video, which a crash left
        self._open_byte_counts: dict[Path, int] = {}
        self._finished_byte_count = 0

    def get_location(self, stream: str, incident_id: str) -> ClipLocation | None:
        """None unless the incident has a finished clip. Does no I/O."""
        return self._locations.get((stream, incident_id))

    def load_index(self) -> None:
        """Index the clips of earlier runs, including those that a crash left unfinished. Deletes nothing.

        A file with neither a clip's name nor a clip's metadata is unrelated, and is never deleted.
        """
        paths = (path for path in self._directory.glob("*") if path.suffix in (".mp4", ".json"))
        for path in {path.with_suffix(".mp4") for path in paths}:
            with suppress(OSError):
                if (_CLIP_STEM.fullmatch(path.stem) or _read_metadata(path)) and not self._index_clip(path):
                    self._empty_paths.append(path)
        self._clips = dict(sorted(self._clips.items(), key=lambda item: item[1].modified_at))

    def get_path(self, stream: str, incident_id: str) -> Path:
        """The path of a new clip whose first incident is `incident_id`."""
        return self._directory / f"{stream}_{incident_id}.mp4"

    def write_metadata(self, path: Path, metadata: ClipMetadata) -> None:
        """Call it before creating `path`, so that every clip has its incidents after a crash."""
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
        """Release the allocation of `path`. Index it, or delete it if it has no video."""
        self._open_byte_counts.pop(path, None)
        if not self._index_clip(path):
            _delete_files(path)

    def apply_retention(self, extra_byte_count: int = 0) -> str | None:
        """Delete expired clips, and then the oldest ones until `extra_byte_count` fits within the limits.

        If deleting all would not suffice, only expired clips are deleted, and the cause is returned.
        """
        while self._empty_paths:
            _delete_files(self._empty_paths.pop())
        expiry_time = time.time() - self._retention.days * 86_400
        while self._clips and next(iter(self._clips.values())).modified_at < expiry_time:
            self._delete_oldest_clip()
        deficit = max(self._get_size_deficit(extra_byte_count), self._get_disk_deficit(extra_byte_count))
        if deficit.byte_count > self._finished_byte_count:
            return deficit.cause
        max_byte_count = self._finished_byte_count - deficit.byte_count
        while self._finished_byte_count > max_byte_count:
            name = next(iter(self._clips)).name
            log.log(deficit.log_level, "deleting the clip %s before keep_clip_days: %s", name, deficit.cause)
            self._delete_oldest_clip()
        return None

    def _index_clip(self, path: Path) -> bool:
        """Return False if `path` has no video."""
        if not path.is_file() or (status := path.stat()).st_size <= _MAX_HEADER_BYTES:
            return False
        metadata = _read_metadata(path) or ClipMetadata("", {})  # retention still applies to the video
        self._clips[path] = _StoredClip(metadata, status.st_size, status.st_mtime)
        self._finished_byte_count += status.st_size
        for incident_id, offset in metadata.incidents.items():
            self._locations[metadata.stream, incident_id] = ClipLocation(path, offset)
        return True

    def _delete_oldest_clip(self) -> None:
        clip = self._clips.pop(path := next(iter(self._clips)))
        self._finished_byte_count -= clip.byte_count
        for incident_id in clip.metadata.incidents:
            self._locations.pop((clip.metadata.stream, incident_id), None)
        _delete_files(path)

    def _get_size_deficit(self, extra_byte_count: int) -> _SpaceDeficit:
        byte_count = self._finished_byte_count + sum(self._open_byte_counts.values()) + extra_byte_count
        cause = f"the clips exceed keep_clip_megabytes, {self._retention.megabytes:g}"
        return _SpaceDeficit(byte_count - self._retention.megabytes * 1e6, cause, logging.INFO)

    def _get_disk_deficit(self, extra_byte_count: int) -> _SpaceDeficit:
        state_directory = self._directory.parent
        directory = self._directory if self._directory.exists() else state_directory
        usage = shutil.disk_usage(directory)
        if directory.stat().st_dev == state_directory.stat().st_dev:
            reserved_bytes, purpose = RESERVED_BYTES, "reserved for the journal"
        else:
            reserved_bytes, purpose = (
                min(RESERVED_BYTES, int(usage.total * _MAX_RESERVED_FRACTION)),
                "reserved",
            )
        cause = f"the last {reserved_bytes / 1e6:.0f} MB of free space on the clips' disk are {purpose}"
        return _SpaceDeficit(reserved_bytes + extra_byte_count - usage.free, cause, logging.WARNING)


def _read_metadata(path: Path) -> ClipMetadata | None:
    """None if the JSON file of the clip `path` is missing, unreadable or not a clip's."""
    with suppress(OSError, *DECODE_ERRORS):
        if (metadata_path := path.with_suffix(".json")).is_file():
            return msgspec.json.decode(metadata_path.read_bytes(), type=ClipMetadata)
    return None


def _delete_files(path: Path) -> None:
    """A failure is only logged, so that one undeletable file does not fail a new clip."""
    try:
        path.unlink(missing_ok=True)
        path.with_suffix(".json").unlink(missing_ok=True)
    except OSError as error:
        log.warning("cannot delete %s: %s", error.filename, error.strerror)
