"""Helpers for testing the source reader on real files."""

import subprocess
from contextlib import closing

from streamseg import Settings
from streamseg.core.sources import parse_source
from streamseg.core.stats import StreamStats
from streamseg.core.timeline import START_POSITION
from streamseg.media.reader import SourceReader
from tests.support.programs import require_program


def run_ffmpeg(source, options, target):
    subprocess.run(
        [require_program("ffmpeg"), "-v", "error", "-i", source, *options.split(), target], check=True
    )
    return target


def read_samples(video, *, threads=2, is_live=False, detail=None, on_snapshot=None, consumers=(), **settings):
    reader = SourceReader(
        parse_source(video),
        Settings(**settings),
        StreamStats("test"),
        threads=threads,
        is_live=is_live,
        detail=detail,
        on_snapshot=on_snapshot,
        consumers=consumers,
    )
    with closing(reader):
        assert reader.wait_for_first_frame()
        return list(reader.iter_samples(START_POSITION))
