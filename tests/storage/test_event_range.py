"""Which events overlap a time range, and how many rows are read to find them."""

import os
import random

from streamseg.core.events import encode_json
from streamseg.core.state import StreamState
from streamseg.storage.journal.database import open_read_only
from streamseg.storage.journal.event_range import TimeRange
from streamseg.storage.journal.event_search import search_events
from tests.support.camera_events import START_UTC, build_camera_events, store_camera_events
from tests.support.cli import run_streamseg
from tests.support.stored_events import execute_sql


def query_sequence_numbers(connection, start, end, types=()):
    time_range = TimeRange(START_UTC + start, START_UTC + end)
    return [e.seq for _, e in search_events(connection, (), types, set(), time_range, apply_edits=True)]


def test_conditions_match_a_brute_force_overlap_test(tmp_path):
    generator, rows = random.Random(0), []
    for key in ({"zone": None}, {"zone": "Tür"}, {"zone": "gate"}, {"condition": "covered"}):
        times = sorted(generator.sample(range(1000), generator.choice([3, 7, 20])))
        for start, end in zip(times[::2], [*times[1::2], None], strict=False):
            rows.append(("condition.start", start, key, (start, end)))
            rows += [("condition.end", end, key, (start, end))] if end else []
    rows.sort(key=lambda row: row[1])
    delays = {seq: generator.choice([0, 0, 90]) for seq in range(len(rows))}
    store_camera_events(tmp_path, build_camera_events(row[:3] for row in rows), delays)
    with open_read_only(tmp_path) as connection:
        for _ in range(200):
            since, until = sorted(generator.sample(range(1100), 2))
            expected = [
                seq
                for seq, (*_, (start, end)) in enumerate(rows)
                if start < until and (end is None or end >= since)
            ]
            assert query_sequence_numbers(connection, since, until) == expected
            expected_ends = [seq for seq in expected if rows[seq][0] == "condition.end"]
            assert query_sequence_numbers(connection, since, until, ["condition.end"]) == expected_ends


def test_shots_outages_and_windows_overlap(tmp_path):
    segment = {
        "start_frame": 0,
        "end_frame": 1500,
        "start_time": 0,
        "end_time": 60,
        "label": "a",
        "name": None,
    }
    rows = [
        ("stream.up", 0),
        ("shot.start", 0),
        ("shot.tag", 0),
        ("window.segments", 0, {"segments": [segment]}),
    ]
    rows += [("shot.end", 100), ("stream.down", 100), ("stream.down", 110), ("stream.up", 200)]
    rows += [("shot.start", 200), ("shot.tag", 200)]
    store_camera_events(tmp_path, build_camera_events(rows), {3: 65})
    with open_read_only(tmp_path) as connection:
        assert query_sequence_numbers(connection, 10, 20) == [0, 1, 3, 4]
        assert query_sequence_numbers(connection, 62, 70) == [0, 1, 4]
        assert query_sequence_numbers(connection, 150, 160) == [5, 7]
        assert query_sequence_numbers(connection, 900, 1000) == [7, 8, 9]
        assert query_sequence_numbers(connection, -20, -10) == []


def test_spans_overlap_after_retention_removed_their_starts(tmp_path):
    rows = [("stream.up", 0), ("shot.start", 0), ("condition.start", 1, {"condition": "moved"})]
    rows += [("condition.start", 2), ("stream.loss", 50, {"duration": 1}), ("condition.end", 300)]
    events, state = build_camera_events(rows), StreamState()
    for event in events:
        state.apply_event(event)
    store_camera_events(tmp_path, events[4:])
    execute_sql(tmp_path, "INSERT INTO positions VALUES ('door', ?)", encode_json(state))
    with open_read_only(tmp_path) as connection:
        assert query_sequence_numbers(connection, 100, 200) == [0, 1, 2, 5]


def test_query_does_not_scan_the_journal(tmp_path):
    rows = [("stream.up", 0), ("shot.start", 0), ("condition.start", 0, {"condition": "moved"})]
    rows += [("condition.end" if time % 2 else "condition.start", time) for time in range(2, 20_000)]
    store_camera_events(tmp_path, build_camera_events(rows))
    with open_read_only(tmp_path) as connection:
        steps = []
        connection.set_progress_handler(lambda: steps.append(1), 1)
        assert query_sequence_numbers(connection, 10_000, 10_001) == [0, 1, 2, 10_001, 10_002]
        assert query_sequence_numbers(connection, 10_000, 10_001, ["shot.start"]) == [1]
    assert len(steps) < len(rows) / 2


def test_table_shows_local_times_zones_and_end_reasons(tmp_path):
    rows = [("condition.start", 0, {"zone": "gate"}), ("condition.start", 5)]
    rows += [("condition.end", 7, {"zone": "gate"}), ("condition.end", 65, {"reason": "stream_end"})]
    store_camera_events(tmp_path, build_camera_events(rows))
    arguments = "events", "--state", tmp_path, "--since", "2023-11-15 00:13:26", "--until", "00:14"
    header, *lines = run_streamseg(*arguments, env=os.environ | {"TZ": "EET-2"}).stdout.splitlines()
    assert [(line[:19], line[header.index("notes") :]) for line in lines] == [
        ("2023-11-15 00:13:20", "begins in zone gate"),
        ("2023-11-15 00:13:25", "begins"),
        ("2023-11-15 00:13:27", "ends in zone gate after 7.0 s"),
        ("2023-11-15 00:14:25", "ends after 60.0 s: stream_end"),
    ]
