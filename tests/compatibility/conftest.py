import pytest

from streamseg.media.synthetic import encode_video, generate_program
from tests.compatibility.videos import write_overlay_videos, write_videos


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("videos")
    write_videos(directory, generate_program, encode_video)
    write_overlay_videos(directory, generate_program, encode_video)
    return directory
