import base64

import pytest

from streamseg.media.signals.scte35 import CueMessage, RepetitionFilter, parse_section
from tests.support.transport_stream import create_section, create_splice_insert, create_time_signal


def test_samples_of_the_standard():
    time_signal = "/DA0AAAAAAAA///wBQb+cr0AUAAeAhxDVUVJSAAAjn/PAAGlmbAICAAAAAAsoKGKNAIAmsnRfg=="
    splice_insert = "/DAvAAAAAAAA///wFAVIAACPf+/+c2nALv4AUsz1AAAAAAAKAAhDVUVJAAABNWLbowo="
    assert parse_section(base64.b64decode(time_signal)) == [
        CueMessage("time_signal", 0x4800008E, 0x072BD0050, "out", 307.0, segmentation_type=0x34)
    ]
    assert parse_section(base64.b64decode(splice_insert)) == [
        CueMessage("splice_insert", 0x4800008F, 0x07369C02E, "out", pytest.approx(60.293567))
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
    assert capfd.readouterr().out == ""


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
