"""CSV with one row per condition."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain

from streamseg.core.timecode import format_clock_time
from streamseg.outputs.exports.conditions import Condition
from streamseg.outputs.exports.scene_list import escape_formula, render_csv
from streamseg.outputs.exports.shots import ShotList

_COLUMNS = [
    *("Stream", "Condition", "Zone", "Start Clock", "End Clock"),
    *("Start Frame", "Start Timecode", "Start Time (seconds)"),
    *("End Frame", "End Timecode", "End Time (seconds)"),
    *("Length (seconds)", "End Reason", "Area", "Score"),
    *("Start PTS", "End PTS", "Labels"),
]


def render_condition_list(shot_lists: Sequence[ShotList]) -> Iterator[str]:
    rows = (_build_row(shots.stream, condition) for shots in shot_lists for condition in shots.conditions)
    return render_csv(chain([_COLUMNS], rows))


def _build_row(stream: str, condition: Condition) -> Sequence[object]:
    start, end = condition.start, condition.end
    return [
        *map(escape_formula, (stream, condition.name, condition.zone)),
        *map(format_local_time, (start.utc, end.utc)),
        *(start.frame + 1, format_clock_time(start.time), f"{start.time:.3f}"),
        *(end.frame, format_clock_time(end.time), f"{end.time:.3f}"),
        *(f"{end.time - start.time:.3f}", condition.reason, condition.area, condition.score),
        *(start.pts, end.pts, escape_formula("; ".join(condition.labels))),
    ]


def format_local_time(utc: float | None) -> str:
    return datetime.fromtimestamp(utc).astimezone().isoformat(" ", "milliseconds") if utc else ""
