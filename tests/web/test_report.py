from io import BytesIO

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.cli import run_streamseg
from tests.support.event_builder import make_event
from tests.support.events import run_segmenter, strip_epoch
from tests.support.report import render_report_text
from tests.support.video import generate_shots, write_video

MARKUP_TEXT = "</script><!--<script><img src=x onerror=alert(1)>&amp;\u2028"


def generate_shot_events(count, name=None, stream="tv"):
    """Shots of two seconds, which cycle through five tags."""
    for shot in range(count):
        common_fields = {"stream": stream, "shot": shot, "timecode": "00:00:00:00"}
        yield make_event(
            "shot.start", 2 * shot, transition="cut", transition_frames=0, confidence=1, **common_fields
        )
        start = {"start_frame": 50 * shot, "start_time": 2 * shot}
        yield make_event(
            "shot.end", 2 * shot + 2, tag=f"t{shot % 5 + 1}", name=name, **start, **common_fields
        )


@pytest.fixture
def open_report(page, tmp_path):
    def open_report(events, thumbnails=None):
        path = tmp_path / "report.html"
        path.write_text(render_report_text(list(events), thumbnails or {}))
        page.goto(path.as_uri())

    return open_report


def test_an_analysis_is_shown_by_tag_with_its_thumbnails(page, open_report):
    frames = generate_shots([30, 30, 30], scenes=[0, 1, 0])
    events, jpeg = run_segmenter(frames), BytesIO()
    Image.fromarray(frames[0]).save(jpeg, "JPEG")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    open_report(events, {(events[0].stream, 0): jpeg.getvalue()})
    expect(page.locator(".group > p")).to_have_text(["2 shots · 2.4 s", "1 shot · 1.2 s"])
    expect(page.locator(".shot img")).to_have_js_property("naturalWidth", 320)
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert render_report_text(events, {}) == render_report_text(strip_epoch(events), {})


def test_later_edits_apply_to_earlier_shots(page, open_report):
    edits = [
        make_event("tag.merge", 10, tag="t2", into="t1", name=None),
        make_event("tag.merge", 10, tag="t3", into="t1", name=None),
        make_event("tag.name", 10, tag="t1", name="studio"),
        make_event("tag.unmerge", 10, tag="t3", previous="t1", name=None, shots=[2]),
        make_event("tag.move", 10, shot=3, tag="t1", previous="t4", name="studio"),
        make_event("tag.delete", 10, tag="t5"),
    ]
    open_report([*generate_shot_events(5), *edits])
    expect(page.locator(".group bdi")).to_have_text(["studio", "t3", "untagged"])
    expect(page.locator(".group > p").first).to_contain_text("3 shots")


def test_names_are_escaped(page, open_report):
    open_report(
        [
            *generate_shot_events(1, MARKUP_TEXT, MARKUP_TEXT),
            make_event("stream.down", 2, MARKUP_TEXT, reason=MARKUP_TEXT),
            *generate_shot_events(1),
        ]
    )
    expect(page.locator("h1")).to_have_count(2)
    for selector in ("h1", ".group bdi", ".details bdi", ".condition .quiet"):
        assert page.locator(selector).first.text_content() == MARKUP_TEXT
    assert page.locator("img").count() == 0


def test_the_policy_blocks_a_script_without_the_nonce(browser, tmp_path):
    path = tmp_path / "report.html"
    extra_script = '<script src="data:text/javascript,window.hasRun=true"></script>'
    path.write_text(render_report_text(list(generate_shot_events(1)), {}) + extra_script)
    with browser.new_page() as page:
        page.goto(path.as_uri())
        expect(page.locator("h1")).to_have_text("tv")
        assert page.evaluate("window.hasRun") is None


@pytest.mark.parametrize("condition", ["smoke", "__proto__", MARKUP_TEXT])
def test_a_plugin_condition_is_shown_as_text(page, open_report, condition):
    start, end = (
        make_event(f"condition.{suffix}", time, condition=condition)
        for suffix, time in (("start", 1), ("end", 3))
    )
    open_report([*generate_shot_events(2), start, end])
    expect(page.locator(".condition")).to_contain_text("2.0 s")
    assert page.locator(".condition .chip").text_content() == condition
    assert page.locator("img").count() == 0


def test_a_condition_named_outage_is_independent_of_outages(page, open_report):
    start, end = (
        make_event(f"condition.{suffix}", time, condition="outage")
        for suffix, time in (("start", 1), ("end", 3))
    )
    open_report([start, make_event("stream.down", 2, reason="timeout"), end])
    expect(page.locator(".condition")).to_have_text(["outage0:02.0activetimeout", "outage0:01.02.0 s"])


