"""Conditions in exports, for a camera whose shot has not ended."""

import csv
import json
import os
import subprocess
from datetime import datetime

import pytest

from streamseg.workflows.export import Exporter
from tests.support.camera_events import START_UTC, build_camera_events

READ_MARKERS = """
import json, sys, opentimelineio as otio
path = sys.argv[1]
(clip,) = otio.adapters.read_from_file(path, **({"rate": 25} if path.endswith("edl") else {})).find_clips()
print(json.dumps([[m.name.split(",")[0], m.marked_range.start_time.to_seconds()] for m in clip.markers]))
"""
EVENTS = build_camera_events(
    [
        *[("stream.up", 0), ("shot.start", 0), ("shot.tag", 0)],
        ("condition.start", 10, {"zone": "gate"}),
        ("condition.start", 12, {"zone": "-yard"}),
        ("condition.end", 15, {"zone": "gate", "area": 0.2}),
        ("condition.start", 20, {"condition": "covered"}),
        ("condition.end", 30, {"zone": "-yard", "reason": "settled"}),
    ]
)


@pytest.fixture
def export(tmp_path):
    def export_events(name, events=EVENTS):
        exporter = Exporter([tmp_path / name], [])
        exporter.collector.write(events)
        exporter.validate_streams(["door"])
        assert exporter.write({})
        return (tmp_path / name).read_text()

    return export_events


def select_columns(text, *columns):
    return [tuple(row[column] for column in columns) for row in csv.DictReader(text.splitlines())]


def test_scene_list_has_the_open_shot_and_its_conditions(export):
    assert select_columns(export("a.csv"), "End Frame", "Tag", "Conditions") == [
        ("750", "t1", "activity (gate); activity (-yard); covered")
    ]


def test_conditions_are_listed_in_each_shot_that_they_overlap(export):
    rows = [
        ("shot.start", 0),
        ("condition.start", 1),
        ("shot.end", 2),
        ("shot.start", 2),
        ("condition.end", 4),
    ]
    rows += [("shot.end", 4, {"start_frame": 50, "start_time": 2}), ("shot.start", 4)]
    text = export("a.csv", build_camera_events(rows))
    assert select_columns(text, "Conditions") == [("activity",), ("activity",), ("",)]


def test_condition_list_pairs_by_condition_and_zone(export):
    text = export("a.conditions.csv")
    assert select_columns(text, "Condition", "Zone", "Length (seconds)", "End Reason", "Area") == [
        ("activity", "gate", "5.000", "cleared", "0.2"),
        ("activity", "'-yard", "18.000", "settled", ""),
        ("covered", "", "10.000", "open", ""),
    ]
    assert datetime.fromisoformat(select_columns(text, "Start Clock")[0][0]).timestamp() == START_UTC + 10


def test_excerpt_without_shot_events_is_exported(export):
    text = export("a.conditions.csv", EVENTS[4:])
    assert select_columns(text, "Zone", "Start Time (seconds)", "End Time (seconds)") == [
        ("'-yard", "12.000", "30.000"),
        ("gate", "12.000", "15.000"),
        ("", "20.000", "30.000"),
    ]


@pytest.mark.parametrize("name", ["a.otio", "a.edl"])
def test_opentimelineio_reads_conditions_as_markers(export, name, tmp_path):
    python = os.environ.get("OTIO_PYTHON") or pytest.skip("needs OTIO_PYTHON, a Python with OpenTimelineIO")
    export(name)
    markers = json.loads(subprocess.check_output([python, "-c", READ_MARKERS, tmp_path / name], timeout=60))
    assert markers == [["activity (gate)", 10], ["activity (-yard)", 12], ["covered", 20]]


def test_cues_and_chapters_list_shots_or_conditions(export):
    assert export("a.vtt") == "WEBVTT\n\n1\n00:00:00.000 --> 00:00:30.000\nt1\n"
    assert "\n2\n00:00:12.000 --> 00:00:30.000\nactivity (-yard)\n" in export("a.conditions.vtt")
    assert "START=10000000\nEND=15000000\ntitle=activity (gate)\n" in export("a.conditions.ffmetadata")
