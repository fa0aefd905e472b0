"""The records, other than tag changes, that are committed with a stream's events."""

from typing import Literal, NamedTuple, get_args

import msgspec
lazy import numpy as np
lazy from numpy.typing import NDArray

SnapshotKind = Literal["start", "peak", "reference"]
SNAPSHOT_KINDS: tuple[SnapshotKind, ...] = get_args(SnapshotKind)


class DetectorState(msgspec.Struct, frozen=True, gc=False):
    """Data that a live stream keeps across restarts. The newest per `name` is kept; empty data deletes it."""

    name: str
    data: bytes


class IncidentKey(NamedTuple):
    """Selects a stream's newest such incident. Its id would not do: a write error changes that."""

    condition: str
    zone: str | None
    start_frame: int


class Snapshot(msgspec.Struct, frozen=True, gc=False):
    """A JPEG of an incident."""

    incident: IncidentKey
    kind: SnapshotKind
    jpeg: bytes


class PeriodicThumbnail(msgspec.Struct, frozen=True, gc=False):
    """A thumbnail of a live stream's frame, for the timeline of a long shot."""

    frame: int
    time: float
    jpeg: bytes


class Embedding(msgspec.Struct, frozen=True, eq=False, gc=False):
    """The unit vector that the `TextModel` named `model` gives either a `shot` or an `incident`.

    It may precede or follow its shot's record, but must not precede its incident's start event.
    """

    model: str
    vector: NDArray[np.float32]
    shot: int | None = None
    incident: IncidentKey | None = None
