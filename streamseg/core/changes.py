"""The records, other than tag changes, that are committed with a stream's events."""

from typing import Literal, get_args

import msgspec
lazy import numpy as np
lazy from numpy.typing import NDArray

SnapshotKind = Literal["start", "peak", "reference"]
SNAPSHOT_KINDS: tuple[SnapshotKind, ...] = get_args(SnapshotKind)


class DetectorState(msgspec.Struct, frozen=True, gc=False):
    """Data that a live stream keeps across restarts. The newest per `name` is kept; empty data deletes it."""

    name: str
    data: bytes


class Snapshot(msgspec.Struct, frozen=True, gc=False):
    """A JPEG of the stream's newest incident of (`condition`, `zone`) that starts at `start_frame`.

    It has no incident id, because a write error changes the epoch and `seq` of the start event.
    """

    condition: str
    zone: str | None
    start_frame: int
    kind: SnapshotKind
    jpeg: bytes


class PeriodicSnapshot(msgspec.Struct, frozen=True, gc=False):
    """A thumbnail of a live stream's frame, for the timeline of a long shot."""

    frame: int
    time: float
    jpeg: bytes


class Embedding(msgspec.Struct, frozen=True, eq=False, gc=False):
    """The unit vector that the `TextModel` named `model` gives either a `shot` or an `incident` (its id).

    It may precede or follow its shot's record, but must not precede its incident's start event.
    """

    model: str
    vector: NDArray[np.float32]
    shot: int | None = None
    incident: str | None = None
