"""FFmpeg reports no size for an image over its pixel limit."""

import pytest
from PIL import Image

from streamseg import SourceError, analyze


@pytest.mark.parametrize("name", ["large.png", "large.jpg"])
def test_an_oversized_image_is_refused_with_the_limit(tmp_path, name):
    Image.new("1", (8200, 8200)).save(tmp_path / name)
    with pytest.raises(SourceError, match="limit of 67,108,864 pixels"):
        list(analyze(tmp_path / name))
