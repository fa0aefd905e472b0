"""Generates edited videos from augmented shots, with a ground-truth label for each frame."""

import copy

import cv2
import numpy as np

from tests.training.footage import (
    HEIGHT,
    WIDTH,
    Setup,
    X,
    Y,
    blend_images,
    draw_text,
    generate_smooth_noise,
    render_shot,
    sample_log_uniform,
)

# Frame labels. CUT marks the first frame of the new shot; FLASH is not a boundary.
NO_BOUNDARY, CUT, DISSOLVE, FADE, WIPE, FLASH = range(6)
TRANSITION_PROBABILITIES = {
    "cut": 0.45,
    "reframe": 0.13,
    "jump": 0.07,
    "dissolve": 0.19,
    "fade": 0.08,
    "wipe": 0.08,
}


def generate_edited_frames(clips, length, fps, rng):
    """Return at least `length` RGB frames, and their labels."""
    motion_scale = (25 / fps) ** 0.7
    frames, labels, tail = [], [], []
    setup, transition = Setup(clips, rng), "start"
    has_shared_grade = rng.random() < 0.3
    while len(frames) < length:
        next_transition = rng.choice(
            list(TRANSITION_PROBABILITIES), p=list(TRANSITION_PROBABILITIES.values())
        )
        overlap_length = 0
        if next_transition in ("dissolve", "fade", "wipe"):
            overlap_length = round(
                sample_log_uniform(rng, 3 if next_transition == "dissolve" else 6, 50)
                if rng.random() < 0.6
                else rng.uniform(8, 30)
            )
        body_length = int(rng.integers(2, 14) if rng.random() < 0.16 else rng.integers(14, 85))
        if overlap_length or tail or "cut" not in (transition, next_transition) or not frames:
            body_length += 6
        shot = render_shot(setup, len(tail) + body_length + overlap_length, motion_scale, clips, rng)
        if transition in ("reframe", "jump") and not _is_cut_visible(frames, shot):
            setup, transition = Setup(clips, rng), "cut"
            continue
        if rng.random() < 0.12:
            repeat_factor = rng.choice([1.2, 1.25, 2, 2, 3])
            shot = [shot[int(i // repeat_factor * repeat_factor)] for i in range(len(shot))]
        shot_labels = [NO_BOUNDARY] * (len(tail) + body_length)
        if tail:
            label, render_transition = {
                "dissolve": (DISSOLVE, _render_dissolve),
                "fade": (FADE, _render_fade),
                "wipe": (WIPE, _render_wipe),
            }[transition]
            blended = render_transition(tail, shot[: len(tail)], rng)
            shot[: len(tail)], shot_labels[: len(tail)] = blended, [label] * len(blended)
        elif frames:
            shot_labels[0] = CUT
            if rng.random() < 0.06:  # a field or a resampled frame that blends both shots
                shot[0] = blend_images(frames[-1], shot[0], rng.uniform(0.6, 0.9))
            elif rng.random() < 0.06:
                frames[-1] = blend_images(frames[-1], shot[0], rng.uniform(0.1, 0.4))
        if body_length > 12 and rng.random() < 0.2:
            _add_flashes(shot, shot_labels, len(shot_labels) - body_length, rng)
        frames += shot[: len(shot_labels)]
        labels += shot_labels
        tail, transition = shot[len(shot_labels) :], next_transition
        setup = _choose_next_setup(setup, transition, has_shared_grade, clips, rng)
    return _apply_overlays(frames, clips, rng), np.array(labels, np.int8)


def _choose_next_setup(old, transition, has_shared_grade, clips, rng):
    new = Setup(clips, rng)
    if transition == "jump" or transition == "reframe" or (transition == "dissolve" and rng.random() < 0.15):
        random_setup, new = new, copy.copy(old)
        if transition == "jump" or rng.random() < 0.6:
            new.clip_offset += rng.uniform(20, 200)
        if transition != "jump":
            zoom_ratio = rng.uniform(1.3, 2.2)
            new.zoom = old.zoom * zoom_ratio if old.zoom < zoom_ratio else old.zoom / zoom_ratio
            new.centre = random_setup.centre * rng.random()
            new.mirror = random_setup.mirror if rng.random() < 0.3 else old.mirror
    elif has_shared_grade:
        new.gamma, new.color_matrix, new.vignette = old.gamma, old.color_matrix, old.vignette
    return new


def _is_cut_visible(before, after):
    """Whether the frame difference at a cut within one clip clearly exceeds the motion on both sides."""

    def compute_difference(a, b):
        a, b = (cv2.resize(frame, (48, 27), interpolation=cv2.INTER_AREA).astype(float) for frame in (a, b))
        return abs(a - b).mean() / (a.std() + b.std() + 4)

    motion = max(compute_difference(before[-2], before[-1]), compute_difference(after[0], after[1]))
    return compute_difference(before[-1], after[0]) > max(0.07, 2.2 * motion)


def _generate_progress_curve(length, rng):
    linear = np.linspace(0, 1, length + 2)[1:-1]
    return linear if rng.random() < 0.7 else (linear + linear * linear * (3 - 2 * linear)) / 2


def _render_dissolve(old, new, rng):
    style = rng.choice(["plain", "bright", "blurred"], p=[0.84, 0.08, 0.08])
    frames = []
    for a, b, fraction in zip(old, new, _generate_progress_curve(len(old), rng), strict=True):
        frame, peak = blend_images(a, b, fraction), 4 * fraction * (1 - fraction)
        if style == "bright":
            frame = cv2.convertScaleAbs(frame, alpha=1 + 0.6 * peak)
        frames.append(cv2.GaussianBlur(frame, (0, 0), 5 * peak) if style == "blurred" else frame)
    return frames


def _render_fade(old, new, rng):
    """Fade through black or white. Either half may be a cut, and the blank frame may be repeated."""
    is_white = rng.random() < 0.2
    blank = np.full_like(old[0], 255 if is_white else 0)
    phase_lengths = (
        rng.dirichlet([5, 0.7, 5])
        * np.array([[1, 1, 1], [0, 1, 1], [1, 1, 0], [0, 1, 0]])[rng.choice(4, p=[0.7, 0.13, 0.13, 0.04])]
    )
    if is_white:
        phase_lengths += (0.1, 0, 0.1)
    fade_out_end, fade_in_start, _ = np.cumsum(phase_lengths / phase_lengths.sum()).clip(1e-6, 1 - 1e-6)
    frames = [
        blend_images(a, blank, min(1, fraction / fade_out_end))
        if fraction < fade_in_start
        else blend_images(blank, b, (fraction - fade_in_start) / (1 - fade_in_start))
        for a, b, fraction in zip(old, new, _generate_progress_curve(len(old), rng), strict=True)
    ]
    if not is_white and rng.random() < 0.25:
        darkest = int(np.argmin([frame.mean() for frame in frames]))
        frames[darkest:darkest] = [blank] * rng.integers(1, 30)
    return frames


def _render_wipe(old, new, rng):
    angle = rng.integers(4) * np.pi / 2 if rng.random() < 0.75 else rng.uniform(0, 2 * np.pi)
    line = X * np.cos(angle) + Y * np.sin(angle)
    patterns = [
        line,
        np.hypot(X, Y * 0.6),
        np.maximum(abs(X), abs(Y)),
        abs(line),
        np.arctan2(Y, X),
        line * 6 % 1,
        generate_smooth_noise(rng, 4),
        None,
    ]
    pattern = patterns[rng.choice(len(patterns), p=[0.46, 0.08, 0.06, 0.07, 0.06, 0.04, 0.03, 0.2])]
    steps = zip(old, new, _generate_progress_curve(len(old), rng), strict=True)
    if pattern is None:
        axis, direction, is_push = rng.integers(2), rng.choice([-1, 1]), rng.random() < 0.6
        return [_render_slide(a, b, fraction, axis, direction, is_push) for a, b, fraction in steps]
    pattern = pattern * rng.choice([-1, 1])
    pattern, edge_width = (pattern - pattern.min()) / np.ptp(pattern), rng.choice([0.002, 0.002, 0.05, 0.2])
    return [
        blend_images(a, b, np.clip((fraction * (1 + edge_width) - pattern) / edge_width, 0, 1))
        for a, b, fraction in steps
    ]


def _render_slide(old, new, fraction, axis, direction, is_push):
    old, new = (np.moveaxis(frame, axis, 0)[::direction] for frame in (old, new))
    visible_size = min(max(1, round(fraction * len(old))), len(old) - 1)
    frame = np.concatenate([new[-visible_size:], old[:-visible_size] if is_push else old[visible_size:]])
    return np.ascontiguousarray(np.moveaxis(frame[::direction], 0, axis))


def _add_flashes(shot, shot_labels, first, rng):
    for _ in range(rng.choice([1, 2, 4], p=[0.7, 0.2, 0.1])):
        length = rng.integers(1, 4)
        start = (
            len(shot_labels) - length - rng.integers(0, 4)
            if rng.random() < 0.15
            else rng.integers(first + 3, len(shot_labels) - length)
        )
        if FLASH in shot_labels[start - 1 : start + length + 1]:
            continue
        gain, offset = [(1, 255), (rng.uniform(1.2, 2.5), rng.uniform(0, 110)), (rng.uniform(0, 0.4), 0)][
            rng.choice(3, p=[0.25, 0.65, 0.1])
        ]
        mask = 1.0 if rng.random() < 0.7 else np.clip(0.6 + 0.6 * generate_smooth_noise(rng, 2), 0, 1)
        decay = rng.choice([1, 0.6])
        for i in range(length):
            flashed = cv2.convertScaleAbs(shot[start + i], alpha=gain, beta=offset)
            shot[start + i], shot_labels[start + i] = (
                blend_images(shot[start + i], flashed, mask * decay**i),
                FLASH,
            )


def _apply_overlays(frames, clips, rng):
    """Apply the effects that span shots: captions, a logo, a ticker, a border, a colour grade and noise."""
    frames = [frame.copy() for frame in frames]
    for _ in range(rng.poisson(len(frames) / 140)):
        _add_caption(frames[rng.integers(len(frames)) :][: rng.integers(15, 150)], rng)
    grade = (
        np.eye(3)
        if rng.random() < 0.72
        else np.full((3, 3), 1 / 3) + rng.choice([0, 0, 0.3]) * (np.eye(3) - 1 / 3)
    )
    grade = (
        grade
        * (1 if rng.random() < 0.72 else rng.uniform(0.2, 0.6))
        * rng.uniform(0.9, 1.1, (3, 1)) ** rng.integers(2)
    )
    overlay_mask, overlay = np.zeros((HEIGHT, WIDTH, 1), np.uint8), np.zeros_like(frames[0])
    border = rng.choice(["none", "letterbox", "pillarbox", "frame"], p=[0.68, 0.18, 0.07, 0.07])
    if border in ("letterbox", "frame"):
        overlay_mask[abs(Y) > rng.uniform(0.35, 0.46)] = 1
    if border in ("pillarbox", "frame"):
        overlay_mask[abs(X) > rng.choice([0.375, 0.2 if border == "pillarbox" else 0.45])] = 1
    if border == "none" and rng.random() < 0.15:  # a news channel's lower third
        border, overlay_mask[rng.uniform(0.2, 0.35) < Y] = "frame", 1
    if border == "frame":
        overlay = clips[rng.integers(len(clips))][0, ::2, ::2].copy()
    if rng.random() < 0.35:
        logo = (abs(X - rng.choice([-0.41, 0.41])) < 0.05) & (abs(Y + 0.31) < 0.045)
        overlay_mask[logo], overlay[logo] = 1, rng.integers(150, 256, 3)
    ticker = rng.integers(0, 256, (11, 150, 1), np.uint8).repeat(4, axis=1) if rng.random() < 0.1 else None
    noise = rng.normal(0, rng.choice([0, 1, 3]), (7, HEIGHT, WIDTH, 1)).repeat(3, axis=3).astype(np.int8)
    for i, frame in enumerate(frames):
        frame = cv2.add(cv2.transform(frame, grade), noise[rng.integers(7)], dtype=cv2.CV_8U)
        frames[i] = cv2.copyTo(overlay, overlay_mask, frame)
        if ticker is not None:
            frames[i][-11:] = ticker[:, i % 400 : i % 400 + WIDTH]
    return frames


def _add_caption(frames, rng):
    height, width = rng.integers(8, 26), rng.integers(50, WIDTH - 8)
    top = HEIGHT - height - rng.integers(2, 14) if rng.random() < 0.7 else rng.integers(HEIGHT - height)
    has_box, color, fade_length, line_count = (
        rng.random() < 0.6,
        rng.integers(0, 256, 3),
        rng.choice([1, 1, 6, 12]),
        1,
    )
    if rng.random() < 0.3:  # a title over the frame
        height, top, has_box, fade_length, line_count = (
            rng.integers(24, 60),
            rng.integers(10, 45),
            False,
            rng.integers(1, 35),
            rng.integers(1, 4),
        )
    left = rng.integers(WIDTH - width)
    text_image = np.zeros((height, width, 3), np.uint8)
    draw_text(text_image, rng, line_count, (255, 255, 255), height / 36 / line_count)
    text_image *= np.uint8(not has_box or rng.random() < 0.7)
    for i, frame in enumerate(frames):
        patch = frame[top : top + height, left : left + width]
        caption = np.maximum(text_image, color.astype(np.uint8) if has_box else patch)
        patch[:] = blend_images(
            patch, caption, min(1, (i + 1) / fade_length, (len(frames) - i) / fade_length)
        )
