import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamseg.config import load_configuration
from streamseg.core.settings import Settings
from streamseg.errors import UsageError

STREAM_TOML = '[streams.door]\nsource = "rtsp://127.0.0.1/live"\n'
USERNAME_TOML = STREAM_TOML + 'username = "viewer"\n'


@pytest.fixture
def load(tmp_path):
    def load(content, source_arguments=(), options=None, **environment):
        path = tmp_path / "c.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_configuration(path, source_arguments, options, environment)

    return load


def get_password(configuration):
    ((source, _),) = configuration.streams
    (location,) = source.locations
    assert source.display == "rtsp://127.0.0.1/live"
    return unquote(urlsplit(location).password)


def test_precedence_is_command_line_environment_stream_defaults(load):
    text = 'http = "127.0.0.1:1"\nlog_format = "json"\n[defaults]\nwindow = 9\ntimeout = 9\nmin_shot = 9\n'
    text += f"realtime = true\n{STREAM_TOML}window = 8\ntimeout = 8\nmin_shot = 8\n"
    environment = {"STREAMSEG_WINDOW": "7", "STREAMSEG_TIMEOUT": "7", "STREAMSEG_HTTP": "[::1]:2"}
    service, ((_, stream_settings),), _ = load(text, options={"window": 6, "timeout": None}, **environment)
    assert stream_settings == Settings(window=6, timeout=7, min_shot=8, realtime=True)
    assert (service.http, service.log_format) == ("[::1]:2", "json")


def test_sources_on_the_command_line_replace_the_files_and_keep_their_tables(load):
    streams = load(
        USERNAME_TOML + 'password = { env = "UNSET" }\nwindow = 5', ["door=a.mp4", "b.mp4"]
    ).streams
    assert [(source.locations, stream_settings.window) for source, stream_settings in streams] == [
        (("a.mp4",), 5),
        (("b.mp4",), 60),
    ]


def test_detectors_come_from_the_layer_with_the_highest_precedence(load):
    def get_detectors(options=None, **environment):
        return (
            load(STREAM_TOML + 'detectors = ["a", "b"]', options=options, **environment)
            .streams[0][1]
            .detectors
        )

    assert get_detectors({"detectors": None}) == ("a", "b")
    assert get_detectors(STREAMSEG_DETECTORS='["c"]') == ("c",)
    assert get_detectors({"detectors": ("d", "e")}, STREAMSEG_DETECTORS='["c"]') == ("d", "e")


def test_paths_are_relative_to_the_file(load, tmp_path):
    text = 'state = "s"\npublish = "ipc://p"\n[streams.a]\nsource = "v/a.mp4"\ncodebook = "c"'
    service, ((source, stream_settings),), _ = load(text)
    assert (service.state, service.publish) == (f"{tmp_path}/s", f"ipc://{tmp_path}/p")
    assert (source.locations, stream_settings.codebook) == ((f"{tmp_path}/v/a.mp4",), f"{tmp_path}/c")


def test_every_setting_is_a_key_and_a_variable(load):
    for key, value in msgspec.to_builtins(Settings()).items():
        if value is not None:
            text = msgspec.json.encode(value).decode()
            assert load(f"{STREAM_TOML}{key} = {text}").streams[0][1] == Settings()
            assert (
                load(STREAM_TOML, **{f"STREAMSEG_{key.upper()}": text.strip('"')}).streams[0][1] == Settings()
            )


