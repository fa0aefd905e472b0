import gc
from itertools import islice

from streamseg import analyze
from streamseg.media.decode.decoder import Decoder
from tests.support.mock_camera import MockCamera, write_camera_clip


def count_decoders():
    return sum(isinstance(instance, Decoder) for instance in gc.get_objects())


def test_a_closed_connection_frees_its_decoder_without_a_garbage_collection(tmp_path):
    gc.collect()
    initial_count = count_decoders()
    gc.disable()
    try:
        with MockCamera(write_camera_clip(tmp_path / "clip.mp4"), burst=10).start() as camera:
            events = analyze(camera.url, profile="camera")
            assert len(list(islice((event for event in events if event.type == "stream.down"), 4))) == 4
            assert count_decoders() - initial_count <= 1
            events.close()
    finally:
        gc.enable()
