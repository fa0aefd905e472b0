"""The incident list, the incident view, the zone editor and the arming switch, on one real service."""

import re
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from streamseg.core.zones import parse_zones
from tests.support.camera_footage import generate_activity_frames
from tests.support.mock_camera import MockCamera
from tests.support.scripted_camera import ScriptedCamera
from tests.support.servers import HOST
from tests.support.service import ServiceProcess
from tests.support.video import generate_shots, write_video

DESKTOP_VIEWPORT = {"width": 1280, "height": 800}
PHONE_VIEWPORT = {"width": 390, "height": 844}
DOOR = "Tür.1"  # not a bare TOML key
GATE = {"polygon": [[0, 0.5], [1, 0.5], [1, 1], [0, 1]], "min_area": 0.001}
ROWS = ".incident-history .incident-row"
ARCHIVE_INCIDENT_COUNT = 50


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """DOOR is covered after 6 s, and "tv" is black every 3 s. "yard" and "archive" are files."""
    directory = tmp_path_factory.mktemp("incident_views")

    def write_clip(name, frames):
        return write_video(directory / f"{name}.mp4", frames, 5, gop=5, options={"bf": "0"})

    frames = list(generate_activity_frames([("empty", 12), ("walk", 4), ("empty", 5)], fps=5))
    cover = [np.full_like(frames[0], 70 + index % 2) for index in range(10)]
    blinking = generate_shots([3], size=(160, 90)) + [np.zeros((90, 160, 3), np.uint8)] * 12
    door = ScriptedCamera(
        write_clip("door", frames[:50]), second_clip=write_clip("cover", cover), switch_index=30
    )
    with door, MockCamera(write_clip("tv", blinking)) as tv:
        (directory / "config.toml").write_text(f"""
            streams.tv.source = '{tv.start().url}'
            streams.archive.source = '{write_clip("archive", blinking * ARCHIVE_INCIDENT_COUNT)}'
            [streams.yard]
            source = '{write_clip("yard", frames)}'
            profile = 'camera'
            record = true
            zones.gate.polygon = {GATE["polygon"]}
            [streams.'{DOOR}']
            source = '{door.start().url}'
            profile = 'camera'
            zones.gate.polygon = {GATE["polygon"]}
            zones.gate.min_area = {GATE["min_area"]}
        """)
        with ServiceProcess(directory, {}, "--config", directory / "config.toml") as service:
            service.wait_for("stream.end", ["yard", "archive"])
            service.url = f"http://{HOST}:{service.port}/"
            yield service


@pytest.fixture(params=[DESKTOP_VIEWPORT, PHONE_VIEWPORT], ids=["desktop", "phone"])
def sized_page(page, request):
    page.set_viewport_size(request.param)
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= request.param["width"]


def get_json(page, service, path):
    return page.request.get(f"{service.url}api/{path}").json()


def test_a_filtered_row_opens_its_region_and_clip(sized_page, service):
    page = sized_page
    (incident,) = get_json(page, service, "incidents?stream=yard&zone=gate")["incidents"]
    page.goto(f"{service.url}#/incidents")
    page.get_by_label("Camera", exact=True).select_option("yard")
    expect(page.locator(ROWS)).to_have_count(2)
    page.locator(ROWS, has_text="activity in gate").click()
    expect(page).to_have_url(f"{service.url}#/incident/yard/{incident['id']}")
    peak = page.locator("figure", has_text="Peak")
    expect(peak.locator("img")).to_have_js_property("naturalWidth", 640)
    expect(peak.locator(".zone")).to_have_attribute("points", "0,0.5 1,0.5 1,1 0,1")
    image, region = peak.locator("img").bounding_box(), peak.locator(".region").bounding_box()
    expected_left = image["x"] + incident["region"][0] * image["width"]
    assert region["x"] == pytest.approx(expected_left, abs=5)
    video = page.locator("video")
    expect(video).to_have_js_property("readyState", 4)
    assert video.evaluate("v => v.currentTime") == pytest.approx(incident["clip"]["offset"], abs=0.01)
    assert incident["clip"]["offset"] >= 5
    with page.expect_download() as download:
        page.get_by_text("Save clip").click()
    assert re.fullmatch(r"yard_\d{8}T\d{6}Z_activity\.mp4", download.value.suggested_filename)
    (clip_path,) = (service.directory / "state" / "clips").rglob("yard*.mp4")
    assert Path(download.value.path()).read_bytes() == clip_path.read_bytes()
    expect(page.get_by_text("Accept this view")).to_be_hidden()
    page.go_back()
    expect(page.get_by_label("Camera", exact=True)).to_have_value("yard")


