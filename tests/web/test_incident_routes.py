from contextlib import closing
from io import BytesIO

import httpx
import numpy as np
import pytest
from PIL import Image

from streamseg.storage.incidents.queries import IncidentFilter, list_incidents
from streamseg.storage.incidents.snapshots import read_snapshot
from streamseg.storage.state_store import StateStore
from tests.support.camera_footage import generate_activity_frames
from tests.support.cli import parse_events, run_streamseg
from tests.support.servers import HOST
from tests.support.service import ServiceProcess
from tests.support.video import generate_shots, write_video

TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Two black intervals, and a third that lasts for 35 s."""
    frames = generate_shots([10])
    black = [0 * frames[0]] * 55
    path = tmp_path_factory.mktemp("incidents") / "tv.mp4"
    return write_video(path, (frames + black) * 3 + black * 15)


def test_incidents_and_snapshots_are_served_with_a_token(tmp_path, video):
    (tmp_path / "token").write_text(TOKEN)
    with ServiceProcess(tmp_path, {"Tür": video}, "--realtime", "--token", tmp_path / "token") as service:
        service.wait_for("condition.start", ["Tür"], 3)
        starts = service.get_events("Tür", "condition.start")[::-1]
        base_url, headers = f"http://{HOST}:{service.port}", {"Authorization": f"Bearer {TOKEN}"}
        with httpx.Client(base_url=base_url, headers=headers, trust_env=False) as client:
            for start in starts:
                image = Image.open(BytesIO(client.get(start["snapshot"]).content))
                assert image.size == (640, 360) and np.max(image) < 10
            first_page = client.get("/api/incidents?limit=2&condition=black&zone=").json()
            last_page = client.get("/api/incidents", params={"before": first_page["before"]}).json()
            incidents = first_page["incidents"] + last_page["incidents"]
            assert [i["id"] for i in incidents] == [f"{e['epoch']}-{e['seq']}" for e in starts]
            assert [i["duration"] for i in incidents] == [None, 2.2, 2.2] and last_page["before"] is None
            path = starts[1]["snapshot"].removesuffix("/start.jpg")
            assert client.get(path).json() == incidents[1]
            assert incidents[1]["snapshots"] == {"start": f"{path}/start.jpg", "peak": f"{path}/peak.jpg"}
            assert client.get(f"{path}/peak.jpg").content == client.get(f"{path}/start.jpg").content
            assert [client.get(path + suffix).status_code for suffix in ("0x", "/reference.jpg")] == [404] * 2
            for query in ("limit=0", "since=nan", "before=1"):
                assert client.get(f"/api/incidents?{query}").status_code == 400
            del client.headers["Authorization"]
            assert {client.get(p).status_code for p in ("/api/incidents", path, f"{path}/start.jpg")} == {401}


@pytest.mark.parametrize("has_state", [True, False])
def test_snapshot_is_null_without_thumbnails_or_a_store(tmp_path, video, has_state):
    options = ("--state", tmp_path, "--no-thumbnails") if has_state else ()
    events = parse_events(run_streamseg("run", video, "--json", "--end", "5.4", *options).stdout)
    assert [event["snapshot"] for event in events if event["type"] == "condition.start"] == [None] * 2
    if has_state:
        with closing(StateStore(tmp_path)) as store:
            assert [i.snapshot_kinds for i in store.read(list_incidents, IncidentFilter(), 9)] == [[], []]


def test_reduced_resolution_decoding_keeps_the_snapshot_size(tmp_path):
    frames = [np.zeros((1080, 1920, 3), np.uint8)] * 60
    video = write_video(tmp_path / "tv.avi", frames, codec="mpeg4", options={})
    assert run_streamseg("run", video, "--state", tmp_path / "state").returncode == 0
    with closing(StateStore(tmp_path / "state")) as store:
        (incident,) = store.read(list_incidents, IncidentFilter(), 9)
        jpeg = store.read(read_snapshot, "tv", incident.id, "start")
    assert Image.open(BytesIO(jpeg)).size == (960, 540)  # a quarter of the width would be enlarged to 640


def test_covered_camera_has_the_faulty_view_and_the_reference_view(tmp_path):
    frames = list(generate_activity_frames([("empty", 20)], fps=5))
    rng = np.random.default_rng(0)
    cover = [rng.normal(70, 2, (180, 320, 1)).astype(np.uint8).repeat(3, 2) for _ in range(75)]
    video = write_video(tmp_path / "door.mp4", frames + cover, fps=5)
    assert run_streamseg("run", video, "--profile", "camera", "--state", tmp_path / "state").returncode == 0
    with closing(StateStore(tmp_path / "state")) as store:
        (incident,) = store.read(list_incidents, IncidentFilter(conditions=["covered"]), 9)
        for kind, expected in (("start", cover[0]), ("reference", frames[0])):
            image = Image.open(BytesIO(store.read(read_snapshot, "door", incident.id, kind)))
            assert np.abs(np.asarray(image.resize((320, 180)), float) - expected).mean() < 8


def test_peak_of_a_long_incident_is_committed_without_an_event(tmp_path):
    frames = list(generate_activity_frames([("empty", 25)], fps=5))
    frames = [frame.copy() for frame in frames]
    for index, frame in enumerate(frames[40:]):
        frame[80 : 110 + min(index, 20) * 2, 40 + index : 70 + index] = 10
    video = write_video(tmp_path / "door.mp4", frames, fps=5)
    assert run_streamseg("run", video, "--profile", "camera", "--state", tmp_path / "state").returncode == 0
    with closing(StateStore(tmp_path / "state")) as store:
        (incident,) = store.read(list_incidents, IncidentFilter(conditions=["activity"]), 9)
        jpegs = [store.read(read_snapshot, "door", incident.id, kind) for kind in ("start", "peak")]
    start_area, peak_area = ((np.asarray(Image.open(BytesIO(jpeg))) < 30).mean() for jpeg in jpegs)
    assert peak_area > 1.5 * start_area > 0