def test_merges_and_conditions_are_shown(page, open_report):
    black = [
        make_event(f"condition.{suffix}", time, condition="black")
        for suffix, time in (("start", 40), ("end", 44))
    ]
    open_report(
        [*generate_shot_events(50), *black, make_event("tag.merge", 100, tag="t2", into="t1", name="studio")]
    )
    expect(page.locator(".group h3")).to_have_text(["studio", "t3", "t4", "t5"])
    page.get_by_role("button", name="black 0:40.0 4.0 s").click()
    expect(page.locator(".range")).to_have_text("0:30 – 0:54")  # noqa: RUF001


def test_ten_thousand_shots_by_keyboard_and_pointer_at_phone_width(page, open_report):
    page.set_viewport_size({"width": 360, "height": 700})
    open_report(generate_shot_events(10_000))
    timeline, title, visible_range = (page.locator(name) for name in ("canvas", ".details h3", ".range"))
    expect(page.locator(".stream-summary")).to_have_text("10,000 shots · 5:33:20")
    assert page.locator("*").count() < 1000
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for key, shot in (("ArrowRight", 1), ("ArrowRight", 2), ("ArrowLeft", 1), ("End", 9999), ("Home", 0)):
        timeline.press(key)
        expect(title).to_contain_text(f"Shot {shot} ")
    for key, end in (("+", "2:46:40"), ("Shift+ArrowRight", "3:28:20"), ("0", "5:33:20")):
        timeline.press(key)
        expect(visible_range).to_contain_text(end)
    timeline.click(position={"x": timeline.bounding_box()["width"] / 2, "y": 110})
    expect(title).to_contain_text("Shot 5000 ")
    page.get_by_role("button", name="Show more").first.click()
    expect(page.locator(".group").first.locator(".shot")).to_have_count(120)


def test_a_click_on_the_film_strip_selects_the_shot_that_it_shows(page, open_report):
    thumbnails = {}
    for shot in range(120):
        Image.new("L", (128, 72), 2 * shot).save(jpeg := BytesIO(), "JPEG", quality=100)
        thumbnails["tv", shot] = jpeg.getvalue()
    open_report(generate_shot_events(120), thumbnails)
    timeline = page.locator("canvas")
    read_pixel = "x => [...document.querySelector('canvas').getContext('2d').getImageData(x, 60, 1, 1).data]"
    for x in (135, 390, 707, 1111):
        pixel = page.wait_for_function(
            f"x => (p => p[0] == p[2] && p[3] == 255 && p)(({read_pixel})(x))", arg=x
        )
        timeline.click(position={"x": x, "y": 60})
        expect(page.locator(".details h3")).to_contain_text(f"Shot {round(pixel.json_value()[0] / 2)} ")


def test_a_report_lists_its_files_with_one_that_failed_to_open(page, tmp_path):
    video = write_video(tmp_path / "good.mp4", generate_shots([25, 25]), 25)
    (tmp_path / "bad.mp4").write_text("not a video")
    run_streamseg("run", video, tmp_path / "bad.mp4", "--export", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".stream-index li")).to_have_text(["badfailed", "good2 shots · 0:02"])
    expect(page.locator("#stream-0 .error")).to_contain_text("The analysis failed")
    expect(page.locator("#stream-1 .timecodes")).to_contain_text("00:00:02:00")
    expect(page.locator(".details")).to_contain_text("End0:01.00 · 00:00:01:00")


def test_only_the_latest_run_over_a_file_is_shown(page, open_report):
    video = {"source": "tv.mp4", "codec": "h264", "pixel_format": "yuv420p", "width": 320, "height": 180}
    up = make_event("stream.up", 0, fps=25, frame_rate="25/1", start_timecode="00:00:00:00", **video)
    open_report([up, *generate_shot_events(5), up, *generate_shot_events(3)])
    expect(page.locator(".stream-summary")).to_contain_text("3 shots · 0:06")


def test_dragging_pans_and_does_not_select(page, open_report):
    open_report(generate_shot_events(50))
    timeline = page.locator("canvas")
    timeline.press("+")
    expect(page.locator(".range")).to_contain_text("0:50")
    width = timeline.bounding_box()["width"]
    start, end = ({"x": width * fraction, "y": 50} for fraction in (0.75, 0.25))
    timeline.drag_to(timeline, source_position=start, target_position=end)
    expect(page.locator(".range")).to_contain_text("1:15")
    expect(page.locator(".details h3")).to_contain_text("Shot 0 ")
