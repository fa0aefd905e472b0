from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamseg import UsageError
from streamseg.core.sources import parse_source, parse_sources


def test_stream_names_are_derived_from_locations_and_deduplicated():
    arguments = [
        "a/Café clip.mp4",
        "b/Cafe clip.mkv",
        "rtsp://u:p@cam:554/live/1?token=x",
        "-",
        "stdin=x.mp4",
    ]
    names = [source.name for source in parse_sources(arguments)]
    assert names == ["Cafe-clip", "Cafe-clip-2", "cam-live-1", "stdin-2", "stdin"]


@settings(derandomize=True, max_examples=200)
@given(st.text("@#%/:&= é4f", max_size=8))
def test_any_password_round_trips_and_is_redacted(suffix):
    password = f"secret{suffix}"
    source = parse_source(f"rtsp://admin:{password}@camera:554/main?token=a@b")
    assert source.display == "rtsp://camera:554/main"
    assert "secret" not in repr(source)
    parts = urlsplit(source.locations[-1])
    assert (parts.hostname, unquote(parts.password), parts.query) == ("camera", password, "token=a@b")


def test_at_sign_in_path_is_not_parsed_as_credentials():
    assert parse_source("https://host/@news/live.m3u8").locations == ("https://host/@news/live.m3u8",)


def test_password_in_path_is_redacted():
    assert parse_source("rtsp://cam/user=admin&password=secret&channel=1.sdp").display == "rtsp://cam/"


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["a=x", "a=y"], "twice"),
        (["-", "-"], "once"),
        (["a b=x"], "name"),
        (["srt://h:1?passphrase=x"], "ffmpeg"),
    ],
)
def test_invalid_sources_are_rejected(arguments, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        parse_sources(arguments)