def test_filters_by_kind_and_time_and_loads_older_pages(page, service):
    rows, empty_message = page.locator(ROWS), page.get_by_text("No incident matches")
    page.goto(f"{service.url}#/incidents?stream=yard")
    expect(rows).to_have_count(2)
    page.get_by_label("Kind").select_option("All faults")
    expect(empty_message).to_be_visible()
    page.get_by_label("Camera", exact=True).select_option("archive")
    page.get_by_text("Show older").click()
    expect(rows).to_have_count(ARCHIVE_INCIDENT_COUNT)
    page.get_by_label("To", exact=True).fill("2020-01-01T00:00")
    expect(empty_message).to_be_visible()
    page.get_by_label("To", exact=True).fill(time.strftime("%Y-%m-%dT%H:%M"))
    expect(rows).to_have_count(48)
    page.goto(f"{service.url}#/incident/yard/0-0")
    expect(page.get_by_text("There is no such incident")).to_be_visible()


def test_new_incidents_are_deferred_while_a_row_has_focus(page, service):
    page.goto(f"{service.url}#/incidents?stream=tv")
    first_row = page.locator(ROWS).first
    first_row.focus()
    href = page.evaluate("document.activeElement.getAttribute('href')")
    expect(page.locator(".new-incidents")).to_be_visible()
    expect(page.locator(f"{ROWS}:focus")).to_have_attribute("href", href)
    expect(page.locator(f"{ROWS}:focus")).to_contain_text(re.compile(r"2\.\d s"))
    expect(first_row).to_be_focused()
    page.locator(".new-incidents").click()
    expect(first_row).not_to_have_attribute("href", href)


def test_zones_drawn_by_mouse_or_touch_give_valid_toml(browser, service):
    for viewport in (DESKTOP_VIEWPORT, PHONE_VIEWPORT):
        with browser.new_context(viewport=viewport, has_touch=viewport is PHONE_VIEWPORT) as context:
            page = context.new_page()
            page.goto(f"{service.url}#/zones/{DOOR}")
            expect(page.locator(".picture:not(.empty) .shape-label")).to_have_text(["gate"])
            picture = page.locator(".picture")
            box = picture.bounding_box()
            for x, y in ((0.2, 0.2), (0.8, 0.2), (0.5, 0.7)):
                position = {"x": x * box["width"], "y": y * box["height"]}
                (picture.tap if viewport is PHONE_VIEWPORT else picture.click)(position=position)
            page.get_by_label("Point 3").hover()
            page.mouse.down()
            page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] + 20)
            page.mouse.up()
            for name, error in (("a b", "is invalid"), ("gate", "Two zones")):
                page.get_by_label("Name").fill(name)
                expect(page.locator(".zone-error")).to_contain_text(error)
                expect(page.get_by_label("TOML")).to_have_value("")
            page.get_by_label("Name").fill("Straße")
            tables = tomllib.loads(page.get_by_label("TOML").input_value())["streams"][DOOR]["zones"]
            assert tables["gate"] == GATE
            expected_polygon = [[0.2, 0.2], [0.8, 0.2], [0.5, 1]]
            np.testing.assert_allclose(parse_zones(tables)["Straße"].polygon, expected_polygon, atol=0.01)


def test_arming_switches_show_and_set_the_state(sized_page, service):
    page = sized_page
    page.goto(service.url)
    main_switch = page.get_by_role("switch", name="Alerts of all cameras")
    main_switch.click()
    expect(main_switch).to_have_text("Disarmed")
    page.get_by_label("Arm each camera").click()
    page.get_by_role("switch", name=f"Alerts of {DOOR}").click()
    expect(main_switch).to_have_text("1 of 4 armed")
    assert get_json(page, service, f"streams/{DOOR}/arming") == {"armed": True}
    page.keyboard.press("Escape")
    page.route("**/api/arming", lambda r: r.abort() if r.request.method == "POST" else r.continue_())
    main_switch.click()
    expect(page.locator(".arming > .error")).to_contain_text("Failed")
    page.unroute_all(behavior="wait")
    main_switch.click()
    expect(main_switch).to_have_text("Armed")
    assert get_json(page, service, "arming")["armed"]


def test_an_open_fault_is_pinned_until_its_view_is_accepted(page, service):
    page.goto(f"{service.url}#/incidents")
    pinned_row = page.locator(".open-faults .incident-row", has_text="covered")
    pinned_row.click()
    for viewport in (DESKTOP_VIEWPORT, PHONE_VIEWPORT):
        page.set_viewport_size(viewport)
        expect(page.locator("figcaption:visible")).to_have_text(
            ["Old view", "New view", "Current view", "Clip"]
        )
    expect(page.locator("figure img").first).to_have_js_property("naturalWidth", 640)
    page.get_by_text("Accept this view").click()
    expect(page.get_by_text("An operator accepted the new view")).to_be_visible()
    expect(page.get_by_text("Accept this view")).to_be_hidden()
    page.go_back()
    expect(page.locator(ROWS).first).to_be_visible()
    expect(pinned_row).to_have_count(0)
