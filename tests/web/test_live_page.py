import re
import secrets
import signal
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.support.cli import read_until, start_streamseg
from tests.support.mock_camera import MockCamera, write_camera_clip
from tests.support.servers import HOST, find_free_port

MARKUP_NAME = "<img src=x onerror=alert(1)>"


class Service:
    """The real service, reading the mock cameras "back" and "door", whose video has a cut every second."""

    def __init__(self, stack, clip, state):
        self.cameras = {name: stack.enter_context(MockCamera(clip)).start() for name in ("back", "door")}
        address = f"{HOST}:{find_free_port()}"
        self.url, self._stack = f"http://{address}/", stack
        self._arguments = [
            "run",
            "--json",
            "--http",
            address,
            "--publish",
            f"tcp://{HOST}:{find_free_port()}",
        ]
        self._arguments += [
            "--state",
            state,
            *(f"{name}={camera.url}" for name, camera in self.cameras.items()),
        ]

    def start(self):
        self.process = self._stack.enter_context(start_streamseg(*self._arguments))
        read_until(self.process, "shot.start")

    def wait_for_event(self, event_type, **fields):
        for _ in range(40):
            event = read_until(self.process, event_type)[-1]
            if fields.items() <= event.items():
                return event
        raise AssertionError(f"no {event_type} with {fields}")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_camera_clip(tmp_path_factory.mktemp("clips") / "camera.mp4")


@pytest.fixture
def service(clip, tmp_path):
    with ExitStack() as stack:
        yield Service(stack, clip, tmp_path / "state")


def get_shot_count(page):
    expect(page.locator(".stream-summary")).to_contain_text(re.compile(r"^[1-9]\d* shot"))
    return int(page.locator(".stream-summary").inner_text().split()[0])


def wait_for_more_shots(page, count):
    page.wait_for_function(
        "count => parseInt(document.querySelector('.stream-summary').textContent) > count", arg=count
    )


def test_new_shots_appear_before_and_after_a_restart(page, service):
    service.start()
    page.goto(f"{service.url}#/stream/door")
    loads = []
    page.on("load", loads.append)
    wait_for_more_shots(page, get_shot_count(page))
    expect(page.locator(".details img")).to_have_js_property("naturalWidth", 128)

    service.process.kill()
    expect(page.get_by_role("alert")).to_contain_text("unreachable")
    expect(page.locator(".good:visible")).to_have_count(0)
    previous_count = get_shot_count(page)
    service.start()
    expect(page.get_by_role("alert")).to_be_hidden()
    wait_for_more_shots(page, previous_count)
    page.get_by_role("application").press("Home")
    expect(page.locator(".details h3")).to_contain_text("Shot 0 ")
    assert loads == []


def test_a_down_stream_is_sorted_first_and_a_suspended_service_is_unreachable(page, service):
    service.start()
    page.goto(service.url)
    expect(page.locator(".state")).to_have_text(["up", "up"])
    expect(page.locator(".tile canvas:visible")).to_have_count(2)
    service.cameras["door"].stop()
    expect(page.locator(".state")).to_have_text(["down", "up"])
    expect(page.locator(".tile strong")).to_have_text(["door", "back"])
    expect(page.locator("#summary")).to_have_text("1 of 2 unhealthy")
    page.locator(".tile").first.press("Enter")
    expect(page.locator(".condition")).to_contain_text(re.compile(r"outage.*active"))

    service.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#summary")).to_have_text("unreachable")


def test_names_and_merges_reach_the_running_stream_and_are_escaped(page, service):
    service.start()
    page.goto(f"{service.url}#/tags/door")
    first, second = (page.locator(f"[data-tag={tag}]") for tag in ("t1", "t2"))
    first.get_by_role("textbox").press_sequentially(MARKUP_NAME)
    page.keyboard.press("Enter")
    expect(first).to_contain_text("Saved")
    assert service.wait_for_event("shot.end", stream="door", name=MARKUP_NAME)["tag"] == "t1"

    second.get_by_role("button", name="Merge…").press("Enter")
    for selector in ("[data-tag=t1]", ".confirm"):
        page.get_by_role("dialog").locator(selector).press("Enter")
    assert service.wait_for_event("tag.merge", stream="door", tag="t2")["into"] == "t1"
    page.get_by_role("button", name="Done").press("Enter")
    first.get_by_role("link").press("Enter")
    page.get_by_role("button", name="Unmerge t2").press("Enter")
    assert service.wait_for_event("tag.unmerge", stream="door")["tag"] == "t2"
    page.go_back()
    second.get_by_role("textbox").fill(MARKUP_NAME)
    page.keyboard.press("Enter")
    expect(second).to_contain_text("Saved")

    for view, selector in (("", ".tile:last-child .tag"), ("stream/door", ".details h3")):
        page.goto(f"{service.url}#/{view}")
        expect(page.locator(selector)).to_contain_text(MARKUP_NAME)


def test_the_login_form_requires_the_token(page, service, tmp_path, monkeypatch):
    token = secrets.token_hex(16)
    (tmp_path / "token").write_text(token)
    monkeypatch.setenv("STREAMSEG_TOKEN", str(tmp_path / "token"))
    service.start()
    page.goto(service.url)
    for attempt, selector, text in (("wrong", "#login", "wrong token"), (token, "main", "door")):
        page.get_by_label("token").fill(attempt)
        page.keyboard.press("Enter")
        expect(page.locator(selector)).to_contain_text(text)
    expect(page.locator("#login")).to_be_hidden()


def test_older_history_is_loaded_on_demand(page, service):
    service.start()
    for _ in range(3):
        service.wait_for_event("shot.end", stream="door")
    # A small first page simulates a long history.
    page.route("**/events?limit=*", lambda route: route.continue_(url=f"{route.request.url}&limit=2"))
    page.goto(f"{service.url}#/stream/door")
    older = page.get_by_role("button", name="Load older")
    older.click()
    expect(older).to_be_hidden()
    page.get_by_role("application").press("Home")
    expect(page.locator(".details")).to_contain_text(re.compile(r"Shot 0 .*Begins withstart"))
