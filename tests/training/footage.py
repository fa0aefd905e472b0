"""Data augmentation: shots rendered from a few clips with random framing, speed, lighting and occluders."""

import av
import cv2
import numpy as np

WIDTH, HEIGHT = 192, 108
CLIP_SIZE = (384, 216)
MAX_CLIP_FRAMES = 300
Y, X = np.mgrid[-0.5 : 0.5 : HEIGHT * 1j, -0.5 : 0.5 : WIDTH * 1j].astype(np.float32)


def read_clip(path):
    with av.open(str(path)) as container:
        frames = zip(range(MAX_CLIP_FRAMES), container.decode(video=0), strict=False)
        size = dict(zip(("width", "height"), CLIP_SIZE, strict=True))
        return np.stack(
            [frame.to_ndarray(format="rgb24", interpolation="AREA", **size) for _, frame in frames]
        )


def sample_log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def generate_smooth_curve(rng, length, smoothness):
    """Return a smooth random curve with a standard deviation of about 1."""
    knots = rng.normal(size=(int(length / smoothness) + 4, 1))
    curve = cv2.resize(knots, (1, int(len(knots) * smoothness) + 1), interpolation=cv2.INTER_CUBIC)[:, 0]
    start = rng.integers(len(curve) - length)
    return curve[start : start + length]


def generate_ramp(rng, length, min_length, max_length):
    """Return `length` values that rise linearly from 0 to 1, starting at a random index."""
    return np.clip(
        (np.arange(length) - rng.integers(length)) / rng.integers(min_length, max_length + 1), 0, 1
    )


def generate_smooth_noise(rng, cell_count, size=(WIDTH, HEIGHT)):
    return cv2.resize(
        rng.normal(size=(cell_count, cell_count + 2)).astype(np.float32), size, interpolation=cv2.INTER_CUBIC
    )


def draw_text(image, rng, line_count, color, scale):
    for line in range(line_count):
        text = "".join(rng.choice(list("ABCDEFGHIKLMNOPRSTUW  aeinorst"), rng.integers(5, 16)))
        height = int(30 * scale)
        origin = (
            int(image.shape[1] / 2 - len(text) * 8 * scale),
            image.shape[0] // 2 + (2 * line + 2 - line_count) * height // 2,
        )
        cv2.putText(
            image, text, origin, int(rng.choice([0, 2, 3])), scale, color, int(1 + 2 * scale), cv2.LINE_AA
        )


def generate_title_card(rng):
    image = np.empty((*CLIP_SIZE[::-1], 3), np.uint8)
    image[:] = 0 if rng.random() < 0.7 else rng.integers(0, 256, 3)
    text_color = rng.integers(170, 256, 3) if image.mean() < 110 else rng.integers(0, 60, 3)
    draw_text(image, rng, rng.choice([1, 1, 2, 4]), text_color.tolist(), sample_log_uniform(rng, 0.45, 1.4))
    return image[None]


def generate_clip(rng):
    """Return a one-frame clip of overlapping random shapes."""
    image = np.empty((*CLIP_SIZE[::-1], 3), np.uint8)
    image[:] = base = rng.integers(30, 220, 3)
    for size in np.sort(rng.pareto(1.3, rng.integers(15, 400)) * 6 + 3)[::-1]:
        color = np.clip(base + rng.normal(0, 45) + rng.normal(0, 22, 3), 0, 255).tolist()
        centre, half_size = (
            rng.integers(0, CLIP_SIZE),
            (min(size, 150) * rng.uniform(0.3, 1.7, 2)).astype(int),
        )
        if rng.random() < 0.5:
            cv2.rectangle(image, (centre - half_size).tolist(), (centre + half_size).tolist(), color, -1)
        else:
            cv2.ellipse(image, centre.tolist(), half_size.tolist(), rng.uniform(0, 180), 0, 360, color, -1)
    return image[None]


class Setup:
    """A source clip with its framing and colour grade. Shots with similar set-ups are the hard examples."""

    def __init__(self, clips, rng):
        self.is_title_card = rng.random() < 0.05
        generate = (
            generate_title_card if self.is_title_card else generate_clip if rng.random() < 0.06 else None
        )
        self.clip = generate(rng) if generate else clips[rng.integers(len(clips))]
        self.has_no_effects = self.is_title_card or rng.random() < 0.25
        self.clip_offset = rng.uniform(0, 2 * len(self.clip))
        self.mirror = rng.choice([-1, 1])
        self.zoom = (
            1.0 if rng.random() < 0.35 else sample_log_uniform(rng, 1, 1.3 if len(self.clip) == 1 else 3)
        )
        self.centre = rng.uniform(-0.5, 0.5, 2)
        self.angle = rng.choice([0, np.pi / 2, rng.uniform(-0.5, 0.5)], p=[0.8, 0.08, 0.12])
        self.gamma = sample_log_uniform(rng, 0.7, 1.5) if rng.random() < 0.75 else rng.uniform(1.5, 3)
        grey, saturation = np.full((3, 3), 1 / 3), rng.uniform(0.5, 1.5)
        channels = np.eye(3)[rng.permutation(3) if rng.random() < 0.3 else np.arange(3)]
        self.color_matrix = (grey + saturation * (channels - grey)) * rng.uniform(0.88, 1.12, (3, 1))
        self.vignette = None
        if rng.random() < 0.22 and not self.has_no_effects:
            self.vignette = np.clip(
                rng.uniform(0.3, 1) + 0.4 * generate_smooth_noise(rng, 2) - 2 * (X**2 + Y**2), 0.03, 1.2
            )


