"""Which events a sink's rules deliver. The filter is restored from its stored state before each event."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from streamseg import UsageError
from streamseg.config import load_configuration
from streamseg.config.sinks import parse_sinks
from streamseg.runtime.outputs import validate_label_rules
from streamseg.runtime.sinks.rule_filter import RuleFilter
from streamseg.storage.incidents import arming as arming_module
from streamseg.storage.incidents.arming import Arming
from tests.support.event_builder import make_event

MONDAY = 1_799_020_800  # 2027-01-04 00:00 UTC


def make_start(time, condition="activity", **fields):
    return make_event("condition.start", time, **{"condition": condition, "utc": MONDAY + time} | fields)


def make_end(time, condition="activity", **fields):
    defaults = {"condition": condition, "utc": MONDAY + time, "reason": "cleared"}
    return make_event("condition.end", time, **defaults | fields)


def make_incidents(*ranges, **fields):
    return [
        event for start, end in ranges for event in (make_start(start, **fields), make_end(end, **fields))
    ]


def filter_events(events, arming=None, delay=0, **table):
    [settings], sent, state = parse_sinks({"a": table}, Path(), {}), [], None
    for event in events:
        rule_filter = RuleFilter(settings, arming or Arming(None), state)
        rule_filter.process_event(event, MONDAY + event.time + delay, sent.append)
        state = rule_filter.encode_state()
    return [event.time for event in sent]


def make_arming(monkeypatch, *changes):
    arming = Arming(None)
    for time, stream, is_armed in changes:
        monkeypatch.setattr(arming_module, "time", SimpleNamespace(time=lambda time=time: MONDAY + time))
        arming.set_armed(stream, is_armed, "a test")
    return arming


def test_zones_select_activity_and_keep_tampering():
    events = (
        make_incidents((1, 2), zone="gate") + make_incidents((3, 4), zone="road") + make_incidents((5, 6))
    )
    events += make_incidents((7, 8), condition="covered")
    assert filter_events(events, zones="gate") == [1, 2, 7, 8]
    assert filter_events(events, conditions="covered") == [7, 8]


@pytest.mark.parametrize("fields", [{}, {"utc": None}], ids=["live", "file"])
def test_cooldown_drops_whole_incidents_and_defers_an_open_one(fields):
    events = make_incidents((0, 5), (10, 20), (50, 70), (100, 110), (120, 121), **fields)
    assert filter_events(events, cooldown=60) == [0, 5, 50, 70, 120, 121]


def test_cooldown_is_per_stream_condition_and_zone():
    events = [make_start(0), make_start(1, zone="gate"), make_start(2, "moved"), make_start(3, stream="yard")]
    assert filter_events(events, cooldown=60) == [0, 1, 2, 3]


def test_schedule_delivers_incidents_that_overlap_it():
    events = make_incidents((0, 59), (59, 61), (119, 130), (140, 150))
    assert filter_events(events, schedule="Mon 00:01-00:02", timezone="UTC") == [59, 61, 119, 130]


def test_late_events_are_judged_by_the_arming_at_their_own_time(monkeypatch):
    arming = make_arming(
        monkeypatch, (10, None, False), (30, "yard", True), (50, "tv", True), (70, None, False)
    )
    events = make_incidents((5, 15), (20, 40), (45, 55), (80, 90)) + make_incidents(
        (91, 92), condition="moved"
    )
    assert filter_events(events, arming) == [5, 15, 45, 55, 91, 92]
    assert filter_events(events, arming, always_armed=False) == [5, 15, 45, 55]
    assert len(filter_events(events, arming, always_armed=True)) == len(events)


def test_pruned_arming_history_keeps_each_state(monkeypatch):
    monkeypatch.setattr(arming_module, "_MAX_CHANGE_COUNT", 2)
    changes = [
        (1, "a", False),
        (2, None, False),
        (3, "a", True),
        *((time, "b", True) for time in range(4, 9)),
    ]
    assert list(map(make_arming(monkeypatch, *changes).is_armed, "abc")) == [True, True, False]


def test_crash_does_not_release_a_start_for_the_time_of_the_outage():
    events = [make_start(0), make_end(10, reason="interrupted", interrupted=True)]
    assert filter_events(events, delay=55, schedule="00:01-00:02", timezone="UTC") == []


def test_interrupted_tampering_resumes_despite_the_cooldown():
    events = [make_start(0, "moved"), make_end(1, "moved", reason="stream_end")]
    events += make_incidents((2, 3), (4, 5), condition="moved")
    assert filter_events(events, cooldown=60) == [0, 1, 2, 3]


def test_end_without_a_delivered_start_is_dropped():
    assert filter_events([make_end(1)]) == []


def test_interrupted_tampering_expires_unless_the_next_run_reports_it():
    rule_filter = RuleFilter(parse_sinks({"a": {}}, Path(), {})[0], Arming(None))
    up_fields = dict.fromkeys(("source", "codec", "pixel_format", "frame_rate", "start_timecode"), "")
    events = [
        make_start(0, "moved"),
        make_end(1, "moved", reason="stream_end"),
        make_event("stream.up", 500, utc=MONDAY + 500, width=1, height=1, fps=25, **up_fields),
        *(make_event("window.segments", time, segments=[]) for time in (550, 570)),
    ]
    open_counts = []
    for event in events:
        rule_filter.process_event(event, MONDAY + event.time, lambda _: None)
        open_counts.append(len(rule_filter.list_open_conditions("tv")))
    assert open_counts == [1, 1, 1, 1, 0]


def make_label(time, start, label, *, verified=True):
    fields = {
        "condition": "activity",
        "incident": f"e-{start}",
        "zone": None,
        "label": label,
        "score": 0.9,
        "verified": verified,
    }
    return make_event("condition.label", time, utc=MONDAY + time, seq=time, **fields)


def test_a_required_label_passes_matching_and_unverified_alerts():
    events = [make_start(0, seq=0), make_label(1, 0, "animal"), make_end(5)]
    events += [make_start(10, seq=10), make_label(11, 10, None), make_label(13, 10, "person"), make_end(15)]
    events += [make_start(20, seq=20), make_label(24, 20, None, verified=False), make_end(25)]
    events += make_incidents((30, 31), condition="covered")
    assert filter_events(events, labels="person") == [10, 11, 13, 15, 20, 24, 25, 30, 31]
    assert filter_events(events, conditions="covered") == [30, 31]


def test_a_label_rule_for_a_camera_without_labels_is_refused(tmp_path):
    (path := tmp_path / "cameras.toml").write_text(
        '[streams.door]\nsource = "door.mp4"\nprofile = "camera"\n[sinks.webhook]\nlabels = ["person"]\n'
    )
    with pytest.raises(UsageError, match="the stream door has no labels"):
        validate_label_rules(load_configuration(path))
