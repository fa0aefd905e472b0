"""`streamseg accept-view` and its HTTP endpoint, on a running and on a stopped service."""

import subprocess
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest

from streamseg.media.synthetic import encode_video
from tests.analysis.test_tampering import OTHER_SCENE, SCENE
from tests.support.cli import run_streamseg
from tests.support.servers import HOST
from tests.support.service import ServiceProcess


@contextmanager
def run_camera(directory, *images):
    """A live stream on standard input that shows each image for 12 s, and then stays connected."""
    rng, path = np.random.default_rng(0), directory / "camera.ts"
    frames = (
        (image[..., None] + rng.normal(0, 3, (72, 128, 3))).clip(0, 255).astype(np.uint8)
        for image in images
        for _ in range(60)
    )
    encode_video(path, frames, 5, gop=5, options={"crf": "18"})
    options = "--profile", "camera", "--live", "--timeout", 100
    with ServiceProcess(directory, {"door": "-"}, *options, stdin=subprocess.PIPE) as service:
        with service.process.stdin as pipe:
            pipe.write(path.read_bytes())
            pipe.flush()
            yield service
        service.stop()


def list_moves(service):
    events = service.get_events("door", "condition.start", "condition.end")
    return [event.get("reason", "start") for event in events if event["condition"] == "moved"]


@pytest.mark.parametrize("interface", ["command", "http"])
def test_acceptance_ends_the_fault_of_a_running_service(tmp_path, interface):
    with run_camera(tmp_path, SCENE, OTHER_SCENE) as service:
        service.wait_until(lambda: list_moves(service))
        if interface == "command":
            assert run_streamseg("accept-view", "door", "--state", tmp_path / "state").returncode == 0
        else:
            url = f"http://{HOST}:{service.port}/api/streams/door/accept-view"
            request = Request(url, b"{}", {"Content-Type": "application/json"})
            build_opener(ProxyHandler({})).open(request, timeout=30).close()
        service.wait_until(lambda: list_moves(service) == ["start", "accepted"])


def test_a_fault_survives_a_restart_until_it_is_accepted(tmp_path):
    for images in ((SCENE, OTHER_SCENE), (OTHER_SCENE,)):
        with run_camera(tmp_path, *images) as service:
            service.wait_until(lambda: list_moves(service) == ["start"])
    result = run_streamseg("accept-view", "yard", "--state", tmp_path / "state")
    assert (result.returncode, "no live camera 'yard'" in result.stderr) == (2, True)
    assert run_streamseg("accept-view", "door", "--state", tmp_path / "state").returncode == 0
    with run_camera(tmp_path, OTHER_SCENE) as service:
        service.wait_until(lambda: list_moves(service) == ["start", "accepted"])
