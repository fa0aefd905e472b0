"""The as-run log: CSV with one row per airing of a reference clip."""

from collections.abc import Iterator, Sequence
from itertools import chain

from streamseg.core.events import MatchEnd
from streamseg.outputs.exports.condition_list import format_local_time
from streamseg.outputs.exports.scene_list import escape_formula, render_csv
from streamseg.outputs.exports.shots import ShotList

_COLUMNS = [
    *("Stream", "Reference", "Start Clock", "End Clock"),
    *("Start Frame", "Start Timecode", "Start Time (seconds)", "Start PTS"),
    *("End Frame", "End Timecode", "End Time (seconds)", "End PTS"),
    *("Length (seconds)", "Reference In (seconds)", "Reference Out (seconds)", "Fraction Aired"),
    "Similarity",
]


def render_as_run_log(shot_lists: Sequence[ShotList]) -> Iterator[str]:
    """A start that was withdrawn, with a `fraction` of 0, has no row."""
    rows = (
        _build_row(shots, match)
        for shots in shot_lists
        for match in shots.iter_matches()
        if match.fraction != 0
    )
    return render_csv(chain([_COLUMNS], rows))


def _build_row(shots: ShotList, match: MatchEnd) -> Sequence[object]:
    length, end_utc = match.time - match.start_time, match.source_utc or match.utc
    return [
        *map(escape_formula, (shots.stream, match.reference)),
        *map(format_local_time, (end_utc and end_utc - length, end_utc)),
        *(match.start_frame + 1, shots.timecodes.format(match.start_time), f"{match.start_time:.3f}"),
        *(match.start_pts, match.frame, match.timecode, f"{match.time:.3f}", match.pts),
        *(f"{length:.3f}", match.reference_in, match.reference_out, match.fraction, match.similarity),
    ]
