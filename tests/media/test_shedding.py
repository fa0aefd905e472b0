import time

import av
import numpy as np
import pytest

from streamseg.core.stats import StreamStats
from streamseg.media.decode.contexts import CodecContextFactory
from streamseg.media.decode.counters import DecodeCounters
from streamseg.media.decode.decoder import DecodeOptions, Decoder
from streamseg.media.decode.shedding import DROP_LAG_SECONDS, SKIP_LAG_SECONDS, LoadShedder
from streamseg.media.demux.bitstream import create_packet_classifier
from tests.support.video import generate_shots, write_video


def decode_with_lag(video, lag):
    """Return luma by frame number and the shed count, with packets 30 to 69 delayed by `lag` seconds."""
    stats, outputs = StreamStats("camera"), []
    with av.open(video) as container:
        stream = container.streams.video[0]
        decoder = Decoder(
            stream.codec_context, CodecContextFactory(stream, is_approximate=False), DecodeOptions()
        )
        shedder = LoadShedder(decoder, create_packet_classifier(stream.codec_context), DecodeCounters(stats))
        for index, packet in enumerate(packet for packet in container.demux() if packet.size):
            outputs += shedder.feed(packet, time.monotonic() - lag * (30 <= index < 70), 0)
        outputs += shedder.drain()
    indices = np.cumsum([1 + len(output.skipped) for output in outputs]) - 1
    assert not any(output.error_count for output in outputs)
    return {
        index: output.image.luma for index, output in zip(indices, outputs, strict=True)
    }, stats.frames_shed


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("h264.mp4", {"options": {"x264-params": "b-adapt=0"}}),
        ("open-gop.ts", {"options": {"x264-params": "open-gop=1:b-adapt=0"}}),
        ("hevc.mp4", {"codec": "libx265"}),
        ("hevc.ts", {"codec": "libx265"}),
        ("mpeg2.ts", {"codec": "mpeg2video", "options": {"bf": "2"}}),
    ],
)
def test_shedding_is_counted_and_changes_no_thumbnail_or_frame_number(tmp_path, name, encoding):
    video = write_video(tmp_path / name, generate_shots([110], size=(192, 108)), **encoding)
    expected, shed_counts = decode_with_lag(video, 0)[0], []
    for lag in (SKIP_LAG_SECONDS + 0.1, DROP_LAG_SECONDS + 0.1):
        lumas, shed_count = decode_with_lag(video, lag)
        assert len(lumas) + shed_count == len(expected) == 110
        assert all(np.array_equal(luma, expected[index]) for index, luma in lumas.items())
        shed_counts.append(shed_count)
    assert 5 < shed_counts[0] < 40 <= shed_counts[1]
