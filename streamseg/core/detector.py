"""The detector interface, which built-in detectors and plugins both implement."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol, runtime_checkable

lazy import numpy as np
lazy from numpy.typing import NDArray

from streamseg.core.events import ConditionEndReason, FramePosition, Region


class DetectorFrame(NamedTuple):
    """A whole frame, upright and in full range, scaled to the detector's `size`. Do not modify its arrays."""

    position: FramePosition
    luma: NDArray[np.float32]
    """(height, width), from 0 to 255."""
    chroma: NDArray[np.float32]
    """(2, height / 2, width / 2): U and V, with grey at 0."""
    is_keyframe: bool = False
    is_black: bool = False
    is_static: bool = False
    """The decoder found no global change since the previous frame."""
    follows_corruption: bool = False
    """Corrupt frames were withheld since the detector's previous frame."""


class ConditionChange(NamedTuple):
    """`condition` starts or ends at `position`, which may lie before the current frame."""

    condition: str
    is_start: bool
    position: FramePosition
    region: Region | None = None
    zone: str | None = None
    area: float | None = None
    score: float | None = None
    """A repeated start with a greater `area` marks the current frame as the condition's peak."""
    reason: ConditionEndReason = "cleared"


@runtime_checkable
class Detector(Protocol):
    """Turns frames into condition changes.

    Its entry point in `streamseg.detectors` is called with the settings, once for each stream. All calls
    for one stream come from one thread at a time.
    """

    @property
    def interval(self) -> float:
        """The minimum number of seconds between two frames that it receives."""

    @property
    def size(self) -> tuple[int, int]:
        """The width and height at which it needs frames. (128, 72) costs no extra scaling."""

    @property
    def max_latency(self) -> float:
        """The maximum number of seconds by which the start of a condition lies before the current frame."""

    def process_frame(self, frame: DetectorFrame) -> Iterable[ConditionChange]: ...

    def interrupt(self) -> None:
        """An outage precedes the next frame. Open conditions stay open."""

    def flush(self, end: FramePosition) -> Iterable[ConditionChange]:
        """The stream ends. Conditions that are still open afterwards are ended at `end`."""
