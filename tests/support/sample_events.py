from streamseg.core.events import ShotEnd


def make_shot_end(**changes):
    common = {"v": 1, "stream": "tv", "epoch": "e", "seq": 1, "frame": 50, "time": 2.0, "seen_frame": 53}
    specific = {"shot": 1, "start_frame": 25, "start_time": 1.0, "tag": "t1", "name": None}
    return ShotEnd(**common | specific | changes, timecode="00:00:01:00")
