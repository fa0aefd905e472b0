import json
from collections import Counter

import httpx
import pytest

from streamseg import UsageError
from streamseg.config.shards import Shard, parse_shard
from tests.support.cli import parse_events, run_streamseg, write_three_shots
from tests.support.servers import find_free_port
from tests.support.service import ServiceProcess

NAMES = [f"camera-{number}" for number in range(1000)]


def assign_workers(worker_count):
    assignments = [
        [worker for worker in range(worker_count) if Shard(worker, worker_count).is_assigned(name)]
        for name in NAMES
    ]
    assert {len(owner_indices) for owner_indices in assignments} == {1}
    return [owner_indices[0] for owner_indices in assignments]


@pytest.mark.parametrize("worker_count", [1, 2, 5, 9])
def test_adding_a_worker_is_balanced_and_moves_streams_only_to_it(worker_count):
    before, after = assign_workers(worker_count), assign_workers(worker_count + 1)
    assert all(new in (old, worker_count) for old, new in zip(before, after, strict=True))
    assert all(0.7 < count * (worker_count + 1) / len(NAMES) < 1.3 for count in Counter(after).values())


def test_assignment_is_stable_across_releases():
    assert assign_workers(3)[:12] == [0, 0, 1, 1, 1, 0, 0, 0, 1, 0, 1, 1]


@pytest.mark.parametrize("text", ["3/3", "1", "0/0", "-1/2", "a/b", "0/99999"])
def test_invalid_shard_is_rejected(text):
    with pytest.raises(UsageError, match="I/N"):
        parse_shard(text)


def test_workers_partition_the_streams(tmp_path):
    sources = [f"{name}={write_three_shots(tmp_path / 'a.mp4')}" for name in NAMES[:4]]
    runs = [
        parse_events(run_streamseg("run", "--json", "--shard", f"{i}/2", *sources).stdout) for i in (0, 1)
    ]
    assert sorted(e["stream"] for run in runs for e in run if e["type"] == "stream.end") == NAMES[:4]


def test_a_worker_with_no_camera_stays_ready(tmp_path):
    idle_worker = 1 - assign_workers(2)[0]
    with ServiceProcess(
        tmp_path, {NAMES[0]: f"tcp://127.0.0.1:{find_free_port()}"}, "--shard", f"{idle_worker}/2"
    ) as run:

        def is_ready():
            try:
                return httpx.get(f"http://127.0.0.1:{run.port}/readyz", trust_env=False).is_success
            except httpx.TransportError:
                return False

        run.wait_until(is_ready)
        assert json.loads(run.get("/api/streams"))["streams"] == []
        assert run.stop() == 0
