"""Search by text, and the storage of embeddings, on generated records in real journals."""

import csv
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

import httpx
import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from streamseg.cli.search import search
from streamseg.core.addresses import Address
from streamseg.core.changes import Embedding, IncidentKey, Snapshot
from streamseg.core.state import StreamState
from streamseg.core.tags import EventBatch, SourceFormat
from streamseg.errors import UsageError
from streamseg.retrieval import by_text
from streamseg.storage.archive import embedding_store
from streamseg.storage.archive.embedding_store import EmbeddingStore
from streamseg.storage.archive.shot_stores import ShotFilter
from streamseg.storage.journal.backup import create_backup, restore_backup
from streamseg.storage.journal.entries import RetentionPolicy
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore
from streamseg.web.access import AccessPolicy
from streamseg.web.incidents import IncidentApi
from streamseg.web.search import SearchApi
from streamseg.web.server import HttpServer
from tests.support.camera_events import START_UTC, build_camera_events
from tests.support.camera_footage import generate_activity_frames
from tests.support.cli import parse_events, run_streamseg
from tests.support.servers import HOST, find_free_port
from tests.support.text_model import install_text_model, tint_frame
from tests.support.video import generate_shots, write_video
from tests.workflows.test_index import Archive
from tests.workflows.test_search import create_shot, store_shots

RED, GREEN, BLUE = np.eye(3, 4, dtype=np.float32)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    by_text._embed_text.cache_clear()
    return install_text_model(tmp_path / "plugins", monkeypatch)


def open_store(directory):
    store = StateStore(directory)
    store.ensure_descriptor(by_text.load_descriptor("builtin").name, "builtin")
    store.record_text_model("colours-1", "colours")
    return store


def create_changes(number, vector, **fields):
    shot = create_shot(number, **{"source_format": SourceFormat("25"), "thumbnail": b"jpeg"} | fields)
    return [Embedding("colours-1", vector, shot=number), shot]


def fill_store(store):
    """Shot 0 is red and shot 1 is green. A blue incident has two labels, and a later one has none."""
    label = {"condition": "activity", "zone": None, "incident": "", "score": 1, "verified": True}
    events = build_camera_events(
        [
            ("stream.up", 0),
            ("shot.label", 0, {"shot": 0, "timecode": "", "label": "wide", "score": 1, "verified": True}),
            ("condition.start", 4),
            *(("condition.label", 4, label | {"label": name}) for name in ("vehicle", None, "person")),
            ("condition.end", 7),
            ("condition.start", 8),
        ]
    )
    changes = [
        *create_changes(0, RED, stream="door", utc=START_UTC),
        *create_changes(1, GREEN, stream="door", utc=START_UTC + 2)[::-1],
        Embedding("colours-1", BLUE, incident=IncidentKey("activity", None, 100)),
        Snapshot(IncidentKey("activity", None, 100), "start", b"jpeg"),
    ]
    EventLog(store).append([EventBatch("door", events, changes)])
    return store


def search_store(store, text, **filters):
    embeddings = EmbeddingStore(store.open_reader, ShotFilter(**filters), "state")
    return [
        row["incident"] or row["shot"]
        for row in (hit.to_dict() for hit in by_text.search_text([embeddings], text))
    ]


def count_rows(store):
    tables = "shot_annotations", "incident_embeddings", "incident_labels"
    return store.read(lambda db: [db.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in tables])


def invoke_search(*arguments):
    return CliRunner().invoke(search, list(map(str, arguments)), catch_exceptions=False).stdout


