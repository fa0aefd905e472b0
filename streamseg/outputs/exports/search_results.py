"""Search results as CSV, or as a timeline in the order of their ranks."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from streamseg.core.search_results import SearchResult
from streamseg.outputs.exports.edl import render_edl
from streamseg.outputs.exports.otio import render_otio
from streamseg.outputs.exports.scene_list import escape_formula, render_csv
from streamseg.outputs.exports.shots import to_single_line
from streamseg.outputs.exports.timeline import Clip, Media, Timeline, allocate_reel, get_media_url

SUFFIXES = (".edl", ".otio", ".csv")


def render_results(results: Sequence[SearchResult], title: str, suffix: str) -> Iterator[str]:
    """`results` is not empty, and `suffix` is one of `SUFFIXES`."""
    if suffix == ".csv":
        records = [result.to_dict() for result in results]
        rows = (
            [escape_formula(value) if isinstance(value, str) else value for value in record.values()]
            for record in records
        )
        return render_csv([list(records[0]), *rows])
    clips = list(_iter_clips(results))
    return (render_edl if suffix == ".edl" else render_otio)(Timeline(title, lambda: clips))


def _iter_clips(results: Sequence[SearchResult]) -> Iterator[Clip]:
    reels: dict[str, str] = {}
    used_reels: set[str] = set()
    for result in results:
        shot, source_format = result.shot, result.source_format
        name = to_single_line(Path(shot.source).name) or shot.stream
        url = get_media_url(shot.source, Path(shot.source) if Path(shot.source).is_file() else None)
        if url not in reels:
            reels[url] = allocate_reel(name, used_reels)
        media = Media(name, url, reels[url], source_format.timecodes, source_format.audio_channels)
        label = to_single_line(result.name or result.label or "") or f"Result {result.rank}"
        yield Clip(media, shot.start_time, shot.end_time, label, result.to_dict())