def render_shot(setup, length, motion_scale, clips, rng):
    """Return `length` uint8 RGB frames. `motion_scale` above 1 simulates a lower frame rate."""
    speed = motion_scale * rng.choice([0, 0.4, 1, 2, 4], p=[0.06, 0.12, 0.55, 0.2, 0.07])
    offsets = setup.clip_offset + speed * np.arange(length)
    setup.clip_offset = offsets[-1] + speed
    period = max(1, 2 * len(setup.clip) - 2)
    indices = (period // 2 - abs(offsets.astype(int) % period - period // 2)).clip(0, len(setup.clip) - 1)
    path, zoom, angle = _generate_camera_path(setup, length, motion_scale, rng)
    gamma_table = (255 * (np.arange(256) / 255) ** setup.gamma).astype(np.uint8)
    shutter = rng.choice([0, 0.5, 1])
    vignette = None if setup.vignette is None else cv2.merge([setup.vignette] * 3)
    frames = []
    for i, index in enumerate(indices):
        cos, sin = 2 / zoom[i] * np.cos(angle[i]), 2 / zoom[i] * np.sin(angle[i])
        rotation = np.array([[cos * setup.mirror, -sin], [sin * setup.mirror, cos]])
        centre = (0.5 + setup.centre * (1 - 1 / setup.zoom) + path[i]) * CLIP_SIZE
        warp = np.c_[rotation, centre - rotation @ (WIDTH / 2, HEIGHT / 2)]
        frame = cv2.warpAffine(
            setup.clip[index],
            warp,
            (WIDTH, HEIGHT),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT,
        )
        blur_size = (shutter * abs(path[i] - path[max(0, i - 1)]) * zoom[i] * (WIDTH, HEIGHT)).astype(int)
        if blur_size.max() > 1:
            frame = cv2.blur(frame, tuple(blur_size.clip(1).tolist()))
        frame = cv2.transform(cv2.LUT(frame, gamma_table), setup.color_matrix)
        frames.append(frame if vignette is None else cv2.multiply(frame, vignette, dtype=cv2.CV_8U))
    if setup.has_no_effects:
        return frames
    for _ in range(rng.choice(4, p=[0.52, 0.24, 0.14, 0.1])):
        _add_occluder(frames, motion_scale, clips, rng)
    _apply_lighting_effect(frames, rng)
    return frames


def _generate_camera_path(setup, length, motion_scale, rng):
    kind = rng.choice(
        ["fixed", "drift", "handheld", "shaky", "whip", "zoom"], p=[0.27, 0.21, 0.18, 0.14, 0.11, 0.09]
    )
    if setup.has_no_effects and (setup.is_title_card or kind != "whip"):
        kind = "fixed"
    velocity, zoom, angle = np.zeros((length, 2)), np.zeros(length), np.zeros(length)

    def generate_shake(smoothness):
        return np.c_[
            generate_smooth_curve(rng, length, smoothness), generate_smooth_curve(rng, length, smoothness)
        ]

    if kind == "drift":
        velocity += generate_shake(40) * sample_log_uniform(rng, 0.001, 0.02)
        zoom += rng.normal(0, 0.004)
    elif kind in ("handheld", "shaky"):
        strength = (
            sample_log_uniform(rng, 0.002, 0.012)
            if kind == "handheld"
            else sample_log_uniform(rng, 0.012, 0.06)
        )
        velocity += strength * (generate_shake(10) + rng.random() * generate_shake(2))
        zoom += strength * generate_smooth_curve(rng, length, 10)
        angle += strength * generate_smooth_curve(rng, length, 6)
    elif kind == "whip":
        burst = np.diff(generate_ramp(rng, length, 4, 14), prepend=0)
        burst = np.convolve(burst, rng.dirichlet([1, 4, 1]))[1 : length + 1]
        velocity += burst[:, None] * rng.normal(0, (0.9, 0.25)) / motion_scale
    elif kind == "zoom":
        zoom += np.diff(generate_ramp(rng, length, 6, 40), prepend=0) * rng.uniform(-0.5, 1) / motion_scale
    zooms = setup.zoom * np.exp(np.cumsum(zoom * motion_scale).clip(-0.4, 1.2))
    return (
        np.cumsum(velocity * motion_scale / zooms[:, None], axis=0),
        zooms,
        setup.angle + np.cumsum(angle * motion_scale),
    )


def _add_occluder(frames, motion_scale, clips, rng):
    """Overlay an independently moving object, which covers up to half of the frame."""
    clip, radius = clips[rng.integers(len(clips))], sample_log_uniform(rng, 0.07, 0.42)
    texture = cv2.convertScaleAbs(
        clip[rng.integers(len(clip)), 50 : 50 + HEIGHT, 90 : 90 + WIDTH], alpha=rng.uniform(0.15, 1)
    )
    distance = np.hypot(X / rng.uniform(0.5, 1), Y / rng.uniform(1, 2.5)) * (
        1 + 0.2 * generate_smooth_noise(rng, 4)
    )
    sprite = np.dstack(
        [
            texture,
            (np.clip((radius - distance) * sample_log_uniform(rng, 8, 100), 0, 1) * 255).astype(np.uint8),
        ]
    )
    steps = np.arange(len(frames))
    if rng.random() < 0.5:
        x_offsets = (
            (steps - rng.integers(len(frames)))
            * motion_scale
            * sample_log_uniform(rng, 0.015, 0.15)
            * rng.choice([-1, 1])
        )
    else:
        x_offsets = 0.3 * generate_smooth_curve(rng, len(frames), sample_log_uniform(rng, 5, 40))
    y_offsets, angles = (
        rng.normal(0, 0.2) + 0.08 * generate_smooth_curve(rng, len(frames), 12),
        20 * generate_smooth_curve(rng, len(frames), 12),
    )
    for i in np.flatnonzero(abs(x_offsets) < 1):
        warp = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), angles[i], 1.3)
        warp[:, 2] += x_offsets[i] * WIDTH, y_offsets[i] * HEIGHT
        warped = cv2.warpAffine(sprite, warp, (WIDTH, HEIGHT))
        frames[i] = blend_images(
            frames[i], cv2.cvtColor(warped, cv2.COLOR_RGBA2RGB), warped[..., 3] / np.float32(255)
        )


