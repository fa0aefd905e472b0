"""The settings of one stream. Every duration is in seconds."""

import re
from os import PathLike, fspath
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta
from msgspec.structs import force_setattr

from streamseg.core.timecode import parse_clock_time
from streamseg.core.zones import Duration, UnitInterval, Zone, parse_zones, validate_topic_name
from streamseg.errors import InputError

ProfileName = Literal["broadcast", "camera"]
Rectangle = tuple[UnitInterval, UnitInterval, UnitInterval, UnitInterval]
TrackNumber = Annotated[int, Meta(ge=1)]


class AnalysisSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How one stream's frames are analysed."""

    profile: ProfileName = "broadcast"
    """Edited video, or a fixed camera."""
    detectors: Annotated[tuple[str, ...], Meta(max_length=100)] = ()
    """Plugin detectors to run in addition to the profile's."""
    window: Annotated[float, Meta(ge=2, le=3600)] = 60.0
    """The length of the windows that are re-segmented."""
    descriptor: str = "builtin"
    """The shot descriptor: "builtin", or a plugin's NAME or NAME:ARGUMENT."""
    codebook: str | None = None
    """The path of a codebook that `learn` wrote."""
    tag_radius: Annotated[float, Meta(ge=0.1, le=10)] = 1.0
    """Scales the descriptor's radius: higher values join less similar shots."""
    thumbnails: bool = True
    """Whether JPEGs are stored with tags, shots and incidents."""
    sensitivity: Annotated[float, Meta(gt=0, lt=1)] = 0.5
    """A boundary is reported when its probability exceeds `1 - sensitivity`."""
    min_shot: Annotated[float, Meta(ge=0, le=86_400)] = 0.1
    """The minimum shot duration; an earlier boundary is ignored."""
    ignore: Annotated[tuple[Rectangle, ...], Meta(max_length=1000)] = ()
    """Rectangles excluded from tags, activity and freeze detection: left, top, right, bottom, from 0 to 1."""
    freeze_after: Annotated[float, Meta(ge=1, le=86_400)] | None = None
    """The time without change after which video is `frozen`. None selects the profile's default."""
    settle_after: Annotated[float, Meta(ge=5, le=86_400)] | None = None
    """The time after which a moved camera's new view is accepted. None waits for an operator."""
    zones: Annotated[dict[str, Zone], Meta(max_length=100)] = {}
    """Polygons that report their own `activity`, by name."""
    min_area: UnitInterval = 0.0
    """The fraction of the frame that objects must cover to be `activity`."""
    min_duration: Duration = 0.0
    """The time for which objects must be present before `activity` is reported."""
    background_after: Annotated[float, Meta(ge=5, le=86_400)] = 120.0
    """The time after which a motionless object becomes background."""
    labels: Annotated[dict[str, Annotated[str, Meta(max_length=1000)]], Meta(max_length=100)] = {}
    """Text prompts by label. They need a descriptor that has a `text_model`."""
    label_presets: Annotated[tuple[str, ...], Meta(max_length=100)] | None = None
    """The text model's presets that add to `labels`. None selects the profile's, if `labels` is empty."""

    def __post_init__(self) -> None:
        force_setattr(self, "labels", {validate_topic_name(k, "label"): v for k, v in self.labels.items()})
        for name, prompt in self.labels.items():
            if not prompt.strip():
                raise InputError(f"labels.{name}: the prompt is empty")
        force_setattr(self, "zones", parse_zones(self.zones))
        for left, top, right, bottom in self.ignore:
            if left >= right or top >= bottom:
                raise InputError(
                    f"the ignored region {[left, top, right, bottom]} is empty: give left, top, right, bottom"
                )

    def __hash__(self) -> int:
        values = msgspec.structs.astuple(self)
        return hash(tuple(frozenset(value.items()) if isinstance(value, dict) else value for value in values))

    def updated(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied."""
        changes = {
            name: fspath(value) if isinstance(value, PathLike) else value for name, value in changes.items()
        }
        if "zones" in changes:
            changes["zones"] = parse_zones(changes["zones"])
        if isinstance(profile := changes.get("profile"), str):
            changes["profile"] = profile.lower()
        try:
            return msgspec.convert(msgspec.to_builtins(self) | changes, type(self))
        except msgspec.ValidationError as error:
            raise InputError(f"bad setting: {str(error).replace('$.', '')}") from None


class Settings(AnalysisSettings, frozen=True, kw_only=True):
    """The analysis settings, and how the stream's source is read."""

    references: str | None = None
    """A directory of clips to recognise, each named by its file's stem."""
    decode_all: bool = False
    """Decode and analyse every frame at full quality, as a reference."""
    start: Annotated[float, Meta(ge=0)] | str | None = None
    end: Annotated[float, Meta(gt=0)] | str | None = None
    """The range of a file to analyse: seconds, a clock time or a timecode."""
    program: Annotated[int, Meta(ge=1, le=65_535)] | None = None
    """The program number in a transport stream. None selects the first that has video."""
    silence_level: Annotated[float, Meta(ge=-120, le=-10)] = -60.0
    silence_after: Annotated[float, Meta(ge=1, le=3600)] = 10.0
    """Audio is `silence` once its RMS level has been below `silence_level`, in dBFS, for this time."""
    audio_tracks: Annotated[tuple[TrackNumber, ...], Meta(min_length=1, max_length=1000)] | None = None
    """The tracks that are measured for `silence`, counted from 1. None selects those of the main service."""
    live: bool | None = None
    """Whether to reconnect indefinitely. None decides by the type of source."""
    realtime: bool = False
    """Read a file at its native frame rate."""
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 8.0
    """The read timeout of a network source."""
    ca_file: str | None = None
    """A PEM file of certificate authorities to trust in addition to the system's."""
    tls_fingerprint: str | None = None
    """The SHA-256 fingerprint of the only certificate to accept from the source."""
    record: bool = False
    """Store a clip of each condition in the state directory."""
    record_before: Annotated[float, Meta(ge=0, le=300)] = 5.0
    record_after: Annotated[float, Meta(ge=0, le=300)] = 5.0
    """The video that a clip includes before a condition's start, and after its end."""
    record_max: Annotated[float, Meta(ge=1, le=3600)] = 120.0
    """The maximum recorded duration from a condition's start."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tls_fingerprint is not None:
            # Accepts the output of `openssl x509 -fingerprint -sha256` and of browsers' certificate viewers.
            digits = re.sub(r"[:\s]", "", self.tls_fingerprint.rpartition("=")[2]).lower()
            if not re.fullmatch("[0-9a-f]{64}", digits):
                raise InputError("tls_fingerprint: expected a SHA-256 fingerprint of 64 hexadecimal digits")
            force_setattr(self, "tls_fingerprint", digits)
        start, end = (None if value is None else parse_clock_time(value) for value in (self.start, self.end))
        if end is not None and end <= (start or 0):
            raise InputError(f"the end, {self.end}, is not after the start, {self.start or 0}")


SOURCE_SETTING_NAMES = frozenset(Settings.__struct_fields__) - frozenset(AnalysisSettings.__struct_fields__)
