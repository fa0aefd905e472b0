"""Common code of `stills` and `split`: analyse a video or load its events, and write the files."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from streamseg.cli.options import add_settings_options, build_settings
from streamseg.core.text import escape_control_characters
from streamseg.errors import SourceError, UsageError
lazy from streamseg.config.loading import drop_unset_options
lazy from streamseg.core.sources import Source, parse_source
lazy from streamseg.outputs.exports.collector import EventCollector
lazy from streamseg.outputs.exports.excerpts import (
    Excerpt,
    concatenate_excerpts,
    list_activity_excerpts,
    list_label_excerpts,
    list_shot_excerpts,
)
lazy from streamseg.outputs.exports.shots import ShotList
lazy from streamseg.workflows.analyze import analyze
lazy from streamseg.workflows.export import build_shot_lists, load_events, validate_output_paths

log = logging.getLogger(__name__)

type ShotWriter = Callable[[ShotList, Mapping[Path, Excerpt]], Iterator[Path]]

_ACTIVITY_PADDING_SECONDS = 1.0


def _validate_seconds(context: click.Context, option: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and not 0 <= seconds < math.inf:
        raise click.BadParameter(f"expected 0 or more seconds, not {seconds:g}")
    return seconds


_OPTIONS = [
    click.argument("video"),
    click.option("-o", "--out", type=Path, metavar="DIR", required=True, help="The output directory."),
    click.option("--events", type=Path, metavar="FILE", help="Use saved events, without analysis."),
    click.option(
        "--by",
        type=click.Choice(["shot", "activity", "label"], case_sensitive=False),
        default="shot",
        help="Write one file for each of these. Default: shot.",
    ),
    click.option(
        "--pad",
        type=float,
        metavar="SECONDS",
        callback=_validate_seconds,
        help="Add this before and after each part. Default: 1 for activity, otherwise 0.",
    ),
    click.option(
        "--join",
        type=float,
        metavar="SECONDS",
        callback=_validate_seconds,
        help="Join activity, or a label's segments, across gaps of at most this after padding. Default: 0.",
    ),
    click.option("--stream", metavar="NAME", help="The stream name, used as the file name prefix."),
    add_settings_options,
]


def add_per_shot_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Add the arguments of `write_shot_files`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def write_shot_files(
    write: ShotWriter,
    suffix: str,
    video: str,
    out: Path,
    events: Path | None,
    stream: str | None,
    by: str,
    pad: float | None,
    join: float | None,
    concat: bool = False,
    **options: Any,
) -> None:
    """Print the path of each file written. If reading fails midway, write the earlier shots, then raise."""
    source, collector, read_error = parse_source(video, stream), EventCollector(), None
    video_path = Path(source.locations[0])
    if source.scheme != "file" or options["live"] or (video_path.exists() and not video_path.is_file()):
        raise UsageError(f"{source.display} is not a video file; save it as one first")
    if events and (passed_options := drop_unset_options(options)):
        raise UsageError(f"{_get_option_flag(next(iter(passed_options)))} has no effect with --events")
    if join is not None and by == "shot":
        raise UsageError("--join needs --by activity or --by label")
    if by == "activity" and not events:
        if options["profile"] == "broadcast" and not options["detectors"]:
            raise UsageError("--profile broadcast detects no activity; omit it with --by activity")
        options["profile"] = options["profile"] or "camera"
    if not video_path.exists():
        raise SourceError(f"{source.display}: no such file or directory")
    name = _select_stream(load_events(events, collector, stream), source) if events else source.name
    input_paths = [video_path, events] if events else [video_path]
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot create the directory {out}: {error.strerror}") from None
    validate_output_paths([out / f"{name}-0001{suffix}"], input_paths)
    if not events:
        read_error = _analyze_video(source, options, collector)
    if shots := build_shot_lists(collector, {name: video_path}).get(name):
        excerpts = _list_excerpts(shots, by, pad, join or 0.0)
        if not excerpts:
            hint = "; `run` detects it with --profile camera" if events and by == "activity" else ""
            log.warning("no file is written, as %s has no %s%s", events or source.display, by, hint)
        elif concat:
            excerpts = [concatenate_excerpts(excerpts, by)]
        paths = {out / f"{name}-{excerpt.name}{suffix}": excerpt for excerpt in excerpts}
        validate_output_paths(paths, input_paths)
        for path in write(shots, paths) if paths else ():
            click.echo(escape_control_characters(str(path)))
    if read_error:
        raise read_error


def _list_excerpts(shots: ShotList, by: str, padding: float | None, max_gap: float) -> list[Excerpt]:
    if by == "activity":
        return list_activity_excerpts(
            shots, _ACTIVITY_PADDING_SECONDS if padding is None else padding, max_gap
        )
    if by == "label":
        return list_label_excerpts(shots, padding or 0.0, max_gap)
    return list_shot_excerpts(shots, padding or 0.0)


def _get_option_flag(parameter_name: str) -> str:
    parameters = click.get_current_context().command.params
    return next(parameter.opts[0] for parameter in parameters if parameter.name == parameter_name)


def _select_stream(streams: list[str], source: Source) -> str:
    if len(streams) > 1 and source.name not in streams:
        raise UsageError(f"--events contains {len(streams)} streams: choose one with --stream")
    return source.name if len(streams) > 1 else streams[0]


def _analyze_video(source: Source, options: dict[str, Any], collector: EventCollector) -> SourceError | None:
    try:
        settings = asdict(build_settings(options))
        collector.write(analyze(source.locations[0], stream=source.name, **settings))
    except SourceError as error:
        return error
    return None