def blend_images(old, new, fraction):
    """Alpha-blend two images. `fraction` is the weight of `new`: a scalar or a per-pixel mask."""
    if np.ndim(fraction):
        fraction = fraction.astype(np.float32)
        return cv2.blendLinear(old, new, 1 - fraction, fraction)
    return cv2.addWeighted(old, 1 - fraction, new, fraction, 0)


def _apply_lighting_effect(frames, rng):
    length = len(frames)
    kind = rng.choice(["steady", "step", "flicker", "glow", "focus"], p=[0.68, 0.12, 0.07, 0.09, 0.04])
    if kind in ("step", "flicker"):
        if kind == "step":
            gains = sample_log_uniform(rng, 0.4, 1.8) ** (generate_ramp(rng, length, 1, 20) - rng.integers(2))
        else:
            gains = np.exp(
                rng.uniform(0.03, 0.3) * generate_smooth_curve(rng, length, sample_log_uniform(rng, 1, 8))
            )
        tint = rng.uniform(0.7, 1.3, 3)
        frames[:] = [
            cv2.transform(frame, np.diag(gain**tint)) for frame, gain in zip(frames, gains, strict=True)
        ]
    elif kind == "glow":
        # Fire, smoke, a lamp or a flare: illumination that varies in space and time.
        masks = [np.clip(0.2 + 0.4 * generate_smooth_noise(rng, rng.integers(2, 5)), 0, 1) for _ in range(2)]
        light = np.full_like(frames[0], 255) * rng.uniform((0.8, 0.6, 0.4), 1)
        levels = [
            generate_smooth_curve(rng, length, sample_log_uniform(rng, 1.5, 15)).clip(0, 1.2) * 0.5
            for _ in masks
        ]
        for i in range(length):
            fraction = np.minimum(float(levels[0][i]) * masks[0] + float(levels[1][i]) * masks[1], 0.9)
            frames[i] = blend_images(frames[i], light.astype(np.uint8), fraction)
    elif kind == "focus":
        sigmas = abs(generate_ramp(rng, length, 5, 25) - rng.integers(2)) * rng.uniform(1, 4)
        frames[:] = [
            cv2.GaussianBlur(frame, (0, 0), sigma + 0.01) for frame, sigma in zip(frames, sigmas, strict=True)
        ]
