import subprocess
import sys

from tests.support.camera_footage import generate_activity_frames
from tests.support.video import generate_shots, write_video

SCRIPT = """
import sys
import numpy as np
import streamseg
from streamseg import jit
from streamseg.runtime.resources import warm_up

warm_up()
load_overload = jit._KernelCache.load_overload
jit._KernelCache.load_overload = lambda *arguments: print(arguments[0]) or load_overload(*arguments)
for profile in ("broadcast", "camera"):
    list(streamseg.analyze(sys.argv[1], profile=profile))
streamseg.resegment(np.random.default_rng(0).normal(size=(300, 20)))
"""


def test_no_kernel_is_loaded_after_the_warm_up(tmp_path):
    video = write_video(
        tmp_path / "shots.mp4",
        [*generate_shots([40, 40, 40]), *generate_activity_frames([("empty", 4), ("walk", 6)], 25)],
    )
    result = subprocess.run([sys.executable, "-c", SCRIPT, video], capture_output=True, text=True, check=True)
    assert result.stdout == ""
