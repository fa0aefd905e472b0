"""The protocol of an analysis stage, and the results that stages pass forwards."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from streamseg.analysis.emitter import EventEmitter
from streamseg.core.detector import ConditionChange
from streamseg.core.events import FramePosition, Transition
from streamseg.imaging.downscaling import Float32Array, FrameSample
from streamseg.imaging.frame import AnalysisFrame
lazy from streamseg.analysis.detectors.activity.stage import ActivitySample

type StageName = Literal["boundaries", "conditions", "tagging", "windows"]


class Boundary(NamedTuple):
    """`position` is the first frame of the new shot; the transition precedes it."""

    position: FramePosition
    transition: Transition
    transition_frames: int = 0
    confidence: float = 1.0

    @property
    def is_first(self) -> bool:
        """Whether no open shot precedes it."""
        return self.transition in ("start", "resume")


class OpenShot(NamedTuple):
    """A shot that has begun, or whose provisional tag was revised. `sequence` describes it so far."""

    number: int
    start: FramePosition
    tag: str | None = None
    sequence: Float32Array | None = None


class ClosedShot(NamedTuple):
    start: FramePosition
    end_frame: int
    """The first frame of the transition that ends it."""
    tag: str | None
    sequence: Float32Array | None


class BarsState(NamedTuple):
    is_visible: bool = False
    transition: FramePosition | None = None
    """The frame at which `is_visible` last changed, unless an outage has followed."""
    is_open: bool = False
    """Whether the condition `bars` holds."""


_NO_BARS = BarsState()


@dataclass(slots=True, eq=False)
class Results:
    """What the stages found on reaching `position`. It may concern earlier frames."""

    position: FramePosition
    boundaries: tuple[Boundary, ...] = ()
    hold_start: FramePosition | None = None
    """The position of a boundary that may still be reported, however old it is."""
    conditions: tuple[ConditionChange, ...] = ()
    shots: tuple[OpenShot | ClosedShot, ...] = ()
    airing_edges: tuple[FramePosition, ...] = ()
    """The starts and ends of known clips."""


@dataclass(slots=True, eq=False, kw_only=True)
class FrameResults(Results):
    frame: AnalysisFrame
    """Without a detail, so that a stage may retain it."""
    sample: FrameSample
    is_black: bool
    bars: BarsState = _NO_BARS
    is_reference_view: bool = False
    """The frame shows a camera's verified, normal view."""
    activity: ActivitySample | None = None

    @property
    def detailed_frame(self) -> AnalysisFrame:
        image = self.sample.image
        return self.frame._replace(image=image) if image.detail else self.frame


class Stage(Protocol):
    """Reads the results of earlier stages and adds its own. Neither may depend on where a batch ends."""

    @property
    def name(self) -> StageName:
        """The label under which its time is reported."""

    @property
    def max_latency(self) -> float:
        """The maximum number of seconds by which a start that it reports precedes the newest frame."""

    def process_batch(self, batch: Sequence[FrameResults]) -> None: ...

    def interrupt(self, end: Results) -> None:
        """An outage begins at `end`. Conditions stay open."""

    def flush(self, end: Results) -> None:
        """The stream ends at `end`."""


class FrameStage:
    """The base of a `Stage` that takes a batch frame by frame, and by default treats an outage as an end."""

    name: StageName

    def __init__(self, emitter: EventEmitter) -> None:
        self._emitter = emitter

    @property
    def max_latency(self) -> float:
        return 0.0

    def process_batch(self, batch: Sequence[FrameResults]) -> None:
        emitter, process_frame = self._emitter, self.process_frame
        for results in batch:
            emitter.seen_frame = results.position.frame
            process_frame(results)

    def process_frame(self, results: FrameResults) -> None:
        raise NotImplementedError

    def interrupt(self, end: Results) -> None:
        pass

    def flush(self, end: Results) -> None:
        self.interrupt(end)
