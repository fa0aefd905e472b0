"""The sections and program map tables (PMTs) of a transport stream, as in ISO/IEC 13818-1."""

from collections.abc import Iterator

PACKET_BYTES = 188
CRC_BYTES = 4
PMT_TABLE_ID = 2
PMT_HEADER_BYTES = 12
_STREAM_HEADER_BYTES = 5


def read_length(data: bytes, offset: int) -> int:
    """The 12-bit length field that ends the two bytes at `offset`."""
    return int.from_bytes(data[offset : offset + 2]) & 0xFFF


def get_section_size(data: bytes) -> int:
    """The size in bytes of the section at the start of `data`, including its header and CRC."""
    return 3 + read_length(data, 1)


def compute_crc(section: bytes) -> int:
    """The MPEG-2 CRC-32, which is zero for an intact section."""
    crc = 0xFFFFFFFF
    for byte in section:
        crc ^= byte << 24
        for _ in range(8):
            crc = crc << 1 ^ 0x104C11DB7 * (crc >> 31)
    return crc


def iter_descriptors(descriptors: bytes) -> Iterator[tuple[int, bytes]]:
    """The tag and the body of each descriptor in a descriptor loop."""
    offset = 0
    while offset + 2 <= len(descriptors):
        end = offset + 2 + descriptors[offset + 1]
        yield descriptors[offset], descriptors[offset + 2 : end]
        offset = end


def get_stream_loop_offset(pmt: bytes) -> int:
    """The offset at which the program's descriptors end."""
    return PMT_HEADER_BYTES + read_length(pmt, PMT_HEADER_BYTES - 2)


def iter_stream_entries(pmt: bytes) -> Iterator[bytes]:
    """The entry of each elementary stream: its type, PID, descriptor loop length and descriptors."""
    offset = get_stream_loop_offset(pmt)
    while offset + _STREAM_HEADER_BYTES + CRC_BYTES <= len(pmt):
        end = offset + _STREAM_HEADER_BYTES + read_length(pmt, offset + 3)
        yield pmt[offset:end]
        offset = end
