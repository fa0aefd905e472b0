"""Reads a local file's format without decoding it."""

from pathlib import Path

import av

from streamseg.core.tags import SourceFormat
from streamseg.media.demux.container import list_video_streams, read_video_info


def probe_source_format(path: Path) -> SourceFormat | None:
    """Return None if `path` is not a readable video."""
    try:
        with av.open(f"file:{path}", container_options={"protocol_whitelist": "file"}) as container:
            if not list_video_streams(container):
                return None
            info = read_video_info(container)
    except av.FFmpegError, OSError:
        return None
    return SourceFormat(str(info.rate), info.timecodes.format(0), info.audio_channels)
