"""Secrets are never output, network sources cannot open local files, and listeners bind to loopback."""

import functools
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest

from streamseg import analyze
from tests.support.events import analyze_until_failure, filter_events
from tests.support.mock_camera import write_camera_clip
from tests.support.outages import assert_outages
from tests.support.servers import HOST, USER, MediaServer, find_free_port
from tests.support.service import ServiceProcess

PASSWORD = "kiwi@plum#fig%41lime"
WRONG_PASSWORD = "mango@pear#%"
TOKEN = "quince7token"
SECRET_FRAGMENTS = ("kiwi", "plum", "41lime", "mango", "pear#", "pear%", "quince")


def test_credentials_authenticate_and_appear_in_no_output(tmp_path, clip, camera):
    http_camera = camera("http", password=PASSWORD).start()
    with MediaServer(PASSWORD) as server:
        server.publish("door", clip)
        rtsp, http = f"{HOST}:{server.ports['rtsp']}/door", http_camera.url.removeprefix("http://")
        valid_sources = {
            "rtsp-escaped": f"{server.get_url('door')}?token={TOKEN}",
            "rtsp-pasted": f"rtsp://{USER}:{PASSWORD}@{rtsp}",
            "rtmp": server.get_url("door", "rtmp"),
            "hls": f"{server.get_url('door', 'hls')}?token={TOKEN}",
            "http-escaped": f"http://{USER}:{quote(PASSWORD, safe='')}@{http}?token={TOKEN}",
            "http-pasted": f"http://{USER}:{PASSWORD}@{http}?token={TOKEN}",
        }
        invalid_sources = {
            "rtsp-wrong": f"rtsp://{USER}:{WRONG_PASSWORD}@{rtsp}",
            "http-wrong": f"http://{USER}:{WRONG_PASSWORD}@{http}",
        }
        absent_sources = {"absent": f"rtsp://{USER}:{PASSWORD}@{HOST}:{find_free_port()}/door?token={TOKEN}"}
        with ServiceProcess(tmp_path, valid_sources | invalid_sources | absent_sources) as run:
            run.wait_for("shot.tag", valid_sources)
            run.wait_for("stream.down", invalid_sources | absent_sources)
            run.wait_until(lambda: run.get_metric("reconnections_total", "http-wrong") >= 2)
            (tmp_path / "metrics").write_text(run.get("/metrics"))
            assert run.stop() == 0, run.read_log()
            for name in invalid_sources:
                assert_outages(run, name, "401|unauthori[sz]ed|password")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert any(path.parent.name == "state" for path in files)
    assert [
        (path.name, fragment)
        for path in files
        for fragment in SECRET_FRAGMENTS
        if fragment.encode() in path.read_bytes()
    ] == []


@pytest.fixture
def site(tmp_path):
    """A directory, and the URL at which it is served."""
    directory = tmp_path / "site"
    directory.mkdir()
    with ThreadingHTTPServer(
        (HOST, 0), functools.partial(SimpleHTTPRequestHandler, directory=directory)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield directory, f"http://{HOST}:{server.server_port}"
        server.shutdown()


def test_playlist_cannot_reference_a_local_file(site):
    directory, url = site
    video = write_camera_clip(directory / "video.ts")

    def write_playlist(entry):
        lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:2", "#EXTINF:2,", entry, "#EXT-X-ENDLIST", ""]
        (directory / "list.m3u8").write_text("\n".join(lines))
        return f"{url}/list.m3u8"

    assert filter_events(list(analyze(write_playlist("video.ts"), live=False)), "stream.end")[0].frame == 50
    for entry in (f"file://{video}", f"file:{video}", f"crypto+file:{video}", f"concat:{video}", str(video)):
        events, _ = analyze_until_failure(write_playlist(entry), live=False)
        assert not filter_events(events, "stream.up"), entry


def list_listening_hosts(pid):
    """The addresses that process `pid` listens on, in the hexadecimal format of /proc/net/tcp."""
    descriptor_targets = {str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir()}
    tables = Path(f"/proc/{pid}/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return [
        row[1].partition(":")[0]
        for row in rows
        if row[3] == "0A" and f"socket:[{row[9]}]" in descriptor_targets
    ]


def test_default_listeners_are_on_the_loopback_address(tmp_path, camera):
    # Only the ports are changed, so that concurrent tests do not collide.
    script = (
        "from streamseg.cli import main, run;"
        f"run.LIVE_PUBLISH = run.LIVE_PUBLISH.rpartition(':')[0] + ':{find_free_port()}';"
        f"run.LIVE_HTTP = run.LIVE_HTTP.rpartition(':')[0] + ':{find_free_port()}'; main()"
    )
    command = [sys.executable, "-c", script]
    with ServiceProcess(tmp_path, {"door": camera().start().url}, command=command, listeners=False) as run:
        run.wait_for("stream.up", ["door"])
        hosts = list_listening_hosts(run.process.pid)
    assert len(hosts) >= 2
    assert set(hosts) == {"0100007F"}
