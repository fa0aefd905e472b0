"""Assignment of streams to workers by rendezvous hashing, which needs no coordinator."""

import re
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import NamedTuple

from streamseg.errors import UsageError

MAX_WORKER_COUNT = 10_000


class StreamAssignment(NamedTuple):
    """The names of this worker's streams, and of those of all workers."""

    assigned: frozenset[str]
    configured: frozenset[str]
    zones: Mapping[str, tuple[str, ...]] = frozendict()
    """The zone names of each stream."""


class Shard(NamedTuple):
    worker_index: int = 0
    worker_count: int = 1

    def is_assigned(self, stream: str) -> bool:
        """The worker with the highest hash owns `stream`, so adding a worker moves streams only to it."""
        own_hash = _hash_assignment(self.worker_index, stream)
        return all(_hash_assignment(other, stream) <= own_hash for other in range(self.worker_count))

    def assign_streams(self, streams: Iterable[str]) -> StreamAssignment:
        configured = frozenset(streams)
        return StreamAssignment(frozenset(filter(self.is_assigned, configured)), configured)


def parse_shard(text: str) -> Shard:
    match = re.fullmatch(r"\s*(\d{1,5})\s*/\s*(\d{1,5})\s*", text)
    if not match or not int(match[1]) < int(match[2]) <= MAX_WORKER_COUNT:
        raise UsageError(f"expected I/N with I from 0 to N - 1 and N at most {MAX_WORKER_COUNT}, such as 0/3")
    return Shard(int(match[1]), int(match[2]))


def _hash_assignment(worker: int, stream: str) -> bytes:
    """This hash must never change: a stream's journal and tags are stored by its worker."""
    return sha256(f"{worker}/{stream}".encode()).digest()
