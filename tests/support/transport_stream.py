"""Builds SCTE-35 sections from the standard's syntax, and inserts them into a transport stream."""

from streamseg.media.demux.splices import _compute_crc

PACKET_BYTES = 188
CUE_PID = 0x1F0


def _append_crc(section):
    return section + _compute_crc(section).to_bytes(4)


def _encode_splice_time(pts):
    return b"\x7f" if pts is None else (0xFE << 32 | pts).to_bytes(5)


def create_section(command_type, command=b"", descriptors=b"", *, adjustment=0, command_length=None):
    body = b"\0" + adjustment.to_bytes(5) + b"\0" + (0xFFF000 | (command_length or len(command))).to_bytes(3)
    body += bytes([command_type]) + command + len(descriptors).to_bytes(2) + descriptors
    return _append_crc(b"\xfc" + (0x3000 | len(body) + 4).to_bytes(2) + body)


def create_splice_insert(event_id, pts=None, *, is_out=True, seconds=None, is_cancelled=False, **options):
    command = event_id.to_bytes(4) + bytes([is_cancelled << 7 | 0x7F])
    if not is_cancelled:
        command += bytes([is_out << 7 | 0x4F | bool(seconds) << 5 | (pts is None) << 4])
        command += b"" if pts is None else _encode_splice_time(pts)
        command += (0xFE << 32 | round(seconds * 90_000)).to_bytes(5) if seconds else b""
        command += bytes(4)
    return create_section(5, command, **options)


def create_time_signal(pts, *segments, **options):
    """Each segment is an event id, a type (None cancels) and a duration in seconds."""
    descriptors = b""
    for event_id, type_id, seconds in segments:
        body = b"CUEI" + event_id.to_bytes(4) + (b"\xff" if type_id is None else b"\x7f")
        if type_id is not None:
            body += b"\xff" + round(seconds * 90_000).to_bytes(5) if seconds else b"\xbf"
            body += bytes([0, 0, type_id, 0, 0])
        descriptors += bytes([2, len(body)]) + body
    return create_section(6, _encode_splice_time(pts), descriptors, **options)


def _create_packet(header, section):
    return (header + b"\0" + section).ljust(PACKET_BYTES, b"\xff")


def _add_cue_stream(pmt):
    """Adds the CUEI registration descriptor, and a stream of type 0x86."""
    body = pmt[3:10] + (int.from_bytes(pmt[10:12]) + 6).to_bytes(2) + b"\x05\x04CUEI" + pmt[12:-4]
    body += b"\x86" + (0xE000 | CUE_PID).to_bytes(2) + b"\xf0\x00"
    return _append_crc(b"\x02" + (0xB000 | len(body) + 4).to_bytes(2) + body)


def insert_cues(data, program, video_pid, sections):
    """`sections` maps the index of a video packet, in decode order, to the section that precedes it."""
    output, video_index, counter = bytearray(), 0, 0
    for offset in range(0, len(data), PACKET_BYTES):
        packet = data[offset : offset + PACKET_BYTES]
        pid, is_start = int.from_bytes(packet[1:3]) & 0x1FFF, packet[1] & 0x40
        if is_start and pid >= 0x1000 and packet[5] == 2 and int.from_bytes(packet[8:10]) == program:
            packet = _create_packet(packet[:4], _add_cue_stream(packet[5 : 8 + packet[7]]))
        elif is_start and pid == video_pid:
            if section := sections.get(video_index):
                header = b"\x47" + (0x4000 | CUE_PID).to_bytes(2) + bytes([0x10 | counter % 16])
                output += _create_packet(header, section)
                counter += 1
            video_index += 1
        output += packet
    return bytes(output)