def test_blocks_of_several_directories_give_the_exact_ranking(tmp_path, monkeypatch, model):
    monkeypatch.setattr(embedding_store, "_BLOCK_ROW_COUNT", 16)
    vectors = np.random.default_rng(0).normal(size=(201, 768)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    monkeypatch.setattr(model, "embed_texts", lambda _: vectors[200:])
    for index in range(2):
        with closing(open_store(tmp_path / str(index))) as store:
            store.add_changes(("tv", c) for n in range(index, 200, 2) for c in create_changes(n, vectors[n]))
            store.commit()
    distances = 1 - vectors[:200] @ vectors[200]
    options = "--text", "x", "--json", "--state", tmp_path / "0", "--state", tmp_path / "1"
    rows = parse_events(invoke_search(*options, "--limit", 30))
    assert [row["distance"] for row in rows] == pytest.approx(np.sort(distances)[:30], abs=0.001)
    assert [row["distance"] for row in rows] == pytest.approx(distances[[r["shot"] for r in rows]], abs=0.001)
    assert len(parse_events(invoke_search(*options, "--max-distance", rows[2]["distance"] + 6e-5))) == 3


def test_filters_labels_and_exports_cover_shots_and_incidents(tmp_path):
    with closing(fill_store(open_store(tmp_path / "state"))) as store:
        assert [search_store(store, text)[0] for text in ("red", "green", "blue")] == [0, 1, "e-2"]
        assert search_store(store, "red", since=START_UTC + 5) == ["e-2"]
        assert search_store(store, "blue", until=START_UTC + 1) == [0]
        assert search_store(store, "red", streams=["other"]) == []
    create_backup(tmp_path / "state", tmp_path / "backup")
    restore_backup(tmp_path / "backup", tmp_path / "restored")
    exports = [f"--export={tmp_path}/hits.{suffix}" for suffix in ("csv", "edl", "otio")]
    table = invoke_search("--text", "red or blue", "--state", tmp_path / "restored", "--limit", 2, *exports)
    assert "wide" in table and "door/e-2" in table and "clip at" not in table
    rows = csv.DictReader((tmp_path / "hits.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [(row["label"], row["source"], row["start_frame"], row["end_frame"]) for row in rows] == [
        ("wide", "absent.mp4", "0", "50"),
        ("vehicle", "rtsp://door", "100", "175"),
    ]
    assert "00:00:04:00 00:00:07:00" in (tmp_path / "hits.edl").read_text()


def test_replacement_and_retention_remove_embeddings_but_that_of_an_open_shot():
    with closing(fill_store(open_store(None))) as store:
        replacement = replace(create_changes(0, RED, stream="door")[1], shot=2)
        store.add_changes([("door", replacement), ("door", Embedding("colours-1", RED, shot=3))])
        store.commit()
        assert (search_store(store, "green"), count_rows(store)) == ([1, "e-2"], [2, 1, 2])
        while store.remove_expired(RetentionPolicy(0, 100), 1 << 52):
            pass
        assert count_rows(store) == [1, 0, 0]
        store.add_changes([("door", create_changes(3, RED, stream="door")[1])])
        store.commit()
        assert search_store(store, "red") == [3]


def test_an_embedding_follows_an_incident_that_is_published_in_another_epoch():
    with closing(open_store(None)) as store:
        store.commit(stream_states={"door": StreamState(epoch="later", seq=5)})
        event_log = EventLog(store)
        event_log.append([EventBatch("door", build_camera_events([("condition.start", 4)]))])
        event_log.append(
            [
                EventBatch(
                    "door", [], [Embedding("colours-1", BLUE, incident=IncidentKey("activity", None, 100))]
                )
            ]
        )
        assert search_store(store, "blue") == ["later-5"]


def test_bad_usage_names_its_cause(tmp_path, model):
    state = store_shots(tmp_path / "state", [create_shot(0)])
    for arguments, message in (
        ([], "either CLIP or --text"),
        (["--text", " "], "1 to 500"),
        (["--text", "red", "--codebook", "file"], "needs --state"),
        (["--text", "red"], "no embeddings; `index` or `run` with `--descriptor siglip2`"),
    ):
        with pytest.raises(UsageError, match=message):
            invoke_search("--state", state, *arguments)
    open_store(state).close()
    model.name = "colours-2"
    with pytest.raises(UsageError, match="made with colours-1"):
        invoke_search("--state", state, "--text", "red")


@pytest.mark.parametrize("is_durable", [False, True])
def test_http_results_have_image_paths_and_incidents_have_labels(tmp_path, is_durable):
    port, token = find_free_port(), "0123456789abcdef"
    with closing(fill_store(open_store(tmp_path / "state" if is_durable else None))) as store:
        routes = [*SearchApi(store).build_routes(), *IncidentApi(store).build_routes()]
        with (
            closing(HttpServer(Address(HOST, port), routes, AccessPolicy(False, token, False, []))),
            httpx.Client(base_url=f"http://{HOST}:{port}", trust_env=False, timeout=60) as client,
        ):
            assert client.get("/api/search?text=red").status_code == 401
            client.headers["Authorization"] = f"Bearer {token}"
            shot, incident = client.get("/api/search?text=red+blue&max_distance=0.5").json()["results"]
            assert (shot["thumbnail"], shot["snapshot"]) == ("/api/streams/door/shots/0.jpg", None)
            assert (incident["thumbnail"], client.get(incident["snapshot"]).content) == (None, b"jpeg")
            (similar,) = client.get("/api/streams/door/shots/1/similar").json()["results"]
            assert (similar["rank"], similar["shot"], similar["label"]) == (1, 0, "wide")
            assert client.get("/api/streams/door/shots/1/similar?stream=other").json() == {"results": []}
            assert client.get("/api/streams/door/shots/9/similar").status_code == 404
            for query in ("", "text=red&limit=201", "text=red&max_distance=nan", "text=%00"):
                assert client.get(f"/api/search?{query}").status_code == 400
            rows = client.get("/api/incidents").json()["incidents"]
            assert [(r["label"], r["labels"]) for r in rows] == [
                (None, []),
                ("vehicle", ["vehicle", "person"]),
            ]
            assert client.get("/api/incidents?label=person").json()["incidents"] == rows[1:]


def test_index_embeds_files_once_a_text_model_is_added(tmp_path):
    frames = [tint_frame(f, "red" if n < 30 else "blue") for n, f in enumerate(generate_shots([30, 30]))]
    archive = Archive(tmp_path, {2: write_video(tmp_path / "colours.mp4", frames)})
    archive.add_video("a.mp4", 2)
    archive.add_video("b.mp4", 2)
    assert archive.update_index() == {"added": 2, "shots": 4}
    assert archive.update_index(descriptor="colours") == {"updated": 2, "shots": 4}
    assert archive.update_index() == {"unchanged": 2}
    (archive.root / "b.mp4").unlink()
    archive.update_index(descriptor="colours", prune=True)
    (archive.root / "a.mp4").rename(archive.root / "c.mp4")
    assert archive.update_index(descriptor="colours") == {"moved": 1}
    with closing(StateStore(archive.state)) as store:
        while store.remove_expired(RetentionPolicy(0, 100), 1 << 52):
            pass
        assert count_rows(store) == [2, 0, 0]
    rows = parse_events(run_streamseg("search", "--text", "blue", "--json", "--state", archive.state).stdout)
    expected = [(str(archive.root / "c.mp4"), 30, "blue"), (str(archive.root / "c.mp4"), 0, "red")]
    assert [(row["source"], row["start_frame"], row["label"]) for row in rows] == expected


def test_slow_searches_block_no_other_request_and_their_number_is_bounded(model, monkeypatch):
    port, gate = find_free_port(), threading.Event()
    monkeypatch.setattr(model, "embed_texts", lambda _: gate.wait(30) and [RED])
    with closing(fill_store(open_store(None))) as store:
        routes = [*SearchApi(store).build_routes(), *IncidentApi(store).build_routes()]
        with (
            closing(HttpServer(Address(HOST, port), routes, AccessPolicy(False, None, False, []))),
            httpx.Client(base_url=f"http://{HOST}:{port}", trust_env=False, timeout=60) as client,
            ThreadPoolExecutor(9) as pool,
        ):
            futures = [pool.submit(client.get, "/api/search?text=red") for _ in range(9)]
            assert next(as_completed(futures)).result().status_code == 503
            assert client.get("/api/incidents").status_code == 200
            gate.set()
            assert sorted(future.result().status_code for future in futures) == [200] * 8 + [503]


def test_an_alert_of_a_run_is_found_by_its_color(tmp_path):
    frames = [frame.copy() for frame in generate_activity_frames([("empty", 25)], fps=5)]
    for index, frame in enumerate(frames[40:70]):
        frame[80:130, 40 + 3 * index : 80 + 3 * index] = (10, 10, 200)
    video, state = write_video(tmp_path / "door.mp4", frames, fps=5), tmp_path / "state"
    result = run_streamseg("run", video, "--profile", "camera", "--descriptor", "colours", "--state", state)
    assert result.returncode == 0, result.stderr
    row = parse_events(invoke_search("--text", "blue", "--json", "--state", state))[0]
    assert (row["condition"], row["label"], row["source"]) == ("activity", "vehicle", str(video))
    assert (row["frame_rate"], row["start_time"]) == ("5/1", pytest.approx(8, abs=1))
