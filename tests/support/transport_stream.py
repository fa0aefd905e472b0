"""Builds SCTE-35 sections from the standard's syntax, and inserts them into a transport stream."""

from collections import defaultdict
from itertools import count

from streamseg.media.demux.tables import PACKET_BYTES, compute_crc

CUE_PID = 0x1F0
CUEI = b"\x05\x04CUEI"


def _append_crc(section):
    return section + compute_crc(section).to_bytes(4)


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


def create_descriptor(tag, body):
    return bytes([tag, len(body)]) + body


def create_segmentation_descriptor(event_id, type_id, seconds, upid_type=0, upid=b""):
    """A `type_id` of None cancels the event."""
    body = b"CUEI" + event_id.to_bytes(4) + (b"\xff" if type_id is None else b"\x7f")
    if type_id is not None:
        body += b"\xff" + round(seconds * 90_000).to_bytes(5) if seconds else b"\xbf"
        body += create_descriptor(upid_type, upid) + bytes([type_id, 0, 0])
    return create_descriptor(2, body)


def create_time_signal(pts, *segments, descriptors=b"", **options):
    """Each segment holds the arguments of `create_segmentation_descriptor`. They follow `descriptors`."""
    descriptors += b"".join(create_segmentation_descriptor(*segment) for segment in segments)
    return create_section(6, _encode_splice_time(pts), descriptors, **options)


def _create_packets(pid, section, counters, has_adaptation_field=False):
    """`has_adaptation_field` pads with an adaptation field, as GStreamer does, and not after `section`."""
    output, data = b"", b"\0" + section
    for offset in range(0, len(data), 184):
        payload, control = data[offset : offset + 184], 0x10 | next(counters[pid]) % 16
        if has_adaptation_field and (length := 183 - len(payload)) >= 0:
            payload, control = (
                bytes([length]) + b"\0".ljust(length, b"\xff")[:length] + payload,
                control | 0x20,
            )
        header = b"\x47" + (0x4000 * (offset == 0) | pid).to_bytes(2) + bytes([control])
        output += (header + payload).ljust(PACKET_BYTES, b"\xff")
    return output


def _add_cue_stream(pmt, program_info, stream_info):
    """Adds descriptors to the program, and a stream of type 0x86."""
    body = (
        pmt[3:10] + (int.from_bytes(pmt[10:12]) + len(program_info)).to_bytes(2) + program_info + pmt[12:-4]
    )
    body += b"\x86" + (0xE000 | CUE_PID).to_bytes(2) + (0xF000 | len(stream_info)).to_bytes(2) + stream_info
    return _append_crc(b"\x02" + (0xB000 | len(body) + 4).to_bytes(2) + body)


def insert_cues(
    data, program, video_pid, sections, *, program_info=CUEI, stream_info=b"", has_adaptation_field=False
):
    """`sections` maps the index of a video packet, in decode order, to the section that precedes it."""
    output, video_index, counters = bytearray(), 0, defaultdict(count)
    for offset in range(0, len(data), PACKET_BYTES):
        packet = data[offset : offset + PACKET_BYTES]
        pid, is_start = int.from_bytes(packet[1:3]) & 0x1FFF, packet[1] & 0x40
        if is_start and pid >= 0x1000 and packet[5] == 2 and int.from_bytes(packet[8:10]) == program:
            pmt = _add_cue_stream(packet[5 : 8 + packet[7]], program_info, stream_info)
            packet = _create_packets(pid, pmt, counters, has_adaptation_field)
        elif is_start and pid == video_pid:
            if section := sections.get(video_index):
                output += _create_packets(CUE_PID, section, counters)
            video_index += 1
        output += packet
    return bytes(output)
