"""Deterministic synthetic video with known ground truth, for the demo and for tests."""

import colorsys
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]
Float32Array = NDArray[np.float32]

_GOLDEN_RATIO_CONJUGATE = (math.sqrt(5) - 1) / 2  # its multiples modulo 1 are evenly spread, so hues differ
_DRIFT_FRACTION = 0.05  # the camera's maximum offset, as a fraction of the frame width
_SHAPE_COUNT = 3


def _generate_noise(
    rng: np.random.Generator, height: int, width: int, cell_count: int, octave_count: int
) -> Float32Array:
    """Value noise with unit variance, whose amplitude decreases with frequency as in photographs."""

    def compute_weights(length: int, knot_count: int) -> Float32Array:
        distance = np.abs(np.linspace(0, knot_count - 1, length)[:, None] - np.arange(knot_count))
        weight = np.clip(1 - distance, 0, 1)
        return np.asarray(weight * weight * (3 - 2 * weight), np.float32)

    total = np.zeros((height, width), np.float32)
    for octave in range(octave_count):
        knot_count = cell_count * 2**octave + 1
        grid = rng.standard_normal((knot_count, knot_count), np.float32)
        total += (
            0.65**octave * compute_weights(height, knot_count) @ grid @ compute_weights(width, knot_count).T
        )
    return np.asarray((total - total.mean()) / total.std(), np.float32)


def _convert_hsv_to_rgb(hue: float, saturation: float, value: float) -> Float32Array:
    return np.array(colorsys.hsv_to_rgb(hue % 1, saturation, value), np.float32) * 255


def _generate_background(
    rng: np.random.Generator, height: int, width: int, hue: float, angle: float
) -> Float32Array:
    """Two textured regions with an irregular border, and ridges and blocks, rotated by `angle`."""
    rows, columns = np.mgrid[:height, :width].astype(np.float32)
    x, y = (columns - width / 2) / width, (rows - height / 2) / width
    along, across = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    is_ground = across + 0.03 * _generate_noise(rng, height, width, 3, 3) > rng.uniform(-0.1, 0.1)
    light = _convert_hsv_to_rgb(hue, rng.uniform(0.35, 0.6), rng.uniform(0.65, 0.85))
    dark = _convert_hsv_to_rgb(hue + 0.08, rng.uniform(0.5, 0.8), rng.uniform(0.3, 0.45))
    image = np.where(is_ground[..., None], dark, light)
    for _ in range(9):
        centre, half = rng.uniform(-0.4, 0.4, 2), rng.uniform(0.02, 0.12, 2)
        block = (np.abs(along - centre[0]) < half[0]) & (np.abs(across - centre[1]) < half[1])
        image[block] = _convert_hsv_to_rgb(
            hue + rng.uniform(-0.1, 0.1), rng.uniform(0.2, 0.8), rng.uniform(0.2, 0.9)
        )
    ridges = np.sin(across * rng.uniform(50, 130) + _generate_noise(rng, height, width, 2, 2)) * is_ground
    shade = 1 + 0.16 * _generate_noise(rng, height, width, 3, 6) + 0.2 * ridges
    return np.asarray(np.clip(image * shade[..., None], 0, 255), np.float32)


class _Shape:
    """A shaded, anti-aliased ellipse that moves along a Lissajous curve."""

    def __init__(self, rng: np.random.Generator, hue: float) -> None:
        self._color = _convert_hsv_to_rgb(
            hue + rng.uniform(0.3, 0.7), rng.uniform(0.4, 0.9), rng.uniform(0.5, 1)
        )
        self._radii = rng.uniform(0.06, 0.13, 2)
        self._mean_centre = rng.uniform(0.3, 0.7, 2)
        self._amplitude = rng.uniform(0.08, 0.2, 2)
        self._angular_frequency = rng.uniform(0.5, 1.3, 2)
        self._phase = rng.uniform(0, math.tau, 2)

    def draw(self, image: Float32Array, time: float) -> None:
        extent = np.array(image.shape[:2])
        centre = (
            self._mean_centre + self._amplitude * np.sin(self._angular_frequency * time + self._phase)
        ) * extent
        radii = self._radii * extent.min()
        (top, left), (bottom, right) = np.clip([centre - radii, centre + radii + 1], 0, extent).astype(int)
        y = (np.arange(top, bottom)[:, None] - centre[0]) / radii[0]
        x = (np.arange(left, right) - centre[1]) / radii[1]
        alpha = np.clip((1 - np.hypot(x, y)) * radii.min(), 0, 1)[..., None]
        patch = image[top:bottom, left:right]
        patch += alpha * (self._color * (0.75 - 0.15 * (x + y))[..., None] - patch)


