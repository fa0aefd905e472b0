import json
import secrets
from contextlib import ExitStack
from io import BytesIO

import httpx
import pytest
from PIL import Image
from starlette.requests import Request

from streamseg.web.access import AccessPolicy
from tests.support.cli import read_until, run_streamseg, start_streamseg
from tests.support.servers import find_free_port
from tests.support.video import generate_shots, write_video

TOKEN = secrets.token_hex(16)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clips") / "tv.mp4", generate_shots([15, 15]) * 60)


@pytest.fixture
def start_service(clip):
    """A function that starts streamseg and returns its process and an HTTP client once two tags exist."""

    def start(*options):
        port = find_free_port()
        arguments = ("run", clip, "--realtime", "--json", "--http", f"127.0.0.1:{port}", *options)
        process = stack.enter_context(start_streamseg(*arguments))
        for _ in range(2):
            read_until(process, "shot.end")
        return process, stack.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)
        )

    with ExitStack() as stack:
        yield start


def test_state_history_and_images(start_service):
    _, client = start_service()
    (stream,) = client.get("/api/streams").json()["streams"]
    assert (stream["name"], stream["up"], stream["picture"]) == ("tv", True, True)
    for path, size in (("picture", (320, 180)), ("shots/0", (128, 72)), ("tags/t1", (128, 72))):
        assert Image.open(BytesIO(client.get(f"/api/streams/tv/{path}.jpg").content)).size == size
    page, events = {"before": (1 << 53) - 1}, []
    while page["before"]:
        page = client.get("/api/streams/tv/events", params={"limit": 3, "before": page["before"]}).json()
        events[:0] = page["events"]
    assert [event["seq"] for event in events] == list(range(len(events))) != []
    assert client.get("/api/streams/tv/events?limit=0").status_code == 400


def test_without_thumbnails_there_are_no_images(start_service, tmp_path):
    _, client = start_service("--no-thumbnails", "--state", tmp_path)
    for path in ("picture", "shots/0", "tags/t1"):
        assert client.get(f"/api/streams/tv/{path}.jpg").status_code == 404


def test_the_event_stream_resumes(start_service):
    _, client = start_service()

    def read_three_events(**headers):
        with client.stream("GET", "/api/events", headers=headers) as response:
            messages = []
            for line in response.iter_lines():
                if line.startswith("id: "):
                    event_id = line[4:]
                elif line.startswith("data: "):
                    messages.append((event_id, json.loads(line[6:])))
                    if len(messages) == 3:
                        return messages

    first = read_three_events()
    assert read_three_events(**{"Last-Event-ID": first[0][0]})[:2] == first[1:]
    assert read_three_events(**{"Last-Event-ID": "another:1"})[0][1]["type"] == "gap"


def test_edits_reach_the_running_stream_and_are_stored(start_service, tmp_path):
    process, client = start_service("--state", tmp_path)
    name = '<b>"studio"</b>'
    assert client.post("/api/streams/tv/tags/t1", json={"name": name}).status_code == 200
    assert name in run_streamseg("tags", "list", "--json", "--state", tmp_path).stdout.replace('\\"', '"')
    assert client.post("/api/streams/tv/tags/t2", json={"into": "t1"}).status_code == 200
    merge = read_until(process, "tag.merge")[-1]
    assert (merge["tag"], merge["into"], merge["name"]) == ("t2", "t1", name)
    assert [read_until(process, "shot.end")[-1]["name"] for _ in range(2)] == [name, name]
    assert [tag["id"] for tag in client.get("/api/tags").json()["tags"] if tag["id"][0] == "t"] == ["t1"]
    for path, body in (("tv/tags/t9", {"name": "x"}), ("no/tags/t1", {"name": "x"}), ("tv/tags/t1", {})):
        assert client.post(f"/api/streams/{path}", json=body).status_code == 400


def test_a_shot_is_moved_and_a_merge_is_undone(start_service):
    process, client = start_service()
    assert client.post("/api/streams/tv/shots/0", json={"tag": "t2"}).json() == {"tag": "t2"}
    move = read_until(process, "tag.move")[-1]
    assert (move["shot"], move["previous"], move["tag"]) == (0, "t1", "t2")
    new_id = client.post("/api/streams/tv/shots/1", json={"tag": None}).json()["tag"]
    assert client.post(f"/api/streams/tv/tags/{new_id}", json={"into": "t2"}).status_code == 200
    assert [tag["merged"] for tag in client.get("/api/tags?top=1").json()["tags"]] == [[new_id]]
    assert client.post(f"/api/streams/tv/tags/{new_id}", json={"unmerge": True}).status_code == 200
    assert 1 in read_until(process, "tag.unmerge")[-1]["shots"]
    for path, body in (("shots/9999", {"tag": None}), ("shots/0", {}), ("tags/t2", {"unmerge": True})):
        assert client.post(f"/api/streams/tv/{path}", json=body).status_code == 400


def test_a_merge_is_emitted_after_its_stream_has_ended(start_service, tmp_path):
    short = write_video(tmp_path / "short.mp4", generate_shots([15, 15]))
    process, client = start_service(f"short={short}", "--state", tmp_path / "state")
    end = read_until(process, "stream.end")[-1]
    assert client.post("/api/streams/short/tags/t2", json={"into": "t1"}).status_code == 200
    merge = read_until(process, "tag.merge")[-1]
    assert (merge["stream"], merge["epoch"], merge["seq"]) == ("short", end["epoch"], end["seq"] + 1)
    process.terminate()
    process.wait()
    second_run = run_streamseg("run", f"short={short}", "--json", "--state", tmp_path / "state")
    assert json.loads(second_run.stdout.splitlines()[0])["type"] == "stream.up"  # nothing was left open


def test_cross_site_requests_are_denied(start_service):
    _, client = start_service()
    for headers in (
        {"Host": "evil.example"},
        {"Origin": "http://evil.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert client.get("/api/streams/tv/picture.jpg", headers=headers).status_code == 403
        assert client.post("/api/streams/tv/tags/t1", json={"name": "x"}, headers=headers).status_code == 403
        assert client.get("/healthz", headers=headers).status_code == 200
    assert client.post("/api/streams/tv/tags/t1", content='{"name": "x"}').status_code == 400
    assert {tag["name"] for tag in client.get("/api/tags").json()["tags"]} == {None}


def test_a_token_is_required_except_for_probes(start_service, tmp_path):
    (tmp_path / "token").write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    _, client = start_service("--token", tmp_path / "token")
    paths = ("/api/streams", "/api/streams/tv/picture.jpg", "/metrics")
    assert {client.get(path).status_code for path in (*paths, "/api/events")} == {401}
    assert client.get("/readyz").status_code == 200
    assert {client.get(path, headers={"Authorization": f"Bearer {TOKEN}"}).status_code for path in paths} == {
        200
    }
    assert client.post("/api/login", json={"token": "é"}).status_code == 401
    assert TOKEN not in client.post("/api/login", json={"token": TOKEN}).headers["set-cookie"]
    assert {client.get(path).status_code for path in paths} == {200}


@pytest.mark.parametrize(
    ("open_metrics", "allowed"), [(False, {"/healthz"}), (True, {"/healthz", "/metrics"})]
)
def test_an_exposed_service_without_a_token_denies_access(open_metrics, allowed):
    policy = AccessPolicy(exposed=True, open_metrics=open_metrics)
    requests = {
        path: Request({"type": "http", "path": path, "headers": [(b"host", b"127.0.0.1")]})
        for path in ("/", "/api/streams", "/metrics", "/healthz")
    }
    assert {path for path, request in requests.items() if not policy.check_request(request)} == allowed
