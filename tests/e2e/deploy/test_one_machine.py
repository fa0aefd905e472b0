import json
import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.cli import COMMAND
from tests.support.deploy import (
    DEPLOY,
    TOKEN,
    get_http_status,
    replace_strings,
    run_program,
    start_process,
)
from tests.support.mock_camera import MockCamera, write_camera_clip
from tests.support.programs import require_program
from tests.support.servers import HOST, find_free_port
from tests.support.waiting import wait_until

COMPOSE = DEPLOY / "compose"
MONITORING = DEPLOY / "monitoring"
UNIT = DEPLOY / "systemd/streamseg.service"
RULES = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"][0]["rules"]


def test_each_alert_fires_when_it_should():
    run_program("promtool", "check", "rules", MONITORING / "alerts.yml")
    run_program("promtool", "test", "rules", MONITORING / "alerts.test.yml")
    tests = yaml.safe_load((MONITORING / "alerts.test.yml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"] if "exp_alerts" in case}
    assert fired == {rule["alert"] for rule in RULES}


def test_compose_is_valid_confined_and_private():
    project = json.loads(
        run_program("docker-compose", "--file", COMPOSE / "compose.yaml", "config", "--format", "json")
    )
    services = project["services"]
    assert services.keys() == {"streamseg", "camera", "prometheus", "grafana"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {HOST}
    for service in services.values():
        assert service["read_only"] and service["cap_drop"] == ["ALL"]
        assert all(Path(mount["source"]).exists() for mount in service["volumes"] if mount["type"] == "bind")
        assert not [name for name in service.get("environment", {}) if name.endswith("PASSWORD")]
    assert Path(
        services["streamseg"]["build"]["context"], services["streamseg"]["build"]["dockerfile"]
    ).exists()


@pytest.fixture
def prometheus(tmp_path):
    """The Compose file's camera, service and Prometheus, with its own settings. Yields Prometheus's port."""
    rtsp, publish, http, port = (find_free_port() for _ in range(4))
    replacements = {
        "camera:8554": f"{HOST}:{rtsp}",
        "8554": rtsp,
        "5557": publish,
        "streamseg:9464": f"{HOST}:{http}",
        "/run/secrets": tmp_path,
        "/etc/prometheus": MONITORING,
        "15s": "500ms",
    }
    camera, config, scrape_config = (
        tmp_path / name for name in ("camera.yml", "streamseg.toml", "prometheus.yml")
    )
    for copy, directory in ((camera, COMPOSE), (config, COMPOSE / "config"), (scrape_config, COMPOSE)):
        copy.write_text(replace_strings((directory / copy.name).read_text(), replacements))
    with config.open("a") as file:  # the demo has no sink for the dashboard to show
        file.write(f'[sinks.webhook]\nurl = "http://{HOST}:{http}/nowhere"\n')
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    run_program("promtool", "check", "config", scrape_config)
    require_program("ffmpeg")
    service = [*COMMAND, "run", "--json", "--config", config, "--state", "state", "--http", f"{HOST}:{http}"]
    scraper = [
        require_program("prometheus"),
        f"--config.file={scrape_config}",
        f"--web.listen-address={HOST}:{port}",
    ]
    with ExitStack() as stack:
        for command in (
            [require_program("mediamtx"), camera],
            service,
            [*scraper, "--storage.tsdb.path=data"],
        ):
            # SIGINT, so that mediamtx also stops its FFmpeg.
            stop = (
                subprocess.Popen.kill
                if command is service
                else lambda process: process.send_signal(signal.SIGINT)
            )
            stack.enter_context(start_process(command, tmp_path / "log", stop, cwd=tmp_path))
        wait_until(lambda: get_http_status(port, "/-/ready") == 200)
        assert wait_until(lambda: get_http_status(http, "/metrics")) == 401
        yield port


def test_every_query_of_the_dashboard_and_the_alerts_finds_data(prometheus):
    def query_api(path, **parameters):
        response = httpx.get(f"http://{HOST}:{prometheus}/api/v1/{path}", params=parameters, trust_env=False)
        assert response.is_success, response.text
        return response.json()["data"]

    def query_values(query):
        return [float(series["value"][1]) for series in query_api("query", query=query)["result"]]

    wait_until(lambda: any(query_values("rate(streamseg_frames_read_total[1m]) and streamseg_delay_seconds")))
    wait_until(lambda: query_values("rate(streamseg_stage_seconds_total[1m])"))
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    stream = dashboard["templating"]["list"][1]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", stream["query"]).groups()
    assert query_api(f"label/{label}/values", **{"match[]": metric}) == ["demo"]

    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(queries) >= len(dashboard["panels"]) > 0
    queries += [
        found for rule in RULES for found in re.findall(r"\b(?:up|streamseg_\w+)(?:{.*?})?", rule["expr"])
    ]
    for stream_value in (stream["allValue"], "demo"):
        variables = {"$stream": stream_value, "$__rate_interval": "1m"}
        assert [query for query in queries if not query_values(replace_strings(query, variables))] == []
    assert len(query_api("rules")["groups"][0]["rules"]) == len(RULES)


def test_the_unit_is_valid_and_hardened(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(replace_strings(UNIT.read_text(), {"/opt/streamseg": sys.prefix}))
    # A misspelt key is only a warning.
    assert (
        run_program("sh", "-c", 'exec "$@" 2>&1', "-", require_program("systemd-analyze"), "verify", unit)
        == ""
    )
    run_program("systemd-analyze", "security", "--offline=true", "--threshold=15", unit)


def test_the_units_commands_start_reload_and_stop_it(tmp_path):
    replacements = {
        "/opt/streamseg": sys.prefix,
        "/etc/streamseg": tmp_path,
        "/var/lib/streamseg": tmp_path / "state",
    }
    commands = dict(
        re.findall(r"^Exec(\w+)=(.*)", replace_strings(UNIT.read_text(), replacements), re.MULTILINE)
    )
    config, port = tmp_path / "streamseg.toml", find_free_port()
    top = f'publish = "tcp://{HOST}:{find_free_port()}"\nhttp = "{HOST}:{port}"\n'
    with MockCamera(write_camera_clip(tmp_path / "clip.mp4")).start() as camera:
        config.write_text(f'{top}[streams.door]\nsource = "{camera.url}"')
        with start_process(shlex.split(commands["Start"]), tmp_path / "log") as process:
            wait_until(lambda: get_http_status(port, "/api/streams/door/picture.jpg") == 200)
            config.write_text(f'{top}[streams.yard]\nsource = "{camera.url}"')
            run_program(*shlex.split(commands["Reload"].replace("$MAINPID", str(process.pid))))
            wait_until(lambda: get_http_status(port, "/api/streams/yard/picture.jpg") == 200)
            process.terminate()
            assert process.wait(30) == 0
