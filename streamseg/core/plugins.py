"""The descriptor and sink interfaces, and the loading of plugins through entry points."""

from typing import Any, Protocol, runtime_checkable
lazy from importlib.metadata import entry_points

lazy import numpy as np
lazy from numpy.typing import NDArray

from streamseg.core.events import ConditionStart, Event
from streamseg.errors import UsageError


@runtime_checkable
class Descriptor(Protocol):
    """Embeds frames for tagging. Its entry point in `streamseg.descriptors` is its factory.

    For `--descriptor NAME:ARGUMENT` the factory receives the argument. Streams share one descriptor.
    An optional attribute `predecessor = (name, radius)` declares that the vectors of that earlier descriptor
    are a prefix of its own, so that stored tags still match.
    """

    @property
    def name(self) -> str:
        """Stored with the tags. It must change whenever the vectors do."""

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of its input images."""

    @property
    def radius(self) -> float:
        """Two shots of one set-up have mean vectors within this distance."""

    @property
    def interval(self) -> float:
        """The minimum seconds between two sampled frames. The interval grows with the age of the shot."""

    @property
    def slow(self) -> bool:
        """Whether `describe` takes over a millisecond, and so must run in the background."""

    def describe(self, image: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Embed a (height, width, 3) RGB image without its letterbox. Any thread may call it."""


@runtime_checkable
class Sink(Protocol):
    """Delivers events. Its entry point in `streamseg.sinks` is called with the keys of its table.

    It has a thread of its own, and may block, though not indefinitely. If it has a method
    `set_streams(assigned, configured)`, that gets the stream names of this shard and of all shards.
    `set_context(context)` and `set_arming(armed)` are optional too.
    """

    def send(self, event: Event) -> None:
        """Return once the event is delivered. After an exception the event is retried."""

    def close(self) -> None: ...


class SinkContext(Protocol):
    """What a sink's optional `set_context` receives. Only `set_armed` may be called from another thread."""

    def read_snapshot(self, event: Event) -> bytes | None:
        """Return the JPEG of the `condition.start` being sent, or the peak JPEG for a `condition.end`."""

    def is_online(self, stream: str) -> bool:
        """Whether `stream` is up, according to its newest event."""

    def list_zones(self, stream: str) -> list[str]: ...

    def list_open_conditions(self, stream: str) -> list[ConditionStart]:
        """Return the delivered starts without an end, and tampering that only a stop or a crash ended."""

    def is_selected(self, condition: str, zone: str | None) -> bool:
        """Whether the sink's `conditions` and `zones` keys select it."""

    def set_armed(self, stream: str | None, is_armed: bool) -> None:
        """Arm or disarm `stream`, or all streams for None."""


def load_plugin(group: str, name: str) -> Any:
    """Return the object that an installed package registers as `name` in the group `streamseg.GROUP`."""
    known = entry_points(group=f"streamseg.{group}")
    if name not in known.names:
        name = next((other for other in known.names if other.lower() == name.lower()), name)
    if name not in known.names:
        installed = ", ".join(sorted(known.names)) or "none"
        raise UsageError(f"there is no plugin {name!r} in streamseg.{group}; installed: {installed}")
    return known[name].load()
