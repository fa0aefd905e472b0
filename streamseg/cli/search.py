"""`streamseg search`"""

import logging
import math
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from unicodedata import normalize

import click
lazy import msgspec
lazy from rich.cells import cell_len

from streamseg.core.text import escape_control_characters
from streamseg.errors import UsageError
lazy from streamseg.cli.time_range import parse_time_range
lazy from streamseg.core.search_results import SearchResult
lazy from streamseg.core.sources import parse_source
lazy from streamseg.core.timecode import format_clock_time
lazy from streamseg.outputs.exports.search_results import SUFFIXES, render_results
lazy from streamseg.retrieval.by_example import search_shots
lazy from streamseg.retrieval.by_text import normalize_query_text, search_text
lazy from streamseg.storage.archive.embedding_store import EmbeddingStore
lazy from streamseg.storage.archive.shot_stores import ShotFilter, list_state_directories, open_shot_stores
lazy from streamseg.storage.files import write_atomically
lazy from streamseg.storage.journal.database import open_read_only
lazy from streamseg.workflows.export import validate_output_paths
lazy from streamseg.workflows.search import describe_clip

log = logging.getLogger(__name__)

MAX_RESULT_COUNT = 10_000
_OPTIONAL_COLUMNS = ("label", "incident", "clip at")


@click.command()
@click.argument("clip", required=False)
@click.option("--text", metavar="TEXT", help="Rank shots and alerts by this description, instead of a clip.")
@click.option("--codebook", metavar="FILE", type=Path, help="Search the shots that `learn` stored.")
@click.option(
    "--state",
    "state_directories",
    metavar="DIR",
    type=Path,
    multiple=True,
    help="Search the shots that `index` or `run` stored. Repeatable. Default: the user data directory.",
)
@click.option("--stream", "streams", multiple=True, metavar="NAME", help="Only this stream. Repeatable.")
@click.option("--since", metavar="TIME", help="A time of day (02:00), an age (90m, 2h, 7d) or an ISO time.")
@click.option("--until", metavar="TIME", help="The end of the range, in the same forms.")
@click.option("--max-distance", metavar="X", type=float, default=math.inf, help="Omit more distant shots.")
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(1, MAX_RESULT_COUNT),
    default=10,
    help="Maximum number of results. Default: 10.",
)
@click.option(
    "--export",
    "export_paths",
    metavar="FILE",
    type=Path,
    multiple=True,
    help="Also write the results to an .edl, .otio or .csv file. Repeatable.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines instead of a table.")
def search(
    clip: str | None,
    text: str | None,
    codebook: Path | None,
    state_directories: tuple[Path, ...],
    streams: tuple[str, ...],
    since: str | None,
    until: str | None,
    max_distance: float,
    limit: int,
    export_paths: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Rank stored shots by their similarity to a clip or a text.

    CLIP is a video of one shot or several, or an image.
    """
    if not max_distance >= 0:
        raise UsageError(f"--max-distance must be 0 or more, not {max_distance}")
    if (clip is None) == (text is None):
        raise UsageError("give either CLIP or --text TEXT")
    if text is not None and codebook:
        raise UsageError("--text needs --state: a codebook has no embeddings")
    source = None if clip is None else parse_source(clip)
    title = source.name if source else normalize_query_text(text or "")
    if export_paths:
        _validate_export_paths(export_paths, [Path(path) for path in (clip, codebook) if path])
    stream_names = [normalize("NFC", stream) for stream in streams]
    shot_filter = ShotFilter(stream_names, *parse_time_range(since, until, time.time()))
    if source:
        stores = open_shot_stores(codebook, state_directories, shot_filter)
        results = search_shots(stores, partial(describe_clip, source), limit, max_distance)
    else:
        embedding_stores = [
            EmbeddingStore(partial(open_read_only, path), shot_filter, str(path))
            for path in list_state_directories(state_directories)
        ]
        results = search_text(embedding_stores, title, limit, max_distance)
    if not results:
        if export_paths:
            raise UsageError(f"{export_paths[0]} is not written, as no stored shot matches")
        log.warning("no stored shot matches")
        return
    for path in export_paths:
        with write_atomically(path) as temporary_path:
            content = "".join(render_results(results, title, path.suffix.lower()))
            temporary_path.write_text(content, encoding="utf-8", newline="")
    (_print_json if as_json else _print_table)(results)


def _validate_export_paths(paths: Sequence[Path], inputs: Sequence[Path]) -> None:
    for path in paths:
        if path.suffix.lower() not in SUFFIXES:
            raise UsageError(f"cannot export to {path}: the name must end in {', '.join(SUFFIXES)}")
    validate_output_paths(paths, inputs)


def _print_json(results: Sequence[SearchResult]) -> None:
    click.echo(msgspec.json.Encoder().encode_lines([result.to_dict() for result in results]), nl=False)


def _format_cells(result: SearchResult) -> dict[str, str | None]:
    shot, timecodes = result.shot, result.source_format.timecodes
    return {
        "distance": f"{result.distance:.3f}",
        "start": format_clock_time(shot.start_time),
        "end": format_clock_time(shot.end_time),
        "tag": shot.tag,
        "name": result.name,
        "label": result.label,
        "incident": result.incident and f"{shot.stream}/{result.incident.id}",
        "clip at": None if result.clip_time is None else format_clock_time(result.clip_time),
        "timecode in": timecodes.format(shot.start_time),
        "timecode out": timecodes.format(shot.end_time),
        "source": shot.source,
    }


def _print_table(results: Sequence[SearchResult]) -> None:
    """Print space-padded columns, so that paths are never wrapped or truncated."""
    records = [_format_cells(result) for result in results]
    headers = [
        header
        for header in records[0]
        if header not in _OPTIONAL_COLUMNS or any(record[header] for record in records)
    ]
    rows = [
        headers,
        *([escape_control_characters(record[key] or "-") for key in headers] for record in records),
    ]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        click.echo("  ".join(cells).rstrip())
