"""Generated footage with known cuts, and real encoded files of it."""

from pathlib import Path

from streamseg.media import synthetic


def generate_shots(lengths, *, scenes=None, size=(320, 180), seed=0):
    """RGB frames of shots joined by hard cuts. `scenes` says which scene each shows; by default a new one."""
    scenes = range(len(lengths)) if scenes is None else scenes
    return list(synthetic.generate_program(lengths, scenes, size=size, seed=seed))


def write_video(path, frames, fps=25, **encoding):
    """Encode RGB frames with a fixed GOP, and return the path.

    `encoding` is any of codec, pix_fmt, options, times, gop and container_format: see `encode_video`.
    """
    synthetic.encode_video(Path(path), frames, fps, **encoding)
    return Path(path)
