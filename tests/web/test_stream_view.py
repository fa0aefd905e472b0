"""The stream view, the wall and the header, on a real service whose journal has an hour of history."""

import re
import time
from contextlib import closing
from datetime import datetime
from io import BytesIO

import pytest
from msgspec.structs import replace
from PIL import Image
from playwright.sync_api import expect

from streamseg.core.changes import IncidentKey, PeriodicThumbnail, Snapshot
from streamseg.core.tags import EventBatch
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore
from tests.support.cli import run_streamseg
from tests.support.event_builder import make_event
from tests.support.layout import expect_aspect_ratio
from tests.support.mock_camera import MockCamera, write_camera_clip
from tests.support.servers import HOST
from tests.support.service import ServiceProcess

DESKTOP_VIEWPORT = {"width": 1280, "height": 800}
PHONE_VIEWPORT = {"width": 390, "height": 844}
LONG_NAME = "warehouse-north-loading-dock-camera-12"
TOKEN = "0123456789abcdef"
START_UTC = int(time.time()) - 4000


def encode_solid_jpeg(color):
    Image.new("RGB", (128, 72), color).save(buffer := BytesIO(), "JPEG")
    return buffer.getvalue()


def store_history(state_directory, stream, periodic_jpeg, incident_jpeg):
    """One shot of an hour, with 12 incidents from 1,000 s on. The last is interrupted by a crash."""
    timecode = {"shot": 0, "timecode": "00:00:00:00"}
    video = {"source": "s", "codec": "h264", "pixel_format": "yuv420p", "width": 90, "height": 160, "fps": 25}
    records = [
        ("stream.up", 0, video | {"frame_rate": "25/1", "start_timecode": "00:00:00:00"}),
        ("shot.start", 0, {"transition": "start", "transition_frames": 0, "confidence": 1} | timecode),
    ]
    changes = [PeriodicThumbnail(25 * seconds, seconds, periodic_jpeg) for seconds in range(600, 3600, 300)]
    for start in range(1000, 3400, 200):
        records.append(("condition.start", start, {"condition": "activity", "snapshot": ""}))
        records.append(("condition.end", start + 20, {"condition": "activity", "reason": "cleared"}))
        changes.append(Snapshot(IncidentKey("activity", None, 25 * start), "start", incident_jpeg))
    records[-1] = ("shot.tag", 3600, {"tag": None, "name": None, "membership": None, "distance": None})
    records[-1][2].update(timecode, final=False)
    events = [
        replace(make_event(event_type, seconds, stream, utc=START_UTC + seconds, **fields), seq=seq)
        for seq, (event_type, seconds, fields) in enumerate(records)
    ]
    with closing(StateStore(state_directory)) as store:
        EventLog(store).append([EventBatch(stream, events, changes)])


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stream_view")
    store_history(directory / "state", "door", encode_solid_jpeg("lime"), encode_solid_jpeg("red"))
    (directory / "token").write_text(TOKEN)
    clip = write_camera_clip(directory / "portrait.mp4", (5, 5), fps=5, size=(90, 160), gop=5)
    with MockCamera(clip) as door, MockCamera(clip) as other:
        sources = {"door": door.start().url, LONG_NAME: other.start().url}
        with ServiceProcess(directory, sources, "--token", directory / "token") as service:
            service.wait_for("shot.start", sources, 2)
            service.url, service.door = f"http://{HOST}:{service.port}/", door
            yield service


@pytest.fixture
def desktop_page(page, service):
    page.set_viewport_size(DESKTOP_VIEWPORT)
    assert page.request.post(f"{service.url}api/login", data={"token": TOKEN}).ok
    return page


@pytest.fixture(params=[DESKTOP_VIEWPORT, PHONE_VIEWPORT], ids=["desktop", "phone"])
def sized_page(desktop_page, request):
    desktop_page.set_viewport_size(request.param)
    yield desktop_page
    assert desktop_page.evaluate("document.documentElement.scrollWidth") <= request.param["width"]


def wait_for_strip_color(page, fraction, channel):
    """Wait until the film strip is pure in the RGB `channel` at `fraction` of its width."""
    page.wait_for_function(
        """([fraction, channel]) => {
            const canvas = document.querySelector(".timeline canvas");
            const { data } = canvas.getContext("2d").getImageData(canvas.width * fraction, 60, 1, 1);
            return data[channel] > 240 && data[0] + data[1] + data[2] < 280;
        }""",
        arg=[fraction, channel],
    )


def test_a_time_shows_the_snapshots_along_a_long_shot(sized_page, service):
    page = sized_page
    page.goto(f"{service.url}#/stream/door?time={START_UTC + 610}")
    expect(page.locator(".details img")).to_have_attribute("src", re.compile("snapshots/15000.jpg"))
    expected_time = page.evaluate(f"new Date({START_UTC + 610}e3).toLocaleTimeString()")
    expect(page.locator(".details dd").first).to_contain_text(expected_time)
    time_input = page.get_by_label("Go to time")
    for utc, message in ((START_UTC - 500, "The history is from"), (START_UTC + 610, "^$")):
        text = datetime.fromtimestamp(utc).astimezone().strftime("%Y-%m-%dT%H:%M:%S")
        time_input.fill(text.removesuffix(":00"))
        time_input.press("Enter")
        expect(page.locator(".go-to-time .error")).to_have_text(re.compile(message))
    page.get_by_role("button", name="All", exact=True).click()
    wait_for_strip_color(page, 660 / (time.time() - START_UTC), 1)


