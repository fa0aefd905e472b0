"""`activity`, on a generated camera that is really encoded and decoded."""

from fractions import Fraction

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from streamseg import analyze
from streamseg.analysis.detectors.activity.background import GRID_SHAPE, HEIGHT, WIDTH, BackgroundModel
from streamseg.analysis.detectors.activity.blobs import extract_blobs
from streamseg.analysis.detectors.activity.registration import register_frame
from streamseg.media.synthetic import Scene, encode_video

RNG = np.random.default_rng(0)
NOISE = RNG.normal(0, 2, (17, HEIGHT, WIDTH, 1)).astype(np.float32)
GRAIN = ndimage.gaussian_filter(RNG.normal(0, 30, (HEIGHT, WIDTH, 1)), (1.2, 1.2, 0))
YARD = (Scene(0, (WIDTH, HEIGHT)).render_frame(0) // 3 + 100 + GRAIN).astype(np.float32)
LEFT_HALF = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]
RIGHT_TRIANGLE = [[0.6, 0], [1, 0], [1, 0.3]]


def draw_person(image, left, top=90, height=40):
    image[top : top + height, max(0, int(left)) : max(0, int(left) + max(2, height // 3))] = 30


def draw_visit(image, time, start, stay=0.0):
    """A person walks in from the left for 2 s, stands for `stay` seconds, and walks out again."""
    if 0 <= (age := time - start) < 4 + stay:
        draw_person(image, 40 * min(age, 2, 4 + stay - age) - 10)


def draw_water(image, time):
    ripples = ndimage.gaussian_filter(
        np.random.default_rng(int(10 * time)).normal(0, 110, (70, WIDTH)), (0.8, 3)
    )
    image[80:150] += ripples[..., None]


@pytest.fixture
def list_alerts(tmp_path):
    def run(draw, seconds, fps=5, **settings):
        """Return (start event, end event) for each `activity`."""

        def render_frame(index):
            draw(image := YARD.copy(), float(index / fps))
            return (image + NOISE[index % 17]).clip(0, 255).astype(np.uint8)

        path = tmp_path / "camera.mp4"
        encode_video(path, map(render_frame, range(round(seconds * fps))), fps, gop=10, options={"crf": "24"})
        events = [
            e
            for e in analyze(path, profile="camera", **settings)
            if getattr(e, "condition", "") == "activity"
        ]
        return [
            (start, next(end for end in events[index + 1 :] if end.zone == start.zone))
            for index, start in enumerate(events)
            if start.type == "condition.start"
        ]

    return run


def get_spans(alerts):
    return np.array([(start.time, end.time) for start, end in alerts]).reshape(-1, 2)


def test_each_visit_is_one_prompt_alert(list_alerts):
    starts = range(4, 40, 7)
    alerts = list_alerts(lambda image, time: [draw_visit(image, time, start) for start in starts], 46)
    assert get_spans(alerts) == pytest.approx(np.array([(start, start + 4) for start in starts]), abs=0.5)
    for (start, end), entry in zip(alerts, starts, strict=True):
        assert start.seen_frame / 5 - entry <= 1
        assert end.seen_frame / 5 - end.time == pytest.approx(2, abs=0.3)
        assert end.reason == "cleared"


def test_a_person_who_stands_still_is_reported_with_area_and_region(list_alerts):
    [(start, end)] = list_alerts(lambda image, time: draw_visit(image, time, 4, stay=40), 52)
    assert (start.time, end.time) == pytest.approx((4, 48), abs=0.5)
    assert start.region == pytest.approx((0, 0.5, 0.06, 0.72), abs=0.04)
    assert end.area == pytest.approx(40 * 13 / (WIDTH * HEIGHT), rel=0.2)
    assert 0.5 < start.score < 1


def test_a_parked_object_becomes_background_and_leaves_no_ghost(list_alerts):
    alerts = list_alerts(lambda image, time: draw_visit(image, time, 4, stay=20), 36, background_after=8)
    assert get_spans(alerts) == pytest.approx(np.array([(4, 14), (26, 28)]), abs=1)
    assert [end.reason for _, end in alerts] == ["settled", "cleared"]


def test_a_trace_that_a_visitor_leaves_does_not_prolong_the_alert(list_alerts):
    def draw(image, time):
        draw_visit(image, time, 4)
        if time >= 6:
            image[126:130, 72:76] = 240

    assert get_spans(list_alerts(draw, 16)) == pytest.approx(np.array([(4, 8)]), abs=1)


@pytest.mark.parametrize(("top", "fps"), [(2, 5), (90, 5), (173, 5), (90, Fraction(1, 2))])
def test_a_walker_of_three_percent_is_found(list_alerts, top, fps):
    def draw(image, time):
        if 12 <= time < 20:
            draw_person(image, 40 + 5 * time, top, height=5)

    assert get_spans(list_alerts(draw, 26, fps)) == pytest.approx(np.array([(12, 20)]), abs=1)


def test_a_person_in_one_frame_of_a_slow_camera_is_found(list_alerts):
    alerts = list_alerts(lambda image, time: time == 20 and draw_person(image, 100), 30, fps=Fraction(1, 2))
    assert get_spans(alerts).tolist() == [[20, 22]]


def draw_rain(image, time):
    for row, column in np.random.default_rng(int(10 * time)).integers(
        0, (HEIGHT, WIDTH), (40 * (time > 4), 2)
    ):
        image[row : row + 14, column : column + 1 + (row % 3 == 0)] += 70


def draw_shake(image, time):
    image[:] = np.roll(image, np.random.default_rng(int(10 * time)).integers(-2, 3, 2) * (time > 4), (0, 1))


def draw_exposure_swing(image, time):
    image *= 1 + 0.35 * np.sin(2 * time)


def draw_cloud_shadow(image, time):
    image *= 1 - 0.4 * np.exp(-(((np.arange(WIDTH) - 40 * (time - 6)) / 40) ** 2))[:, None]


def draw_noise(image, time):
    image += np.random.default_rng(int(10 * time)).normal(0, 14, (HEIGHT, WIDTH, 1))


def draw_clock(image, time):
    text, (minutes, seconds) = Image.new("L", (WIDTH, HEIGHT)), divmod(int(time) + 53, 60)
    ImageDraw.Draw(text).text((150, 40), f"09:{19 + minutes}:{seconds:02}", 255, ImageFont.load_default(14))
    image += np.asarray(text)[..., None]


@pytest.mark.parametrize(
    "disturb",
    [draw_water, draw_rain, draw_shake, draw_exposure_swing, draw_cloud_shadow, draw_noise, draw_clock],
)
def test_a_disturbance_raises_nothing_and_hides_no_visitor(list_alerts, disturb):
    def draw(image, time):
        draw_visit(image, time, 14)
        disturb(image, time)

    assert get_spans(list_alerts(draw, 23)) == pytest.approx(np.array([(14, 18)]), abs=1)


def test_a_visitor_is_found_after_the_view_changes(list_alerts):
    def draw(image, time):
        if time >= 4:
            image[:] = image[::-1, ::-1].copy()
        draw_visit(image, time, 10)

    assert get_spans(list_alerts(draw, 18)) == pytest.approx(np.array([(10, 14)]), abs=0.5)


def test_zones_have_their_own_area_and_duration(list_alerts):
    zones = {
        "gate": {"polygon": LEFT_HALF},
        "roof": {"polygon": RIGHT_TRIANGLE},
        "loitering": {"polygon": LEFT_HALF, "min_duration": 6},
        "vehicles": {"polygon": LEFT_HALF, "min_area": 0.05},
    }

    def draw(image, time):
        draw_visit(image, time, 4)
        draw_visit(image, time, 12, stay=6)

    alerts = list_alerts(draw, 26, zones=zones)
    assert [(start.zone, round(start.time), round(end.time)) for start, end in alerts] == [
        (None, 4, 8),
        ("gate", 4, 8),
        (None, 12, 22),
        ("gate", 12, 22),
        ("loitering", 12, 22),
    ]
    assert alerts[-1][0].seen_frame / 5 == pytest.approx(18, abs=1)


def test_an_ignored_region_raises_nothing(list_alerts):
    assert list_alerts(lambda image, time: draw_visit(image, time, 4), 12, ignore=[[0, 0.4, 0.4, 0.8]]) == []


@pytest.mark.parametrize("seed", range(3))
def test_blobs_match_scipy(seed):
    rng = np.random.default_rng(seed)
    foreground = ndimage.gaussian_filter(rng.normal(size=(HEIGHT, WIDTH)), 5) > 0.1
    model = BackgroundModel(YARD[..., 0], np.zeros((2, HEIGHT // 2, WIDTH // 2), np.float32))
    mask, _, blobs = extract_blobs(foreground, model, np.zeros(GRID_SHAPE, np.float32))
    expected = foreground & (ndimage.convolve(foreground.astype(int), np.ones((3, 3)), mode="constant") >= 4)
    cells = ndimage.label(expected.reshape(GRID_SHAPE[0], 4, -1, 4).any(axis=(1, 3)), np.ones((3, 3)))[0]
    labels = np.kron(cells, np.ones((4, 4), int)) * expected
    np.testing.assert_array_equal(mask, expected)
    assert sorted((blob.area, blob.top, blob.right) for blob in blobs) == sorted(
        ((labels == index).sum(), rows.start, columns.stop)
        for index, (rows, columns) in enumerate(ndimage.find_objects(labels), 1)
    )


def test_registration_undoes_a_shift_and_a_gain():
    background, chroma = YARD[..., 0].copy(), np.zeros((2, HEIGHT // 2, WIDTH // 2), np.float32)
    frame = register_frame(0.7 * np.roll(background, (2, -1), (0, 1)), chroma, background, chroma)
    assert frame.gain == pytest.approx(0.7, abs=0.01)
    np.testing.assert_allclose(frame.luma, background, rtol=0.02)


def test_a_visitor_who_differs_only_in_color_is_alerted_on_entry(list_alerts):
    def draw(image, time):
        image[:] = 60 + 0.2 * image.mean(axis=2, keepdims=True)
        if 6 <= time < 10:
            left = round(40 * (time - 6))
            image[60:104, left : left + 24] = (220, 30, 30)

    ((start, end),) = list_alerts(draw, 14)
    assert (start.time, end.time) == pytest.approx((6, 10), abs=0.3)
