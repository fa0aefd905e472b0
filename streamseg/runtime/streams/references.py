"""Loads a directory of reference clips. Each is decoded once, and its fingerprint is cached on disk."""

import hashlib
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from platformdirs import user_cache_path

from streamseg.analysis.references.fingerprint import SAMPLE_RATE, VERSION, Fingerprint, compute_fingerprint
from streamseg.analysis.references.library import ReferenceLibrary
from streamseg.analysis.references.matcher import MAX_REFERENCE_SECONDS, MIN_REFERENCE_SECONDS
from streamseg.core.settings import Settings
from streamseg.core.sources import parse_source
from streamseg.core.stats import StreamStats
from streamseg.core.timeline import START_POSITION
from streamseg.errors import SourceError, UsageError
from streamseg.imaging.downscaling import FrameSample
from streamseg.media.reader import SourceReader
from streamseg.runtime.resources import get_cpu_count
from streamseg.storage.archive.video_files import find_videos
from streamseg.storage.files import write_atomically

log = logging.getLogger(__name__)

_lock = threading.Lock()  # streams that start together must not each decode the clips


class _ClipFile(NamedTuple):
    path: Path
    size: int
    mtime_ns: int

    @property
    def cache_path(self) -> Path:
        digest = hashlib.sha256(ascii((VERSION, str(self.path), self.size, self.mtime_ns)).encode())
        return user_cache_path("streamseg") / "references" / f"{digest.hexdigest()[:32]}.npy"


def load_references(directory: str) -> ReferenceLibrary:
    """Raise UsageError if a clip cannot be used, since its airings would go unreported."""
    if not Path(directory).is_dir():
        raise UsageError(f"references: {directory} is not a directory")
    paths = list(
        map(
            Path,
            find_videos([str(Path(directory).resolve())], None, _raise_unreadable, resolve_file_links=False),
        )
    )
    if not paths:
        raise UsageError(f"references: the directory {directory} contains no video")
    files = tuple(_ClipFile(path, path.stat().st_size, path.stat().st_mtime_ns) for path in paths)
    with _lock:
        return _build_library(files)


def _raise_unreadable(directory: str, error: OSError) -> None:
    raise UsageError(f"references: cannot read {directory}: {error.strerror}")


@lru_cache(4)
def _build_library(files: tuple[_ClipFile, ...]) -> ReferenceLibrary:
    files_by_name: dict[str, _ClipFile] = {}
    for file in files:
        name = normalize("NFC", file.path.stem.encode(errors="replace").decode())
        if (other := files_by_name.setdefault(name, file)) is not file:
            raise UsageError(f"references: {other.path} and {file.path} have the same name")
    if new_count := sum(not file.cache_path.exists() for file in files):
        log.info("decoding %d reference clips; later runs load them from a cache", new_count)
    executor = ThreadPoolExecutor(get_cpu_count())
    try:
        return ReferenceLibrary(dict(zip(files_by_name, executor.map(_load_fingerprint, files), strict=True)))
    finally:
        executor.shutdown(cancel_futures=True)


def _load_fingerprint(file: _ClipFile) -> Fingerprint:
    with suppress(OSError, ValueError, EOFError):
        cached: Fingerprint = np.load(file.cache_path)
        return cached
    fingerprint, damage = _decode_fingerprint(file.path)
    if not MIN_REFERENCE_SECONDS <= round(len(fingerprint) / SAMPLE_RATE, 1) <= MAX_REFERENCE_SECONDS:
        raise UsageError(
            f"references: {file.path} must last from {MIN_REFERENCE_SECONDS} to {MAX_REFERENCE_SECONDS} s"
            + (f" ({damage})" if damage else "")
        )
    if damage:  # not cached, since a read error may be transient
        log.warning("references: %s: %s; using the frames that were read", file.path, damage)
        return fingerprint
    with suppress(OSError, UsageError):  # without a writable cache, every run decodes the clip
        file.cache_path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(file.cache_path) as temporary_path:
            np.save(temporary_path, fingerprint)
    return fingerprint


def _decode_fingerprint(path: Path) -> tuple[Fingerprint, SourceError | None]:
    """Return the fingerprint of the frames that can be read, and the error that followed them."""
    source, settings = parse_source(path), Settings(decode_all=True, end=MAX_REFERENCE_SECONDS + 1.0)
    damage = None

    def iter_readable_samples(reader: SourceReader) -> Iterator[FrameSample]:
        nonlocal damage
        samples = reader.iter_samples(START_POSITION)
        yield from islice(samples, 1)  # an error before the first sample is fatal
        try:
            yield from samples
        except SourceError as error:
            damage = error

    try:
        with closing(
            SourceReader(source, settings, StreamStats(source.name), threads=1, is_live=False)
        ) as reader:
            reader.wait_for_first_frame()
            fingerprint = compute_fingerprint(iter_readable_samples(reader), float(1 / reader.info.rate))
    except SourceError as error:
        raise UsageError(f"references: {path}: {error}") from None
    return fingerprint, damage
