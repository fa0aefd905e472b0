"""CSV, with the columns of PySceneDetect's scene list followed by streamseg's."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from itertools import chain

from streamseg.core.timecode import format_clock_time
from streamseg.outputs.exports.conditions import Condition
from streamseg.outputs.exports.shots import Shot, ShotList, get_condition_label, to_single_line

_PYSCENEDETECT_COLUMNS = [
    "Scene Number",
    *("Start Frame", "Start Timecode", "Start Time (seconds)"),
    *("End Frame", "End Timecode", "End Time (seconds)"),
    *("Length (frames)", "Length (timecode)", "Length (seconds)"),
]
_STREAMSEG_COLUMNS = ["Stream", "Shot", "Tag", "Name", "Start SMPTE", "End SMPTE"]
_STREAMSEG_COLUMNS += ["Transition", "Transition Frames", "Confidence", "Conditions", "Start PTS", "End PTS"]
_STREAMSEG_COLUMNS += ["Label", "Label Score"]


def render_scene_list(shot_lists: Sequence[ShotList]) -> Iterator[str]:
    rows = (
        _build_row(shot_list.stream, shot, continued + started)
        for shot_list in shot_lists
        for shot, continued, started in shot_list.iter_with_conditions()
    )
    return render_csv(chain[Sequence[object]]([_PYSCENEDETECT_COLUMNS + _STREAMSEG_COLUMNS], rows))


def render_csv(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    for row in rows:
        csv.writer(line := StringIO(), lineterminator="\n").writerow(row)
        yield line.getvalue()


def _build_row(stream: str, shot: Shot, conditions: Sequence[Condition]) -> list[object]:
    start, end, start_event = shot.start, shot.end, shot.start_event
    return [
        shot.number,
        *_format_time_columns(
            start.frame + 1, start.time
        ),  # PySceneDetect counts from 1, and includes the end
        *_format_time_columns(end.frame, end.time),
        *_format_time_columns(end.frame - start.frame, end.time - start.time),
        escape_formula(stream),
        shot.id,
        *map(
            escape_formula,
            (shot.tag, shot.name, start_event.timecode if start_event else None, shot.end_timecode),
        ),
        *(
            (start_event.transition, start_event.transition_frames, start_event.confidence)
            if start_event
            else ("", "", "")
        ),
        escape_formula("; ".join(dict.fromkeys(map(get_condition_label, conditions)))),
        start.pts,
        end.pts,
        escape_formula(shot.label),
        shot.label_score,
    ]


def _format_time_columns(frame_count: int, seconds: float) -> tuple[int, str, str]:
    milliseconds = round(seconds * 1000)
    return frame_count, format_clock_time(milliseconds / 1000), f"{milliseconds / 1000:.3f}"


def escape_formula(text: str | None) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    text = to_single_line(text or "")
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
