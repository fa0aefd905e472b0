"""Warnings of the rules that a sink's streams can never satisfy."""

import pytest

from streamseg.config import load_configuration
from streamseg.runtime import outputs
from tests.support.text_model import ColorTextModel

STREAMS = """
[streams]
tv = { source = "tv.mp4" }
[streams.door]
source = "door.mp4"
profile = "camera"
zones.gate.polygon = [[0, 0], [1, 0], [1, 1]]
labels.person = "a red object"
[streams.yard]
source = "yard.mp4"
profile = "camera"
zones.lawn.polygon = [[0, 0], [1, 0], [1, 1]]
labels.vehicle = "a blue object"
"""


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ('zones = ["gate", "lawn"]', None),
        ('zones = "gate"\nstreams = "door"', None),
        ('conditions = ["frozen", "silence", "moved"]', None),
        ('labels = ["person", "vehicle"]', None),
        ('zones = "gate"', "zones: the stream yard can never report 'gate'"),
        ('zones = ["gate", "lawn"]\nstreams = "door"', "zones: none of its streams can report 'lawn'"),
        ('zones = "gate"\nstreams = "tv"', "zones: none of its streams reports activity"),
        ('zones = "gate"\nconditions = "black"', "zones: the rule has no effect"),
        ('conditions = "activity"', "conditions: the stream tv can never report 'activity'"),
        ('conditions = ["bars", "silence"]', "the streams door, yard can never report 'bars' or 'silence'"),
        ('labels = "person"', "labels: the stream yard can never report 'person'"),
        ('labels = "person"\nstreams = "tv"', "labels: none of its streams reports activity"),
    ],
)
def test_unsatisfiable_rule_gets_one_warning(tmp_path, caplog, monkeypatch, rules, expected):
    monkeypatch.setattr(outputs, "load_text_model", lambda _: ColorTextModel())
    (path := tmp_path / "c.toml").write_text(f"{STREAMS}[sinks.webhook]\n{rules}")
    outputs.validate_label_rules(load_configuration(path))
    assert len(caplog.messages) == bool(expected)
    assert all(message.startswith("sinks.webhook: ") and expected in message for message in caplog.messages)