def test_byte_order_mark_and_crlf_are_accepted(load, tmp_path):
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbf p@ss#%41 \r\n")
    text = (USERNAME_TOML + 'password = { file = "secret" }\n').replace("\n", "\r\n")
    assert get_password(load(text.encode("utf-8-sig"))) == " p@ss#%41 "


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text("@#%/?:&=41 é${}\\", min_size=1))
def test_any_password_round_trips(tmp_path_factory, password):
    path = tmp_path_factory.getbasetemp() / "password.toml"
    path.write_text(USERNAME_TOML + 'password = { env = "P" }')
    assert get_password(load_configuration(path, environment={"P": password})) == password


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            STREAM_TOML + "sensitivty = 0.3",
            "streams.door: unknown key 'sensitivty'; did you mean sensitivity?",
        ),
        (STREAM_TOML + "min-shot = 1", "did you mean min_shot?"),
        ("[stream.door]", "did you mean streams?"),
        (STREAM_TOML + 'profile = "Camra"', "profile: expected broadcast or camera; did you mean camera?"),
        (STREAM_TOML + "window = 1", "window: expected a number >= 2"),
        (STREAM_TOML + "window = nan", "window: expected a number"),
        (STREAM_TOML + 'live = "true"', "remove the quotes"),
        (STREAM_TOML + "start = 5\nend = 4", "streams.door: bad setting: the end"),
        (STREAM_TOML + 'http = "127.0.0.1:1"', "http belongs at the top"),
        ("window = 5", "window belongs under [defaults]"),
        ('[[streams]]\nsource = "a"', "[streams.NAME]"),
        ("[streams.a]", "streams.a: missing key source"),
        ("", "no source"),
        (STREAM_TOML + STREAM_TOML, "line 3: this key or table is defined twice"),
        ('state = "C:\\Users\\me"', "line 1: in double quotes a backslash"),
        ('state = "C:\\temp\\new"', "backslash"),
        ("state = 'C:\\Users'", "Windows path"),
        (STREAM_TOML.encode("utf-16"), "not UTF-8"),
        pytest.param("#" * 2**20 + "\n", "limit of 1 MiB", id="large"),
        pytest.param("a = " + "[" * 5000, "nested", id="deep"),
        (USERNAME_TOML + 'password = { env = "DOOR_PASSWORD" }', "DOOR_PASSWORD is not set"),
        (USERNAME_TOML + 'password = "${DOOR_PASSWORD}"', "not expanded"),
        (USERNAME_TOML + "password = hunter2", "line 4: expected"),
        (USERNAME_TOML + 'password = "hunter2', "line 4"),
        (USERNAME_TOML + 'pasword = "hunter2"', "did you mean password?"),
        (USERNAME_TOML + 'password = { env = "hunter2" }', "is not set"),
        (USERNAME_TOML + 'password = { file = "hunter2" }', "password: cannot read the file"),
        (USERNAME_TOML + 'password = ["hunter2"]', "password: expected"),
        (STREAM_TOML + 'password = "hunter2"', "needs a username"),
        (STREAM_TOML + 'profile = "hunter2"', "profile"),
        (STREAM_TOML + 'start = "hunter2"', "start: invalid position ...: expected seconds"),
        (STREAM_TOML + 'start = "hunter2://u: hunter2@h"', "start: invalid position"),
        (STREAM_TOML + 'detectors = "hunter2"', "detectors: expected a list"),
        (STREAM_TOML + '"rtsp://u:hunter2@h" = 1', "unknown key"),
        ('[streams."rtsp://u:hunter2@h"]', "a name has"),
        ('[streams."u:hunter2@h"]\n' * 2, "twice"),
        ('[streams.a]\nsource = "rtsp:/u:hunter2@h"', "neither a URL"),
        ('[streams.a]\nsource = "rtsp://u:hunter2@h"\nusername = "v"', "without credentials"),
        ('publish = "rtsp://u:hunter2@h"', "publish: expected tcp://"),
    ],
)
def test_error_message_names_the_cause_without_secrets(load, content, expected):
    with pytest.raises(UsageError, match=re.escape(expected)) as exception_info:
        load(content)
    assert "hunter2" not in str(exception_info.value)


def test_invalid_variables_are_rejected_and_unrelated_ones_ignored(load):
    with pytest.raises(UsageError, match="did you mean STREAMSEG_PROFILE"):
        load(STREAM_TOML, STREAMSEG_PROFLE="camera")
    with pytest.raises(UsageError, match="STREAMSEG_WINDOW: expected a number"):
        load(STREAM_TOML, STREAMSEG_WINDOW="long")
    unrelated_variables = {
        "STREAMSEG_PORT": "tcp://x",
        "STREAMSEG_DOOR_PASSWORD": "x",
        "STREAMSEG_WINDOW": "",
    }
    assert load(STREAM_TOML, **unrelated_variables) == load(STREAM_TOML)


def test_documented_example_loads(load, tmp_path):
    page = (Path(__file__).parents[2] / "docs/reference/configuration.md").read_text()
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/channel-1.url").write_text("https://127.0.0.1/a.m3u8?token=t\n")
    streams = load(page.split("```")[1].removeprefix("toml"), DOOR_PASSWORD="x").streams
    assert [(s.name, c.profile) for s, c in streams] == [("door", "camera"), ("channel-1", "broadcast")]
