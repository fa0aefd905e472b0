"""The tag gallery, the tag view, their dialogs and search, in a browser on one real service."""

import json
import re
from contextlib import closing
from urllib.error import HTTPError

import numpy as np
import pytest
from playwright.sync_api import expect

from streamseg.core.tags import Tag
from streamseg.storage.state_store import StateStore
from tests.support.cli import run_streamseg
from tests.support.layout import expect_aspect_ratio
from tests.support.mock_camera import MockCamera, write_camera_clip
from tests.support.servers import HOST
from tests.support.service import ServiceProcess
from tests.support.text_model import install_text_model, tint_frame
from tests.support.video import generate_shots, write_video

VIEWPORTS = {"desk": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 844}}
SCENES = [0, 1, 2, 1, 2, 1, 3, 1]  # c1, then t1 four times, t2 twice and t3 once
VERTICAL_VIDEO_SIZE_PIXELS = (180, 320)


def store_generated_tags(directory, count):
    """The first 100 tags of the stream "bulk" recur: t1 most often, t100 the longest and t50 last."""
    sequence = np.zeros((8, 4), np.float32)
    tags = [
        Tag(
            id=f"t{number}",
            name={7: "Außen \u2013 Studio am Hauptbahnhof \u2013 Kamera 1"}.get(number),
            centroid=sequence,
            centroids=[],
            count=max(1, 102 - number),
            air_seconds=number % 101,
            last_use_index=int(number == 50),
        )
        for number in range(1, count + 1)
    ]
    with closing(StateStore(directory)) as store:
        store.add_changes(("bulk", tag) for tag in tags)
        store.commit()


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tags")
    frames = generate_shots([20] * len(SCENES), scenes=SCENES, size=VERTICAL_VIDEO_SIZE_PIXELS)
    frames[120:140] = [tint_frame(frame, "red") for frame in frames[120:140]]
    codebook = directory / "show.codebook"
    run_streamseg("learn", write_video(directory / "example.mp4", frames[:20]), "--out", codebook)
    store_generated_tags(directory / "state", 1000)
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        MockCamera(write_camera_clip(directory / "camera.mp4", [10], fps=5)) as camera,
    ):
        install_text_model(directory / "plugins", monkeypatch)
        # The camera keeps the service running after the file has ended.
        sources = {"tv": write_video(directory / "tv.mp4", frames), "door": camera.start().url}
        with ServiceProcess(directory, sources, "--codebook", codebook, "--descriptor", "colours") as service:
            service.wait_for("stream.end", ["tv"])
            service.wait_until(lambda: '"shot":7' in service.get("/api/streams/tv/shots?tag=t1"))
            yield service


@pytest.fixture(params=VIEWPORTS)
def open_route(request, page, service):
    page.set_viewport_size(VIEWPORTS[request.param])
    yield lambda route: page.goto(f"http://{HOST}:{service.port}/#/{route}")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def expect_shots(container, numbers):
    expect(container.locator("[data-shot]")).to_have_text([re.compile(f"Shot {n} ") for n in numbers])


def click_button(container, name):
    container.get_by_role("button", name=name, exact=True).click()


def test_the_gallery_sorts_folds_pages_and_searches(page, open_route):
    open_route("tags/bulk")
    cards, pager = page.locator(".card"), page.locator(".pager")
    expect(cards).to_have_count(60)
    expect(cards.first).to_have_attribute("data-tag", "t1")
    click_button(page, "Next")
    expect(pager).to_contain_text("61\u2013100 of 100")
    for sort, first_id in (("air_time", "t100"), ("recency", "t50")):
        page.get_by_label("Sort by").select_option(sort)
        expect(cards.first).to_have_attribute("data-tag", first_id)
    click_button(page, "Show 900 one-offs")
    expect(pager).to_contain_text("1\u201360 of 1,000")
    page.get_by_label("Search tags").fill("AUSSEN")
    expect(cards).to_have_count(1)
    name_start, name_end = cards.locator(".name span").all()
    assert name_start.evaluate("node => node.scrollWidth > node.clientWidth")
    expect(name_end).to_contain_text("Kamera 1")
    expect(name_end).to_be_in_viewport(ratio=0.99)
    cards.get_by_role("link").click()
    expect(page.locator("h1")).to_contain_text("Kamera 1")
    page.go_back()
    expect(page.get_by_label("Search tags")).to_have_value("AUSSEN")


def test_codebook_tags_and_text_labels_open_to_their_shots(page, open_route):
    for kind, title, shot in (("Codebook", "c1", 0), ("Text labels", "red", 6)):
        open_route("tags/tv")
        page.get_by_role("link", name=kind).click()
        card = page.locator(f"[data-tag={title}]")
        expect(card).to_contain_text("1 shot · 0.8 s")
        expect(card.locator("img")).to_have_js_property("naturalWidth", 128)
        card.get_by_role("link").click()
        expect_shots(page, [shot])
    expect_aspect_ratio(page, "[data-shot] .frame", 180 / 320)