def test_an_incident_is_shown_in_the_shot_panel(sized_page, service):
    page = sized_page
    page.goto(f"{service.url}#/stream/door")
    expect(page.locator(".condition", has_text="service down")).to_have_count(1)
    page.locator(".condition", has_text=re.compile("at least.*interrupted")).click()
    expect(page.locator(".details h3")).to_contain_text("Shot 0 ")
    expect(page.locator(".details dl")).to_be_in_viewport(ratio=1)
    expect(page.locator(".details img")).to_have_attribute("src", re.compile("incidents/e-24/start.jpg"))
    wait_for_strip_color(page, 0.35, 0)
    for name, hash in (
        ("Open incident", "#/incident/door/e-24"),
        ("Shots like this one", "#/search?stream=door&shot=0"),
        ("Incidents", "#/incidents?stream=door"),
        ("Zones", "#/zones/door"),
    ):
        expect(page.locator("main").get_by_role("link", name=name)).to_have_attribute("href", hash)


def test_a_hidden_tab_and_new_events_keep_the_selection_and_the_list(desktop_page, service):
    page, rows = desktop_page, desktop_page.locator(".condition")
    page.goto(f"{service.url}#/stream/door")
    page.get_by_role("button", name="Show more").click()
    row_count, focused_text = rows.count(), rows.nth(8).text_content()
    page.keyboard.press("Enter")
    rows.nth(8).focus()
    details = page.locator(".details").text_content()
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    service.door.stop()
    service.wait_for("stream.down", ["door"])
    expect(page.locator("#summary")).to_contain_text("unhealthy")
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.evaluate("delete document.hidden")
    expect(rows).to_have_count(row_count + 1)
    service.door.start()
    expect(page.locator(":focus")).to_have_text(focused_text)
    expect(page.locator(".details")).to_have_text(details)
    assert [url for url in urls if "/events?limit=" in url] == []


def test_six_stream_windows_leave_the_wall_reachable(desktop_page, service):
    for _ in range(6):
        window = desktop_page.context.new_page()
        window.goto(f"{service.url}#/stream/{LONG_NAME}")
        expect(window.locator(".details h3")).to_be_visible()
    desktop_page.goto(service.url)
    expect(desktop_page.locator(".tile")).to_have_count(2)
    expect_aspect_ratio(window, ".details .frame", 90 / 160)


def test_a_down_tile_has_no_activity_and_a_long_name_keeps_its_end(desktop_page, service):
    page = desktop_page
    state = page.request.get(f"{service.url}api/streams").json()
    for stream in state["streams"]:
        stream.update(up=stream["name"] != "door", reason="x", open_conditions=[{"condition": "activity"}])
    page.route("**/api/streams", lambda route: route.fulfill(json=state))
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto(service.url)
    expect(page.locator(".tile .chips")).to_have_text(["down", "upactivity"])
    prefix, suffix = page.locator(".tile strong").last.locator("span").all()
    assert prefix.evaluate("node => node.scrollWidth > node.clientWidth")
    expect(suffix).to_be_in_viewport(ratio=0.99)


def test_logging_out_requires_the_token_again(sized_page, service):
    sized_page.goto(service.url)
    sized_page.get_by_role("button", name="Log out").click()
    expect(sized_page.locator("#login")).to_be_visible()
    assert sized_page.request.get(f"{service.url}api/streams").status == 401


def test_a_live_stream_stores_a_periodic_snapshot(desktop_page, service):
    path = f"{service.url}api/streams/{LONG_NAME}/snapshots"
    (snapshot,) = desktop_page.request.get(path).json()["snapshots"]
    jpeg = desktop_page.request.get(f"{path}/{snapshot['frame']}.jpg").body()
    assert Image.open(BytesIO(jpeg)).size == (128, 72)


def test_a_report_has_the_thumbnails_of_its_own_journal_only(page, service, tmp_path):
    text = (service.directory / "events").read_text().rpartition("\n")[0]
    for name, events in (("own", text), ("other", text.replace('"epoch":"', '"epoch":"0'))):
        (tmp_path / "events").write_text(events)
        report, state = tmp_path / f"{name}.html", service.directory / "state"
        result = run_streamseg("export", tmp_path / "events", report, "--state", state, "--stream", LONG_NAME)
        page.goto(report.as_uri())
        expect(page.locator(".shot").first).to_be_visible()
        assert ("lacks thumbnails" in result.stderr) == (name == "other")
        assert (page.locator(".shot img").count() > 0) == (name == "own")


def test_a_landscape_thumbnail_leaves_the_shot_details_wide_enough_for_a_date(desktop_page, service):
    desktop_page.goto(f"{service.url}#/stream/door?time={START_UTC + 610}")
    expect(desktop_page.locator(".details img")).to_have_attribute("src", re.compile("snapshots/15000.jpg"))
    details_width = desktop_page.evaluate(
        """() => {
            document.querySelector(".details .frame").style.setProperty("--aspect", 16 / 9);
            return document.querySelector(".details dl").clientWidth;
        }"""
    )
    assert details_width >= 300
