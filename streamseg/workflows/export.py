"""Writes export files, from the events of a run or from a saved event file."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from streamseg.core.events import Event, ShotEnd, ShotTag, StreamEnd
from streamseg.core.sources import validate_stream_name
from streamseg.core.state import StreamState
from streamseg.core.timeline import START_POSITION
from streamseg.errors import UsageError
from streamseg.outputs.exports.as_run import render_as_run_log
from streamseg.outputs.exports.chapters import (
    iter_condition_chapters,
    iter_shot_chapters,
    render_ffmetadata,
    render_webvtt,
)
from streamseg.outputs.exports.collector import EventCollector
from streamseg.outputs.exports.condition_list import render_condition_list
from streamseg.outputs.exports.edl import render_edl
from streamseg.outputs.exports.event_file import read_events
from streamseg.outputs.exports.otio import render_otio
from streamseg.outputs.exports.scene_list import render_scene_list
from streamseg.outputs.exports.shots import ShotList
from streamseg.outputs.exports.timeline import build_shot_timeline
from streamseg.storage.files import require_writable, write_atomically
lazy from streamseg.web.report import render_report
lazy from streamseg.workflows.extract import read_start_times
lazy from streamseg.workflows.report_images import load_report_images

log = logging.getLogger(__name__)

STREAM_PLACEHOLDER = "{stream}"
_SINGLE_STREAM_SUFFIXES = (".edl", ".otio", ".vtt", ".ffmetadata")
_SUFFIXES = [".csv", *_SINGLE_STREAM_SUFFIXES, ".html"]


class Exporter:
    """Writes `paths` from the events in `collector`. Files in `inputs` are never overwritten."""

    def __init__(self, paths: Sequence[Path], inputs: Iterable[Path]) -> None:
        for path in paths:
            if _get_suffix(path) not in _SUFFIXES:
                raise UsageError(f"cannot export to {path}: the name must end in {', '.join(_SUFFIXES)}")
        self._paths, self._inputs, self._streams = paths, list(inputs), list[str]()
        self.collector = EventCollector()
        self.failures: dict[str, str] = {}
        """The reason by stream. A file that fails to open has no events, but a report lists it."""

    def validate_streams(self, streams: Sequence[str]) -> None:
        """Raise UsageError, before any analysis, if a path cannot be written for `streams`."""
        for path in self._paths:
            if (
                len(streams) > 1
                and _get_suffix(path) in _SINGLE_STREAM_SUFFIXES
                and STREAM_PLACEHOLDER not in str(path)
            ):
                raise UsageError(
                    f"{path} can contain one stream, and there are {len(streams)}: "
                    f"put {STREAM_PLACEHOLDER} in its name"
                )
        self._streams = list(streams)
        validate_output_paths([path for path, _ in self._expand_paths(streams)], self._inputs)

    def write(self, videos: Mapping[str, Path], state_directory: Path | None = None) -> bool:
        """Returns whether every file was written; a failure skips one file. `videos` is keyed by stream.

        A report takes thumbnails that no video file supplies from the journal in `state_directory`.
        """
        shot_lists = build_shot_lists(self.collector, videos)
        inputs = [*self._inputs, *(shot_list.video for shot_list in shot_lists.values() if shot_list.video)]
        all_written = True
        for path, streams in self._expand_paths(sorted({*self._streams, *shot_lists})):
            try:
                if not (selected := [shot_lists[stream] for stream in streams if stream in shot_lists]):
                    raise UsageError(f"{path} is not written, as there is no shot")
                validate_output_paths([path], inputs)
                with (
                    write_atomically(path) as temporary_path,
                    temporary_path.open("w", encoding="utf-8", newline="") as file,
                ):
                    if _get_suffix(path) == ".html":
                        file.writelines(self._render_report(path, selected, state_directory))
                    else:
                        file.writelines(self._render_file(path, selected))
            except UsageError as error:
                log.error("%s", error)
                all_written = False
        return all_written

    def _expand_paths(self, streams: Sequence[str]) -> list[tuple[Path, Sequence[str]]]:
        files: list[tuple[Path, Sequence[str]]] = []
        for path in self._paths:
            if STREAM_PLACEHOLDER in str(path):
                files += [
                    (Path(str(path).replace(STREAM_PLACEHOLDER, _validate_path_component(name))), [name])
                    for name in streams
                ]
            else:  # a reload may have added streams
                files.append(
                    (path, self._streams if _get_suffix(path) in _SINGLE_STREAM_SUFFIXES else streams)
                )
        return files

    def _render_file(self, path: Path, shot_lists: Sequence[ShotList]) -> Iterator[str]:
        lists_conditions = path.stem.lower().endswith(".conditions")
        iter_chapters = iter_condition_chapters if lists_conditions else iter_shot_chapters
        match _get_suffix(path):
            case ".csv" if f".{path.stem.lower()}".endswith((".asrun", ".as-run")):
                return render_as_run_log(shot_lists)
            case ".csv":
                return (render_condition_list if lists_conditions else render_scene_list)(shot_lists)
            case ".edl":
                return render_edl(build_shot_timeline(shot_lists[0]))
            case ".otio":
                return render_otio(build_shot_timeline(shot_lists[0]))
            case ".vtt":  # a player skips audio with negative timestamps, which is encoder delay
                container_start, video_start = read_start_times(shot_lists[0])
                offset_seconds = max(0.0, video_start - max(0.0, container_start))
                return render_webvtt(iter_chapters(shot_lists[0]), offset_seconds)
            case _:  # .ffmetadata: FFmpeg shifts every stream so that the container starts at zero
                container_start, video_start = read_start_times(shot_lists[0])
                return render_ffmetadata(
                    iter_chapters(shot_lists[0]), max(0.0, video_start - container_start)
                )

    def _render_report(
        self, path: Path, shot_lists: Sequence[ShotList], state_directory: Path | None
    ) -> Iterator[str]:
        thumbnails: dict[tuple[str, int], bytes] = {}
        for shot_list in shot_lists:
            events = self.collector.spool.iter_events(shot_list.stream)
            thumbnails |= load_report_images(shot_list, events, state_directory)
        streams = {shot_list.stream for shot_list in shot_lists}
        if path in self._paths:  # it has no placeholder, so it covers the streams without shots too
            streams |= {*self.collector.list_streams(), *self.failures}
        return render_report(list(streams), self._iter_report_events, thumbnails)

    def _iter_report_events(self, stream: str) -> Iterator[Event]:
        """Provisional tags are omitted, except the last one of an open shot."""
        if stream not in self.collector.list_streams():
            detail = self.failures[stream]
            yield StreamState().create_event(
                stream, StreamEnd, START_POSITION, reason="failed", detail=detail
            )
            return
        open_tag = None
        for event in self.collector.spool.iter_events(stream):
            if isinstance(event, ShotTag) and not event.final:
                open_tag = event
                continue
            if isinstance(event, ShotTag | ShotEnd):
                open_tag = None
            yield event
        if open_tag:
            yield open_tag


def load_events(path: Path, collector: EventCollector, stream_filter: str | None = None) -> list[str]:
    """Load `path` ("-" for standard input) into `collector`. Returns the streams that have shots."""
    name = "standard input" if (is_piped := str(path) == "-") else str(path)
    try:
        with open(0 if is_piped else path, encoding="utf-8-sig", closefd=not is_piped) as file:
            collector.write(read_events(file, name), stream_filter)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8 text; give the events that `run --json` prints") from None
    for stream in collector.list_streams():
        validate_stream_name(stream)
    if not (streams := list(build_shot_lists(collector, {}))):
        qualifier = f" of the stream {stream_filter!r}" if stream_filter else ""
        raise UsageError(f"{name} contains no shot{qualifier}")
    for stream, replaced_count in collector.discarded_run_counts.items():
        log.warning("%s contains %d runs of %s; the last one is used", name, replaced_count + 1, stream)
    return streams


def build_shot_lists(collector: EventCollector, videos: Mapping[str, Path]) -> dict[str, ShotList]:
    """Keyed by stream, omitting those without shots. A video defaults to the source in `stream.up`."""
    shot_lists = (
        ShotList(stream, partial(collector.spool.iter_events, stream), videos.get(stream))
        for stream in collector.list_streams()
    )
    return {shot_list.stream: shot_list for shot_list in shot_lists if shot_list}


def validate_output_paths(paths: Iterable[Path], inputs: Sequence[Path]) -> None:
    """Raise UsageError if a path is not writable, is repeated, or is the same file as one of `inputs`."""
    resolved_paths = set()
    for path in paths:
        require_writable(path)
        if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
            raise UsageError(f"cannot write {path}: it is an input")
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise UsageError(f"cannot write {path}: it is read-only, or not a regular file")
        if path.resolve() in resolved_paths:
            raise UsageError(f"{path} is given twice")
        resolved_paths.add(path.resolve())


def _get_suffix(path: Path) -> str:
    return path.suffix.lower()


def _validate_path_component(stream: str) -> str:
    if not stream.strip("."):
        raise UsageError(f"the stream name {stream!r} cannot be part of a path")
    return stream
