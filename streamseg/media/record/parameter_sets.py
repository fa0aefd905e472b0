"""The parameter sets of H.264 and HEVC, which may change at any packet of a connection."""

from collections.abc import Iterator
from typing import NamedTuple

START_CODE = b"\0\0\1"
_LENGTH_BYTES = 4  # FFmpeg's muxer declares this size in a configuration record that it builds
_MAX_ID = 255
_MAX_ID_OFFSET_BYTES = 160  # exceeds an HEVC SPS with seven sub-layers, up to its id


class _UnitTypes(NamedTuple):
    slices: range
    parameter_sets: range
    delimiter: int


_UNIT_TYPES = {
    "h264": _UnitTypes(slices=range(1, 6), parameter_sets=range(7, 9), delimiter=9),
    "hevc": _UnitTypes(slices=range(32), parameter_sets=range(32, 35), delimiter=35),
}


class ParameterSets(NamedTuple):
    """The sets that are current at one packet. Immutable, so buffered packets share an instance."""

    codec_name: str
    length_bytes: int = 0
    """The size of the length that prefixes each of the source's NAL units, or 0 for start codes."""
    units: frozendict[tuple[int, int], bytes] = frozendict()
    """By NAL unit type and id."""

    def apply_extradata(self, extradata: bytes) -> ParameterSets:
        """`extradata` has start codes, or is an `avcC` or `hvcC` configuration record."""
        if extradata.startswith((START_CODE, b"\0" + START_CODE)):
            return self._replace(length_bytes=0).apply_packet(extradata)
        length_offset = 21 if self.codec_name == "hevc" else 4
        if len(extradata) <= length_offset + 1:
            return self
        updated = self._replace(length_bytes=(extradata[length_offset] & 3) + 1)
        return updated._apply_units(_iter_record_units(extradata, self.codec_name))

    def apply_packet(self, data: bytes) -> ParameterSets:
        return self._apply_units(_iter_packet_units(data, self.length_bytes))

    def list_units(self) -> list[bytes]:
        """In the order in which a decoder needs them."""
        return [unit for _, unit in sorted(self.units.items())]

    def convert_packet(self, data: bytes, *, is_keyframe: bool) -> bytes:
        """Return `data` with length prefixes. A keyframe gets all sets, so that decoding can start there."""
        units = list(_iter_packet_units(data, self.length_bytes))
        if is_keyframe:
            sets = self.list_units()
            units = [unit for unit in units if unit not in sets]
            index = int(bool(units) and self._get_type(units[0]) == _UNIT_TYPES[self.codec_name].delimiter)
            units[index:index] = sets
        return b"".join(len(unit).to_bytes(_LENGTH_BYTES) + unit for unit in units)

    def _apply_units(self, units: Iterator[bytes]) -> ParameterSets:
        types, current = _UNIT_TYPES[self.codec_name], self.units
        for unit in units:
            if (unit_type := self._get_type(unit)) in types.slices:
                break
            if unit_type in types.parameter_sets and (set_id := _read_id(unit_type, unit)) is not None:
                current |= {(unit_type, set_id): unit}
        return self if current == self.units else self._replace(units=current)

    def _get_type(self, unit: bytes) -> int:
        return unit[0] >> 1 & 63 if self.codec_name == "hevc" else unit[0] & 31


def create_parameter_sets(codec_name: str, extradata: bytes) -> ParameterSets | None:
    """None for a codec that has no parameter sets."""
    return ParameterSets(codec_name).apply_extradata(extradata) if codec_name in _UNIT_TYPES else None


def _iter_packet_units(data: bytes, length_bytes: int) -> Iterator[bytes]:
    if not length_bytes:
        # A unit never ends in a zero byte; those belong to the next start code, or are padding.
        yield from filter(None, (unit.rstrip(b"\0") for unit in data.split(START_CODE)[1:]))
        return
    end = 0
    while (start := end + length_bytes) < len(data):
        end = start + int.from_bytes(data[end:start])
        if end > start:
            yield data[start:end]


def _iter_record_units(record: bytes, codec_name: str) -> Iterator[bytes]:
    """The layout is that of ISO/IEC 14496-15: arrays of units, each with a 16-bit length."""
    is_hevc = codec_name == "hevc"
    offset, array_count, header_bytes = (23, record[22], 3) if is_hevc else (5, 2, 1)
    for array_index in range(array_count):
        header = int.from_bytes(record[offset : offset + header_bytes])
        offset += header_bytes
        for _ in range(header & (0xFFFF if is_hevc else 0xFF if array_index else 0x1F)):
            start = offset + 2
            offset = start + int.from_bytes(record[offset:start])
            if not (unit := record[start:offset]):
                return
            yield unit


def _read_id(unit_type: int, unit: bytes) -> int | None:
    """None for a damaged set, and for one of an HEVC enhancement layer."""
    bits = "".join(f"{byte:08b}" for byte in unit[:_MAX_ID_OFFSET_BYTES].replace(b"\0\0\3", b"\0\0"))
    if unit_type >= 32 and (len(bits) < 24 or "1" in bits[7:13]):
        return None
    match unit_type:
        case 7:  # H.264 SPS, after the profile and level
            offset = 32
        case 8:  # H.264 PPS
            offset = 8
        case 32:  # HEVC VPS
            return int(bits[16:20], 2)
        case 33:  # HEVC SPS, after the profile and level of each sub-layer
            layer_count = int(bits[20:23], 2)
            flags = bits[120 : 120 + 2 * layer_count]
            offset = 120 + 16 * bool(layer_count) + 88 * flags[::2].count("1") + 8 * flags[1::2].count("1")
        case _:  # HEVC PPS
            offset = 16
    if (one_offset := bits.find("1", offset)) < 0:
        return None
    set_id = int(bits[one_offset : 2 * one_offset - offset + 1], 2) - 1  # an Exp-Golomb code
    return set_id if set_id <= _MAX_ID else None