class Scene:
    """A background with moving shapes, and a slowly drifting camera. `size` is (width, height)."""

    def __init__(self, number: int, size: tuple[int, int] = (320, 180), seed: int = 0) -> None:
        first_hue, first_angle = np.random.default_rng(seed).random(2)
        hue = first_hue + number * _GOLDEN_RATIO_CONJUGATE
        angle = math.tau * (first_angle + number * (math.sqrt(2) - 1))
        rng = np.random.default_rng([seed, number, 1])
        self._width, self._height = size
        self._margin = math.ceil(_DRIFT_FRACTION * self._width)
        extra = 2 * self._margin + 2
        self._background = _generate_background(rng, self._height + extra, self._width + extra, hue, angle)
        self._shapes = [_Shape(rng, hue) for _ in range(_SHAPE_COUNT)]
        self._angular_frequency = rng.uniform(0.15, 0.4, 2)
        self._phase = rng.uniform(0, math.tau, 2)

    def render_frame(self, time: float) -> Image:
        """Render the RGB frame at `time` seconds, of shape (height, width, 3)."""
        offset = self._margin * (1 + np.sin(self._angular_frequency * time + self._phase))
        (top, row_fraction), (left, column_fraction) = (divmod(float(value), 1) for value in offset)
        view = self._background[int(top) :, int(left) :][: self._height + 1, : self._width + 1]
        # Bilinear interpolation: integer offsets would make the camera motion jerky.
        rows = view[:-1] * (1 - row_fraction) + view[1:] * row_fraction
        image = np.asarray(rows[:, :-1] * (1 - column_fraction) + rows[:, 1:] * column_fraction, np.float32)
        for shape in self._shapes:
            shape.draw(image, time)
        return image.astype(np.uint8)


def generate_program(
    lengths: Sequence[int],
    scenes: Sequence[int],
    *,
    size: tuple[int, int] = (320, 180),
    fps: float = 25,
    seed: int = 0,
) -> Iterator[Image]:
    """Yield shots of `lengths` frames, joined by hard cuts. A scene's time also advances between shots."""
    scenes_by_number = {number: Scene(number, size, seed) for number in set(scenes)}
    start = 0
    for length, number in zip(lengths, scenes, strict=True):
        for index in range(start, start + length):
            yield scenes_by_number[number].render_frame(index / fps)
        start += length


def encode_video(
    path: Path,
    frames: Iterable[Image],
    fps: Fraction | int = 25,
    *,
    codec: str = "libx264",
    pix_fmt: str = "yuv420p",
    options: Mapping[str, str] | None = None,
    times: Sequence[float] | None = None,
    gop: int = 25,
    container_format: str | None = None,
) -> None:
    """Encode RGB frames, `1 / fps` apart or at `times` seconds. `options` are passed to the encoder.

    There is a keyframe every `gop` frames and none for scene changes, so keyframes do not reveal cuts.
    """
    fixed_keyframes = {
        "libx264": {"preset": "veryfast", "sc_threshold": "0"},
        "libx265": {"preset": "ultrafast", "x265-params": "scenecut=0:log-level=none"},
        "mpeg2video": {"sc_threshold": "1000000000"},
        "mpeg4": {"sc_threshold": "1000000000"},
    }.get(codec, {"keyint_min": str(gop)})
    time_base = 1 / Fraction(fps) if times is None else Fraction(1, 60_000)
    images = iter(frames)
    first = next(images)
    with av.open(str(path), "w", format=container_format) as container:
        stream = container.add_stream(codec, rate=fps, options={**fixed_keyframes, **(options or {})})
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.height, stream.codec_context.width = first.shape[:2]
        stream.codec_context.pix_fmt = pix_fmt
        stream.codec_context.gop_size = gop
        stream.codec_context.time_base = time_base
        stream.codec_context.thread_count = 1  # the same bytes on every machine
        for index, image in enumerate(chain([first], images)):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts = index if times is None else round(times[index] / time_base)
            frame.time_base = time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
