"""Finds the video files under directories."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

_VIDEO_NAME_PATTERN = re.compile(
    r"\.(3g[2p]|asf|avi|divx|dv|f4v|flv|gxf|h26[45]|hevc|ivf|lxf|m[124]v|m2ts?|mjpe?g|mkv|mov|mp4|mpe?g|mts"
    r"|mxf|nut|og[mv]|qt|rm|rmvb|trp|ts|vob|webm|wmv|wtv|y4m)\Z",
    re.IGNORECASE,
)
_SYSTEM_DIRECTORIES = {"$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir", "#recycle"}


def find_videos(
    roots: Iterable[str],
    state_directory: Path | None,
    on_error: Callable[[str, OSError], None],
    *,
    resolve_file_links: bool = True,
) -> list[str]:
    """Return the sorted real paths, each once. A file in `roots` is included whatever its name."""
    videos, directories = set[str](), list[str]()
    visited = (
        {os.path.realpath(state_directory)} if state_directory else set()
    )  # it may contain recorded clips
    for root in roots:
        if Path(root).is_file():
            videos.add(root)
        else:
            directories.append(root)
            visited.discard(root)
    while directories:
        if (directory := directories.pop()) in visited:
            continue
        visited.add(directory)
        try:
            entries = list(os.scandir(directory))
        except OSError as error:
            on_error(directory, error)
            continue
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _SYSTEM_DIRECTORIES:
                continue
            path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
            if Path(path).is_dir():
                directories.append(path)
            elif _VIDEO_NAME_PATTERN.search(entry.name) and not _is_special_file(path):
                videos.add(path if resolve_file_links else entry.path)
    return sorted(videos)


def _is_special_file(path: str) -> bool:
    """A FIFO, a device, or a link that is broken or a loop. An inaccessible file is not one."""
    return not Path(path).is_file() and (os.path.lexists(path) or is_missing(path))


def is_missing(path: str) -> bool:
    """False also if that cannot be determined, as after an I/O or permission error."""
    try:
        Path(path).stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
