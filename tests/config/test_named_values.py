"""Letter case and Unicode in the names that users type."""

import pytest

from streamseg import InputError, Settings, UsageError
from streamseg.config import load_configuration
from streamseg.core.sources import parse_sources, validate_stream_name


def test_named_values_take_any_letter_case(tmp_path):
    path = tmp_path / "streamseg.toml"
    path.write_text(
        'log_format = "JSON"\n[streams."Tu\u0308r"]\nsource = "a.mp4"\nprofile = "Camera"\n'
        '[sinks.hook]\nplugin = "Webhook"\ntypes = ["Shot.End"]\nstreams = ["Tu\u0308r"]',
        "utf-8",
    )
    service, [(source, settings)], [sink] = load_configuration(path, environment={})
    assert (service.log_format, source.name, settings.profile) == ("json", "T\u00fcr", "camera")
    assert (sink.types, sink.streams) == ({"shot.end"}, {"T\u00fcr"})
    assert Settings().updated(profile="CAMERA").profile == "camera"


@pytest.mark.parametrize("name", ["Tür", "門", "द्वार", "cam_1.east-2"])
def test_a_stream_name_may_use_any_script(name):
    assert parse_sources([f"{name}=a.mp4"])[0].name == name


@pytest.mark.parametrize("name", ["", "a/b", "a+", "a#", "a b", "a\u202e", "a\udc80", "門" * 43])
def test_a_stream_name_that_is_unsafe_in_a_topic_or_path_is_refused(name):
    with pytest.raises(UsageError, match="bad stream name"):
        validate_stream_name(name)


def test_a_fingerprint_is_accepted_as_openssl_prints_it():
    printed = "sha256 Fingerprint=" + ":".join(["AB"] * 32)
    assert Settings().updated(tls_fingerprint=printed).tls_fingerprint == "ab" * 32
    with pytest.raises(InputError, match="64 hexadecimal digits"):
        Settings().updated(tls_fingerprint="ab" * 20)