def test_enter_retries_a_failed_name_and_escape_discards_one(page, open_route):
    open_route("tags/tv/t2")
    name_input, status = page.get_by_label("Name of t2"), page.locator(".name-editor p")
    page.route("**/tags/t2", lambda route: route.abort(), times=1)
    name_input.fill("<b>desk</b>")
    for expected_status in ("Not saved: the service did not respond", "Saved"):
        name_input.press("Enter")
        expect(status).to_have_text(expected_status)
    expect(page.locator("h1")).to_contain_text("<b>desk</b>")
    name_input.fill("discarded")
    name_input.press("Escape")
    expect(name_input).to_have_value("<b>desk</b>")
    name_input.fill("")
    name_input.press("Enter")
    expect(page.locator("h1")).to_have_text("t2")


def test_a_merge_is_previewed_submitted_once_and_undone(page, open_route, service):
    open_route("tags/tv")
    for id, name in (("t1", "anchor"), ("t2", "guest")):
        page.get_by_label(f"Name of {id}").fill(name)
        page.keyboard.press("Enter")
        expect(page.locator(f"[data-tag={id}] a")).to_contain_text(name)
    click_button(page.locator("[data-tag=t1]"), "Merge…")
    dialog = page.get_by_role("dialog")
    dialog.locator("[data-tag=t2]").dblclick()
    expect(dialog).to_contain_text("The name “guest” survives. It replaces “anchor”.")
    click_button(dialog, "Swap")
    expect(dialog).to_contain_text("The name “anchor” survives.")
    source, survivor = dialog.locator("section").all()
    expect_shots(source, [4, 2])
    expect_shots(survivor, [7, 5, 3, 1])
    assert source.bounding_box()["y"] == survivor.bounding_box()["y"]

    page.route("**/tags/t2", lambda route: route.abort(), times=1)
    click_button(dialog, "Merge")
    expect(dialog.get_by_text("Not merged")).to_be_in_viewport(ratio=1)
    edits = []
    page.on("request", lambda request: request.method == "POST" and edits.append(request.post_data_json))
    dialog.get_by_role("button", name="Merge", exact=True).dblclick(delay=100)
    expect(dialog).to_contain_text("Merged t2 into t1")
    expect(page.locator(".card[data-tag=t1]")).to_contain_text("6 shots · 4.8 s")
    assert len(json.loads(service.get("/api/streams/tv/shots?tag=t1"))["shots"]) == 6
    click_button(dialog, "Undo")
    expect(page.locator(".card[data-tag=t1]")).to_contain_text("4 shots")
    assert edits == [{"into": "t1"}, {"unmerge": True}]


def test_a_shot_is_moved_out_of_a_tag_and_back(page, open_route):
    for id, target_id, total in (("t1", "t2", "3 shots"), ("t2", "t1", "2 shots")):
        open_route(f"tags/tv/{id}")
        click_button(page.locator("[data-shot='3']"), "Move…")
        page.locator(f"dialog [data-tag={target_id}]").click()
        click_button(page, "Done")
        expect(page.locator("[data-shot='3']")).to_contain_text(f"Moved to {target_id}")
        expect(page.locator(".heading")).to_contain_text(total)


def test_search_by_example_and_by_text(page, open_route):
    open_route("tags/tv/t2")
    page.locator("[data-shot='2']").get_by_role("link", name="Similar").click()
    expect(page.locator(".results .card").first).to_have_attribute("data-shot", "4")
    page.get_by_label("Search text").fill("something red")
    page.get_by_label("Stream").select_option("tv")
    click_button(page, "Search")
    expect(page.locator(".results .card").first).to_have_attribute("data-shot", "6")
    open_route("search?stream=tv&shot=999")
    expect(page.locator("main .error")).to_contain_text("shot not found")


def test_shots_are_paged_and_bad_queries_are_rejected(service):
    first_page = json.loads(service.get("/api/streams/tv/shots?tag=t1&limit=3"))
    last_page = json.loads(service.get(f"/api/streams/tv/shots?tag=t1&limit=3&before={first_page['before']}"))
    assert [shot["shot"] for shot in first_page["shots"] + last_page["shots"]] == [7, 5, 3, 1]
    assert last_page["before"] is None
    for query in ("shots", "tags?sort=name", "tags?limit=0", "tags?offset=-1"):
        with pytest.raises(HTTPError, match="400") as error:
            service.get(f"/api/streams/tv/{query}")
        error.value.close()
