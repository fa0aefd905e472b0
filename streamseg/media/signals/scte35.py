"""Parses SCTE-35 sections, and removes the repetitions that encoders send.

Comments give the field names of ANSI/SCTE 35.
"""

from contextlib import suppress
from typing import Literal, NamedTuple

from streamseg.media.demux.tables import CRC_BYTES, compute_crc, get_section_size, iter_descriptors

TICKS_PER_SECOND = 90_000
PTS_MODULUS = 1 << 33

_TABLE_ID = b"\xfc"
_SPLICE_INSERT = 5
_TIME_SIGNAL = 6
_SEGMENTATION_TAG = 2
_SCTE_IDENTIFIER = b"CUEI"
_UNSPECIFIED_COMMAND_LENGTH = 0xFFF
# The segmentation types that start a break, advertisement, placement opportunity, promo or ad block.
# The type that ends each is one higher.
_OUT_TYPES = (0x22, 0x30, 0x32, 0x34, 0x36, 0x3C, 0x3E, 0x44, 0x46)
_REPETITION_SECONDS = 5.0
_MAX_MESSAGE_COUNT = 1000


class CueMessage(NamedTuple):
    """One splice or segmentation event. `pts` is None if the splice is immediate or cancelled."""

    command: Literal["splice_insert", "time_signal"]
    id: int | None
    pts: int | None = None
    direction: Literal["out", "in"] | None = None
    duration: float | None = None
    cancelled: bool = False
    segmentation_type: int | None = None
    auto_return: bool = False
    """The break of a `splice_insert` ends after `duration`, and no `in` cue need follow."""


class _BitReader:
    """Reads big-endian fields. Raises EOFError for a field that extends past the data."""

    def __init__(self, data: bytes) -> None:
        self._value, self._remaining_bits = int.from_bytes(data), 8 * len(data)

    def skip_bits(self, bit_count: int) -> None:
        if bit_count > self._remaining_bits:
            raise EOFError
        self._remaining_bits -= bit_count

    def read_bits(self, bit_count: int) -> int:
        self.skip_bits(bit_count)
        return self._value >> self._remaining_bits & (1 << bit_count) - 1

    def read_flag(self) -> bool:
        return bool(self.read_bits(1))

    def read_bytes(self, byte_count: int) -> bytes:
        return self.read_bits(8 * byte_count).to_bytes(byte_count)


def parse_section(data: bytes) -> list[CueMessage]:
    """Returns no message for a heartbeat, another command, or an encrypted or damaged section."""
    section = data[: get_section_size(data)]
    if not section.startswith(_TABLE_ID) or compute_crc(section):
        return []
    try:
        return _read_splice_info(_BitReader(section[:-CRC_BYTES]))
    except EOFError:
        return []


def _read_splice_info(reader: _BitReader) -> list[CueMessage]:
    reader.skip_bits(32)  # table_id to protocol_version
    if reader.read_flag():  # encrypted_packet
        return []
    reader.skip_bits(6)  # encryption_algorithm
    pts_adjustment = reader.read_bits(33)
    reader.skip_bits(20)  # cw_index, tier
    command_length, command_type = reader.read_bits(12), reader.read_bits(8)
    if command_type == _SPLICE_INSERT:
        return [_read_splice_insert(reader, pts_adjustment)]
    if command_type != _TIME_SIGNAL:
        return []
    is_length_known = command_length != _UNSPECIFIED_COMMAND_LENGTH
    command = _BitReader(reader.read_bytes(command_length)) if is_length_known else reader
    pts, messages = _read_splice_time(command, pts_adjustment), []
    for tag, body in iter_descriptors(reader.read_bytes(reader.read_bits(16))):
        # Under another identifier, every tag is private.
        if tag == _SEGMENTATION_TAG and body.startswith(_SCTE_IDENTIFIER):
            with suppress(EOFError):  # a truncated descriptor does not invalidate the others
                messages.append(_read_segmentation(_BitReader(body.removeprefix(_SCTE_IDENTIFIER)), pts))
    # Without a time or a descriptor, it is a heartbeat.
    return messages or ([] if pts is None else [CueMessage("time_signal", None, pts)])


def _read_splice_time(reader: _BitReader, pts_adjustment: int) -> int | None:
    is_specified = reader.read_flag()
    reader.skip_bits(6 if is_specified else 7)
    return (reader.read_bits(33) + pts_adjustment) % PTS_MODULUS if is_specified else None


def _read_event_header(reader: _BitReader) -> tuple[int, bool]:
    """The event id and the cancel indicator."""
    event_id, is_cancelled = reader.read_bits(32), reader.read_flag()
    reader.skip_bits(7)
    return event_id, is_cancelled


def _read_seconds(reader: _BitReader, bit_count: int) -> float:
    return round(reader.read_bits(bit_count) / TICKS_PER_SECOND, 6)


def _read_splice_insert(reader: _BitReader, pts_adjustment: int) -> CueMessage:
    event_id, is_cancelled = _read_event_header(reader)
    if is_cancelled:
        return CueMessage("splice_insert", event_id, cancelled=True)
    is_out, is_program_splice, has_duration, is_immediate = (reader.read_flag() for _ in range(4))
    reader.skip_bits(4)
    splice_times = []
    for _ in range(1 if is_program_splice else reader.read_bits(8)):
        reader.skip_bits(0 if is_program_splice else 8)  # component_tag
        splice_times.append(None if is_immediate else _read_splice_time(reader, pts_adjustment))
    pts = splice_times[0] if splice_times else None  # the first component's time is the default for all
    message = CueMessage("splice_insert", event_id, pts, "out" if is_out else "in")
    if not has_duration:
        return message
    auto_return = reader.read_flag()
    reader.skip_bits(6)
    return message._replace(duration=_read_seconds(reader, 33), auto_return=auto_return)


def _read_segmentation(reader: _BitReader, pts: int | None) -> CueMessage:
    event_id, is_cancelled = _read_event_header(reader)
    if is_cancelled:
        return CueMessage("time_signal", event_id, cancelled=True)
    is_program_segmentation, has_duration = reader.read_flag(), reader.read_flag()
    reader.skip_bits(6)  # delivery restrictions
    if not is_program_segmentation:
        reader.skip_bits(48 * reader.read_bits(8))  # the tag and pts_offset of each component
    duration = _read_seconds(reader, 40) if has_duration else None
    reader.skip_bits(8)  # segmentation_upid_type
    reader.skip_bits(8 * reader.read_bits(8))  # segmentation_upid
    type_id = reader.read_bits(8)
    return CueMessage(
        "time_signal",
        event_id,
        pts,
        "out" if type_id in _OUT_TYPES else "in" if type_id - 1 in _OUT_TYPES else None,
        duration,
        segmentation_type=type_id,
    )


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
