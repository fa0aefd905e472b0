import base64

import pytest

from streamseg.media.signals.scte35 import CueMessage, RepetitionFilter, parse_section
from tests.support.transport_stream import (
    create_descriptor,
    create_section,
    create_splice_insert,
    create_time_signal,
)


def test_samples_of_the_standard():
    time_signal = "/DA0AAAAAAAA///wBQb+cr0AUAAeAhxDVUVJSAAAjn/PAAGlmbAICAAAAAAsoKGKNAIAmsnRfg=="
    splice_insert = "/DAvAAAAAAAA///wFAVIAACPf+/+c2nALv4AUsz1AAAAAAAKAAhDVUVJAAABNWLbowo="
    assert parse_section(base64.b64decode(time_signal)) == [
        CueMessage("time_signal", 0x4800008E, 0x072BD0050, "out", 307.0, segmentation_type=0x34)
    ]
    assert parse_section(base64.b64decode(splice_insert)) == [
        CueMessage("splice_insert", 0x4800008F, 0x07369C02E, "out", 60.293567, auto_return=True)
    ]


def test_adjustment_wraps_at_33_bits():
    section = create_splice_insert(1, 2**33 - 7, is_out=False, adjustment=2**32 + 10)
    assert parse_section(section) == [CueMessage("splice_insert", 1, 2**32 + 3, "in")]


def test_id_that_resembles_a_pes_header():
    assert parse_section(create_splice_insert(0x1FC, 0)) == [CueMessage("splice_insert", 0x1FC, 0, "out")]


@pytest.mark.parametrize("command_length", [None, 0xFFF])
def test_each_segmentation_descriptor_is_a_message(command_length):
    segments = (1, 0x31, None), (2, 0x10, 60), (3, None, None)
    assert parse_section(create_time_signal(900, *segments, command_length=command_length)) == [
        CueMessage("time_signal", 1, 900, "in", segmentation_type=0x31),
        CueMessage("time_signal", 2, 900, None, 60.0, segmentation_type=0x10),
        CueMessage("time_signal", 3, cancelled=True),
    ]


def test_heartbeats_and_damaged_sections_are_ignored(capfd):
    valid = create_splice_insert(1, 900, seconds=30)
    sections = [create_section(0), create_time_signal(None), create_section(5, b"\0\0"), create_section(9)]
    sections += [valid[:length] for length in range(len(valid))]
    sections += [
        valid[:index] + bytes([valid[index] ^ 4]) + valid[index + 1 :] for index in range(len(valid))
    ]
    assert [message for section in sections for message in parse_section(section)] == []
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "descriptor",
    [
        create_descriptor(4, b"CUEI\x1f\xffeng\x0b"),
        create_descriptor(3, b"CUEI" + bytes(12)),
        create_descriptor(1, b"CUEI\x0a\x5f\xff*"),
        create_descriptor(0xFF, b"ACME\xff\xfe\x80"),
        create_descriptor(0xF0, b"\xff\xfe\x80\x81"),
        create_descriptor(2, b"ACME\0\0\0\x09\x7f\xbf\0\0\x30\0\0"),
        create_descriptor(2, b"CUEI\0\0"),
        create_descriptor(9, b""),
    ],
    ids=["audio", "time", "dtmf", "private", "identifier", "private_tag_2", "truncated", "empty"],
)
def test_other_descriptors_are_skipped(descriptor, capfd):
    assert parse_section(create_time_signal(900, (1, 0x34, 30), descriptors=descriptor)) == [
        CueMessage("time_signal", 1, 900, "out", 30.0, segmentation_type=0x34)
    ]
    assert parse_section(create_splice_insert(2, 900, descriptors=descriptor)) == [
        CueMessage("splice_insert", 2, 900, "out")
    ]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("upid_type", [*range(1, 0x12), 0xFF])
@pytest.mark.parametrize("upid_length", [0, 12, 32])
def test_type_follows_any_upid(upid_type, upid_length, capfd):
    section = create_time_signal(900, (1, 0x35, None, upid_type, bytes(range(200, 200 + upid_length))))
    assert parse_section(section) == [CueMessage("time_signal", 1, 900, "in", segmentation_type=0x35)]
    assert capfd.readouterr() == ("", "")


def test_component_mode():
    components = "02 01fe00000384 027f"
    insert = bytes.fromhex(f"00000007 7f af {components} 7e002932e0 00000000")
    assert parse_section(create_section(5, insert)) == [CueMessage("splice_insert", 7, 900, "out", 30.0)]
    body = b"CUEI" + bytes.fromhex("00000008 7f 7f 01 01fe00000000 00002932e0 0000 22 0000")
    assert parse_section(create_time_signal(900, descriptors=create_descriptor(2, body))) == [
        CueMessage("time_signal", 8, 900, "out", 30.0, segmentation_type=0x22)
    ]


def test_encrypted_section_is_ignored():
    assert parse_section(create_splice_insert(1, 900, adjustment=1 << 39)) == []


def test_repetitions():
    message, cancellation = (
        CueMessage("splice_insert", 1, 900),
        CueMessage("splice_insert", 1, cancelled=True),
    )
    register = RepetitionFilter().register_message
    assert register(message, 0, 20)
    assert not register(message, 15, 20)
    assert register(cancellation, 16, 16)
    assert not register(cancellation, 17, 17)
    assert register(message, 18, 20)
    assert register(message._replace(pts=1800), 19, 21)
    assert register(message, 60, 80)  # a looped source
