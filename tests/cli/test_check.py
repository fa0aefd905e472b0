import json
import os
import socket
from datetime import datetime
from pathlib import Path

import pytest

from tests.support.cli import parse_events, run_streamseg, write_three_shots
from tests.support.servers import HOST, USER, MediaServer, find_free_port

PASSWORD = "hunter2@#%41"


def test_valid_file_passes_and_nothing_is_bound_or_stored(tmp_path):
    write_three_shots(tmp_path / "clip.mp4")
    config = tmp_path / "c.toml"
    with socket.create_server((HOST, 0)) as listener:
        http = f"{HOST}:{listener.getsockname()[1]}"
        config.write_text(f'http = "{http}"\nstate = "state"\n[streams.tv]\nsource = "clip.mp4"')
        result = run_streamseg("check", "--config", config)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.split()[:2] == ["ok", "tv"]
    assert "25 fps, not live, 3.0 s" in result.stdout
    assert not (tmp_path / "state").exists()
    assert not Path(os.environ["XDG_DATA_HOME"]).exists()


def test_each_source_has_its_own_probe_result(tmp_path):
    (tmp_path / "secret").write_text(f"{PASSWORD}\n")
    config = tmp_path / "c.toml"
    with MediaServer(PASSWORD) as server, socket.create_server((HOST, 0)) as silent:
        server.publish("cam", write_three_shots(tmp_path / "clip.mp4"))
        camera = f'source = "rtsp://{HOST}:{server.ports["rtsp"]}/cam", username = "{USER}"'
        config.write_text(f"""[streams]
            good = {{ {camera}, password = {{ file = "secret" }} }}
            wrong = {{ {camera}, password = "hunter2" }}
            absent.source = "rtsp://{HOST}:{find_free_port()}/cam"
            silent = {{ source = "rtsp://{HOST}:{silent.getsockname()[1]}/cam", timeout = 1 }}
            missing.source = "missing.mp4"
        """)
        result = run_streamseg("check", "--json", "--config", config)
    assert (result.returncode, result.stderr) == (1, "")
    assert "hunter2" not in result.stdout
    succeeded, *failed = parse_events(result.stdout)
    assert [succeeded[key] for key in ("ok", "live", "codec", "duration")] == [True, True, "h264", None]
    assert [(probe["stream"], probe["ok"]) for probe in failed] == [
        (name, False) for name in ("wrong", "absent", "silent", "missing")
    ]
    assert len({probe["reason"] for probe in failed}) == 4


def test_missing_codebook_is_a_usage_error(tmp_path):
    result = run_streamseg("check", write_three_shots(tmp_path / "clip.mp4"), "--codebook", tmp_path / "none")
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)


@pytest.mark.parametrize("command", ["check", "run"])
def test_unknown_detector_is_a_usage_error(tmp_path, command):
    clip = write_three_shots(tmp_path / "clip.mp4")
    config = tmp_path / "c.toml"
    config.write_text('[defaults]\ndetectors = ["from-file"]')
    # Without --detector, the file's list must stay in effect.
    for options, name in [([], "from-file"), (["--detector", "from-option"], "from-option")]:
        result = run_streamseg(command, clip, "--json", "--config", config, *options)
        assert (result.returncode, result.stdout) == (2, "")
        (line,) = result.stderr.splitlines()
        assert name in line


def test_configuration_error_is_one_line_of_text_or_json(tmp_path):
    config = tmp_path / "c.toml"
    config.write_text("[defaults]\nwindw = 5")
    message = f"{config}: defaults: unknown key 'windw'; did you mean window?"
    text = run_streamseg("check", env=os.environ | {"STREAMSEG_CONFIG": str(config)})
    assert (text.returncode, text.stderr) == (2, f"streamseg: {message}\n")
    result = run_streamseg("run", "--config", config, "--log-format", "json")
    line = json.loads(result.stderr)
    assert (result.returncode, line["level"], line["message"]) == (2, "error", message)
    assert datetime.fromisoformat(line["time"]).tzinfo
