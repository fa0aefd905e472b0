import pytest

from streamseg.core.redaction import redact_secrets
from streamseg.core.text import describe_exception


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("no URL: a/b", "no URL: a/b"),
        ("cannot open rtsp://admin:pw@host/live?key=1 now", "cannot open rtsp://... now"),
        ("No such command 'https://host/token'.", "No such command 'https://...'."),
        ("srt://a?passphrase=x and rtmp://b/key", "srt://... and rtmp://..."),
    ],
)
def test_urls_keep_only_their_scheme(text, expected):
    assert redact_secrets(text) == expected
    assert redact_secrets(expected) == expected


def test_longer_secret_is_replaced_before_its_substring():
    assert redact_secrets("key abc123, id abc", ["abc", "", "abc123"]) == "key ..., id ..."


def test_secret_matches_in_repr_form():
    secret = "pass\\word\n"
    assert redact_secrets(f"invalid value {secret!r}", [secret]) == "invalid value '...'"


def test_url_passed_as_secret_may_contain_whitespace():
    url = "rtsp://admin:two words\t@host/live"
    assert redact_secrets(f"{url!r} is invalid", [f"--source={url}"]) == "'rtsp://...' is invalid"


def test_short_url_secret_leaves_other_text_unchanged():
    assert redact_secrets("bad argument rtsp://a", ["rtsp://a"]) == "bad argument rtsp://..."


@pytest.mark.parametrize(
    ("message", "expected"),
    [("cannot open rtsp://admin:two words@host", "cannot open rtsp://..."), ("bad index", "bad index")],
)
def test_exception_description_ends_at_the_first_url(message, expected):
    with pytest.raises(ValueError) as raised:
        raise ValueError(message)
    location = f"test_redaction.py:{raised.tb.tb_lineno}"
    assert describe_exception(raised.value) == f"unexpected ValueError at {location}: {expected}"
