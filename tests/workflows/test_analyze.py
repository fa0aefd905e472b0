from concurrent.futures import ThreadPoolExecutor

from streamseg import analyze
from tests.support.cli import write_three_shots
from tests.support.events import get_boundary_frames


def test_the_iterator_can_move_to_another_thread(tmp_path):
    iterator = analyze(write_three_shots(tmp_path / "video.mp4"))
    events = [next(iterator)]
    with ThreadPoolExecutor(1) as executor:
        events += executor.submit(list, iterator).result()
    assert get_boundary_frames(events) == [30, 55]
