"""`events --last`: the same events as the end of the full output, from few rows."""

from datetime import UTC, datetime
from unittest import mock

import pytest
from click.testing import CliRunner

from streamseg.cli.events import events
from streamseg.storage.journal import entries
from tests.support.camera_events import START_UTC, build_camera_events, store_camera_events

EVENT_COUNT = 4000


@pytest.fixture(scope="module")
def list_events(tmp_path_factory):
    """One event a second. The condition `covered` is open from the first, and the others alternate."""
    directory = tmp_path_factory.mktemp("state")
    rows = [("condition.start", 0, {"condition": "covered"})]
    rows += [
        (f"condition.{'start' if second % 2 else 'end'}", second, {}) for second in range(1, EVENT_COUNT)
    ]
    store_camera_events(directory, build_camera_events(rows))

    def list_events(*options):
        result = CliRunner().invoke(events, ["--state", str(directory), "--json", *map(str, options)])
        assert result.exit_code == 0, result.output
        return result.stdout.splitlines()

    return list_events


def format_time(seconds):
    return datetime.fromtimestamp(START_UTC + seconds, UTC).isoformat()


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--type", "condition.end"),
        ("--since", format_time(3000)),
        ("--since", format_time(100), "--until", format_time(1999.5)),
    ],
)
def test_the_last_events_are_the_end_of_the_full_output(list_events, options):
    lines = list_events(*options)
    for count in (1, 600, len(lines) - 1, len(lines), 10**30):
        assert list_events(*options, "--last", count) == lines[-count:]


@pytest.mark.parametrize("options", [(), ("--until", format_time(3000))])
def test_older_rows_are_not_decoded(list_events, monkeypatch, options):
    decode_row = mock.Mock(wraps=entries.decode_row)
    monkeypatch.setattr(entries, "decode_row", decode_row)
    assert len(list_events(*options, "--last", 5)) == 5
    assert 0 < decode_row.call_count < EVENT_COUNT / 4
