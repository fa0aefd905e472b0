"""Renders generated programs: several set-ups of a scene, and two shots of each.

A scene is a stack of layers, each textured with a recoloured part of a real clip. Shots of one set-up differ
in time, framing, exposure, object positions and overlays. Set-ups of one scene share textures and palette,
and differ in camera position, so they are the hard negatives.
"""

import math

import torch
from torch.nn import functional

WIDTH, HEIGHT = 64, 36
TILE_WIDTH, TILE_HEIGHT, FRAMES_PER_CLIP = 128, 72, 32
SETUP_COUNT, SHOT_COUNT, LAYER_COUNT = 6, 2, 6
SCENE, SETUP, SHOT = 1, 2, 3  # the number of leading axes along which a random value varies


class Renderer:
    """`clips` is (clips, frames, 3, height, width), from 0 to 1. `motion` scales the variation of shots."""

    def __init__(self, clips, scene_count, motion=1.0):
        self.device, self.clip_count, self.motion = clips.device, len(clips), motion
        self.shape = (scene_count, SETUP_COUNT, SHOT_COUNT)
        blurred = functional.avg_pool2d(clips.flatten(0, 1), 3, 1, 1, count_include_pad=False)
        tiles = torch.cat([clips, blurred.view_as(clips)])
        self.atlas = tiles.permute(2, 0, 3, 1, 4).reshape(1, 3, len(tiles) * TILE_HEIGHT, -1)
        self.tile_means = clips.mean((1, 3, 4))
        self.x = torch.linspace(-1, 1, WIDTH, device=self.device).view(1, 1, 1, 1, -1)
        self.y = torch.linspace(-1, 1, HEIGHT, device=self.device).view(1, 1, 1, -1, 1)

    def sample_uniform(self, level, low=0.0, high=1.0, channels=()):
        shape = (*channels, *self.shape[:level], *[1] * (5 - level))
        return low + (high - low) * torch.rand(shape, device=self.device)

    def sample_symmetric(self, level, channels=()):
        return self.sample_uniform(level, -1, 1, channels)

    def sample_log_uniform(self, level, low, high):
        return self.sample_uniform(level, math.log(low), math.log(high)).exp()

    def sample_flag(self, level, probability):
        return self.sample_uniform(level) < probability

    def sample_sign(self, level, negative_probability=0.5):
        return 1 - 2 * self.sample_flag(level, negative_probability).float()

    def sample_texture(self, clip, u, v, is_blurred, time_span):
        """Read `clip` at (u, v), mirrored outside -1 to 1, at a time that varies between shots."""
        time = self.sample_uniform(SETUP) * (1 - time_span) + self.sample_uniform(SHOT) * time_span
        u, v = (1 - ((w + 1) % 4 - 2).abs() for w in (u, v))
        column = (time * FRAMES_PER_CLIP).floor().clamp(max=FRAMES_PER_CLIP - 1) + 0.5 + 0.495 * u
        row = clip + self.clip_count * is_blurred + 0.5 + 0.492 * v
        grid = torch.stack(
            torch.broadcast_tensors(2 * column / FRAMES_PER_CLIP - 1, row / self.clip_count - 1), -1
        )
        sampled = functional.grid_sample(self.atlas, grid.view(1, -1, WIDTH, 2), align_corners=False)
        return sampled.view(3, *self.shape, HEIGHT, WIDTH)

    def rotate_hue(self, image, angle, saturation):
        grey = image.mean(0, keepdim=True)
        chroma = image - grey
        orthogonal = (chroma.roll(1, 0) - chroma.roll(-1, 0)) / math.sqrt(3)
        return grey + saturation * angle.cos() * chroma + saturation * angle.sin() * orthogonal

    def sample_camera(self):
        """Return the scene coordinates of each pixel."""
        setup = torch.arange(SETUP_COUNT, device=self.device).view(1, -1, 1, 1, 1)
        is_wide = setup % 3 == 0
        scale = torch.where(
            is_wide, self.sample_uniform(SETUP, 0.75, 1), self.sample_log_uniform(SETUP, 0.3, 0.52)
        )
        side = self.sample_sign(SCENE) * (1 - 2 * (setup % 2))
        center_x = (1 - scale) * side * self.sample_uniform(SETUP, 0.5, 1)
        center_y = (1 - scale) * self.sample_symmetric(SETUP)
        jitter = (
            self.motion
            * torch.where(self.sample_flag(SCENE, 0.3), 0.38, 0.13)
            * self.sample_uniform(SETUP, 0.4)
        )
        zoom = (0.6 * jitter * self.sample_symmetric(SHOT)).exp() * self.sample_uniform(SHOT, 0.93, 1.07)
        roll = 0.2 * jitter * self.sample_symmetric(SHOT)
        x = zoom * self.x + roll * self.y * 0.56 + jitter * self.sample_symmetric(SHOT)
        y = zoom * self.y - roll * self.x * 1.78 + 0.8 * jitter * self.sample_symmetric(SHOT)
        mirror = torch.where(setup < 3, 1, -1)  # the reverse angle
        return mirror * (center_x + scale * x), center_y + scale * y, scale

    def render_object(self, x, y, scale, index, palette, contrast):
        """Return the colours and the opacity of one foreground layer."""
        size = self.sample_log_uniform(SCENE, 0.08, 0.6) * scale.sqrt() * (0.75 if index > 3 else 1.2)
        motion = self.motion * self.sample_log_uniform(SCENE, 0.03, 0.6) * scale
        dx = x - 0.8 * self.sample_symmetric(SETUP) - motion * self.sample_symmetric(SHOT)
        dy = 0.56 * (y - 0.6 * self.sample_symmetric(SETUP) - 0.5 * motion * self.sample_symmetric(SHOT))
        angle = math.pi * self.sample_symmetric(SETUP) * self.sample_flag(SCENE, 0.5)
        angle = angle + 0.3 * self.motion * self.sample_symmetric(SHOT) * self.sample_uniform(SCENE)
        size = size * self.sample_uniform(SHOT, 0.9, 1.1)
        u = (angle.cos() * dx + angle.sin() * dy) / size
        v = (angle.cos() * dy - angle.sin() * dx) / size
        aspect = self.sample_log_uniform(SCENE, 0.5, 2)
        a, b = (u * aspect).abs(), (v / aspect).abs()
        distance = torch.where(self.sample_flag(SCENE, 0.3), torch.maximum(a, b), torch.hypot(a, b))
        if index == 1:  # a ground plane or a wall
            distance = 1 - v
        elif index < 4:  # a head above a torso
            distance = torch.minimum(torch.hypot(1.9 * u, 1.5 * (v + 0.9)), torch.hypot(u, 0.6 * (v - 1.3)))
        opacity = ((1 - distance) * size / scale * self.sample_log_uniform(SCENE, 10, 35)).clamp(0, 1)
        clip = self.sample_uniform(SCENE, 0, self.clip_count).floor()
        extent = self.sample_log_uniform(SCENE, 0.15, 1.2) * (size if index == 1 else 1)
        u, v = extent * u + self.sample_symmetric(SCENE), 1.78 * extent * v + self.sample_symmetric(SCENE)
        texture = self.sample_texture(
            clip, u, v, self.sample_flag(SCENE, 0.15), self.sample_uniform(SCENE, 0, 0.4)
        )
        tint = palette + self.sample_log_uniform(SCENE, 0.02, 0.4) * self.sample_symmetric(SCENE, (3,))
        mean = self.tile_means[clip.long()].movedim(-1, 0)
        level = self.sample_log_uniform(SCENE, 0.25, 1.8)
        return level * (tint + contrast * self.sample_uniform(SCENE, 0.2, 1.3) * (texture - mean)), opacity

    def draw_overlays(self, image):
        """Logos and lower thirds: some belong to the whole program, and some to one shot."""
        for level, is_band, probability in (
            (SCENE, 0, 0.3),
            (SHOT, 0, 0.3),
            (SCENE, 1, 0.15),
            (SHOT, 1, 0.12),
        ):
            if is_band:
                top, half_width = self.sample_uniform(level, 0.45, 0.8), self.sample_uniform(level, 0.4, 1.3)
                is_inside = ((self.x + 0.1).abs() < half_width) & (self.y > top)
                is_inside = is_inside & (self.y < top + self.sample_uniform(level, 0.15, 0.5))
            else:
                x, y = (self.sample_sign(level) * self.sample_uniform(level, 0.65, 0.9) for _ in range(2))
                is_inside = (self.x - x).abs() < self.sample_uniform(level, 0.05, 0.22)
                is_inside = is_inside & ((self.y - y).abs() < self.sample_uniform(level, 0.04, 0.12))
            rows = torch.sin(self.y * self.sample_uniform(level, 25, 60)) > 0.2
            is_text = rows & (torch.rand(*self.shape, HEIGHT, WIDTH, device=self.device) < 0.5)
            is_text = is_text & self.sample_flag(level, 0.7)
            background = torch.where(
                self.sample_flag(level, 0.4), 0.9, self.sample_uniform(level, channels=(3,))
            )
            color = torch.where(is_text, (background.mean(0) < 0.5) * 0.9, background)
            is_drawn = (
                is_inside & self.sample_flag(level, probability) & (is_text | self.sample_flag(level, 0.75))
            )
            image = torch.where(is_drawn, color, image)
        return image

    def render_batch(self):
        """Return (scenes * set-ups * shots, 3, height, width) images from 0 to 255, and each scene's clip.

        The clip is -1 unless the scene is that clip without foreground layers.
        """
        x, y, scale = self.sample_camera()
        is_plain, is_flat = self.sample_flag(SCENE, 0.3), self.sample_flag(SCENE, 0.15)
        clip = self.sample_uniform(SCENE, 0, self.clip_count).floor()
        extent = torch.where(is_plain, 1, self.sample_log_uniform(SCENE, 0.4, 1.6))
        u = self.sample_sign(SCENE) * extent * x + ~is_plain * self.sample_symmetric(SCENE)
        v = self.sample_sign(SCENE, 0.2) * extent * y + ~is_plain * 0.5 * self.sample_symmetric(SCENE)
        is_transposed = self.sample_flag(SCENE, 0.2)
        u, v = torch.where(is_transposed, v * 0.6, u), torch.where(is_transposed, u * 1.6, v)
        time_span = torch.where(
            is_plain, self.sample_uniform(SCENE, 0.2, 1), self.sample_uniform(SCENE, 0, 0.4)
        )
        image = self.sample_texture(clip, u, v, ~is_plain & self.sample_flag(SCENE, 0.3), time_span)
        palette = 0.4 + self.sample_uniform(SCENE, 0, 0.3) * self.sample_symmetric(SCENE, (3,))
        image = torch.where(
            is_flat & ~is_plain, palette + self.sample_uniform(SCENE, 0, 0.3) * (image - 0.4), image
        )
        image = image * torch.where(~is_plain & self.sample_flag(SCENE, 0.12), 0.15, 1)  # a dark set
        contrast = torch.where(is_flat, self.sample_uniform(SCENE), 1)
        density = self.sample_uniform(SCENE, 0.5, 1)
        for index in range(1, LAYER_COUNT):
            colors, opacity = self.render_object(x, y, scale, index, palette, contrast)
            is_present = (
                ~is_plain
                & (self.sample_uniform(SETUP) < density)
                & self.sample_flag(SHOT, 0.95 if index > 3 else 1)
            )
            image = torch.lerp(image, colors, opacity * is_present)
        hue = math.pi * self.sample_symmetric(SCENE) * torch.where(self.sample_flag(SCENE, 0.4), 1, 0.1)
        saturation = self.sample_log_uniform(SCENE, 0.4, 1.8) * self.sample_flag(SCENE, 0.88)
        cast = 1 + 0.3 * self.sample_uniform(SCENE) * self.sample_symmetric(SCENE, (3,)) * (saturation > 0)
        cast = cast * (1 + 0.04 * self.sample_symmetric(SHOT, (3,)) * (saturation > 0))
        image = self.rotate_hue(image, hue, saturation * self.sample_uniform(SHOT, 0.9, 1.1)) * cast
        gamma = self.sample_log_uniform(SCENE, 0.7, 2.2) * self.sample_uniform(SHOT, 0.92, 1.08)
        gain = torch.where(self.sample_flag(SCENE, 0.25), self.sample_uniform(SCENE, 0.15, 0.6), 1.1)
        vignette = 1 - self.sample_uniform(SCENE) ** 4 * (self.x**2 + self.y**2).clamp(max=1)
        image = self.draw_overlays(
            image.clamp(1e-4, 1) ** gamma * gain * vignette * self.sample_uniform(SHOT, 0.8, 1.15)
        )
        image = image.clamp(0, 1).flatten(1, 3).transpose(0, 1)
        blur = (self.sample_symmetric(SCENE) * 0.4 + self.sample_symmetric(SHOT) * 0.25).view(
            -1, 1, 1, 1
        )  # or sharpen
        image = torch.lerp(image, functional.avg_pool2d(image, 3, 1, 1, count_include_pad=False), blur)
        noise = 1.5 * torch.rand_like(blur) * torch.randn_like(image[:, :1])
        return (255 * image + noise).clamp(0, 255).round(), torch.where(is_plain, clip, -1).flatten()
