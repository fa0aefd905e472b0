import contextlib

import pytest

from tests.support.mock_camera import MockCamera, write_camera_clip


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return write_camera_clip(tmp_path_factory.mktemp("clip") / "clip.mp4")


@pytest.fixture(scope="session")
def other_clip(tmp_path_factory):
    """Differs from `clip` in frame size and codec."""
    return write_camera_clip(tmp_path_factory.mktemp("clip") / "other.mp4", size=(256, 144), codec="libx265")


@pytest.fixture
def camera(clip):
    """A factory of mock cameras, which are stopped at teardown."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(MockCamera(clip, *args, **kwargs))
