"""Parses SCTE-35 sections, and removes the repetitions that encoders send."""

from typing import Any, Literal, NamedTuple

lazy from threefive import Cue, SegmentationDescriptor
lazy from threefive.crc import crc32

TICKS_PER_SECOND = 90_000
PTS_MODULUS = 1 << 33

_TABLE_ID, _SPLICE_INSERT, _TIME_SIGNAL = 0xFC, 5, 6
_MIN_SECTION_BYTES = 20
_UNSPECIFIED_COMMAND_LENGTH = 0xFFF
# The segmentation types that start a break, advertisement, placement opportunity, promo or ad block.
# The type that ends each is one higher.
_OUT_TYPES = (0x22, 0x30, 0x32, 0x34, 0x36, 0x3C, 0x3E, 0x44, 0x46)
_REPETITION_SECONDS = 5.0
_MAX_MESSAGE_COUNT = 1000


class CueMessage(NamedTuple):
    """The fields of a `cue` event. `pts` is None if the splice is immediate or cancelled."""

    command: Literal["splice_insert", "time_signal"]
    id: int | None
    pts: int | None = None
    direction: Literal["out", "in"] | None = None
    duration: float | None = None
    cancelled: bool = False
    segmentation_type: int | None = None


def parse_section(data: bytes) -> list[CueMessage]:
    """Returns no message for a heartbeat, another command, or an encrypted or damaged section."""
    section = bytearray(data[: 3 + (int.from_bytes(data[1:3]) & 0xFFF)])
    if len(section) < _MIN_SECTION_BYTES or section[0] != _TABLE_ID or section[4] & 0x80:
        return []
    command_type = section[13]
    if command_type not in (_SPLICE_INSERT, _TIME_SIGNAL) or crc32(bytes(section)):
        return []
    if command_type == _TIME_SIGNAL and int.from_bytes(section[11:13]) & 0xFFF == _UNSPECIFIED_COMMAND_LENGTH:
        section[11:13] = 0, 5 if section[14] & 0x80 else 1  # threefive locates the descriptors by it
    # The constructor guesses its argument's format, and truncates a section that contains 00 00 01 FC.
    cue = Cue()
    cue.bites = bytes(section)
    try:
        cue.decode()
        return _convert_insert(cue) if command_type == _SPLICE_INSERT else _convert_time_signal(cue)
    except Exception:  # threefive has no exception type for a malformed field
        return []


def _get_splice_pts(cue: Any) -> int | None:
    if cue.command.pts_time is None:
        return None
    ticks: int = round((cue.command.pts_time + cue.info_section.pts_adjustment) * TICKS_PER_SECOND)
    return ticks % PTS_MODULUS


def _convert_insert(cue: Any) -> list[CueMessage]:
    command = cue.command
    if command.splice_event_cancel_indicator:
        return [CueMessage("splice_insert", command.splice_event_id, cancelled=True)]
    if not command.program_splice_flag:  # the deprecated component mode, which threefive does not parse
        return []
    direction: Literal["out", "in"] = "out" if command.out_of_network_indicator else "in"
    pts = _get_splice_pts(cue)
    return [CueMessage("splice_insert", command.splice_event_id, pts, direction, command.break_duration)]


def _convert_time_signal(cue: Any) -> list[CueMessage]:
    pts, messages = _get_splice_pts(cue), []
    for descriptor in cue.descriptors:
        if not isinstance(descriptor, SegmentationDescriptor):
            continue
        message = CueMessage("time_signal", int(descriptor.segmentation_event_id, 16))
        if descriptor.segmentation_event_cancel_indicator:
            messages.append(message._replace(cancelled=True))
            continue
        type_id = descriptor.segmentation_type_id
        messages.append(
            message._replace(
                pts=pts,
                direction="out" if type_id in _OUT_TYPES else "in" if type_id - 1 in _OUT_TYPES else None,
                duration=descriptor.segmentation_duration,
                segmentation_type=type_id,
            )
        )
    # Without a time or a descriptor, it is a heartbeat.
    return messages or ([] if pts is None else [CueMessage("time_signal", None, pts)])


class RepetitionFilter:
    """A message is a repetition until shortly after its splice point and its latest copy."""

    def __init__(self) -> None:
        self._expiry_times: dict[CueMessage, float] = {}

    def register_message(self, message: CueMessage, time: float, splice_time: float) -> bool:
        """Return whether `message`, which arrived at `time`, is new."""
        # A cancellation makes its event new again, and vice versa.
        self._expiry_times = {
            other: expiry_time
            for other, expiry_time in list(self._expiry_times.items())[-_MAX_MESSAGE_COUNT:]
            if expiry_time >= time and (other.id != message.id or other.cancelled == message.cancelled)
        }
        is_new = message not in self._expiry_times
        self._expiry_times[message] = max(time, splice_time) + _REPETITION_SECONDS
        return is_new
