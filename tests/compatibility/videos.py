"""The generated videos from which the fixtures were written."""

# path: (shot lengths in frames, scene index of each shot)
VIDEOS = {
    "news.mp4": ([30] * 7, [0, 1, 2, 0, 3, 1, 2]),
    "query.mp4": ([30], [1]),
    "door.mp4": ([300, 300], [4, 5]),
    "examples/studio/1.mp4": ([30], [0]),
    "activities/empty/1.mp4": ([250], [4]),
    "activities/delivery/1.mp4": ([250], [5]),
}
CAMERA_OPTIONS = ("--profile", "camera", "--window", "12")


def write_videos(directory, generate_program, encode_video):
    """The two functions are parameters because fc9ee5f has them under other names."""
    for name, (lengths, scenes) in VIDEOS.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        encode_video(directory / name, generate_program(lengths, scenes, size=(160, 90)))


def write_overlay_videos(directory, generate_program, encode_video):
    """A lower third covers every shot. The scenes of overlay.mp4 recur, and taught/ has two of them."""
    videos = {
        "overlay.mp4": [0, 1, 2, 3, 4, 5, 0, 1, 4],
        "taught/studio/1.mp4": [4],
        "taught/street/1.mp4": [5],
    }
    for name, scenes in videos.items():
        frames = list(generate_program([30] * len(scenes), scenes, size=(160, 90)))
        for frame in frames:
            frame[64:84, 8:152] = (255, 0, 255)
            for left in range(14, 146, 8):
                frame[69:79, left : left + 4] = 255
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        encode_video(directory / name, frames)
