"""Recognition of known clips, on really encoded video."""

import csv

import av
import numpy as np
import pytest
from PIL import Image

from streamseg import StreamState, UsageError, analyze
from streamseg.analysis.references.alignment import MAX_CELL_DIFFERENCE, measure_distances
from streamseg.media.synthetic import Scene
from streamseg.runtime.streams import references as loading
from tests.support.cli import run_streamseg
from tests.support.events import filter_events
from tests.support.video import write_video


def render_shots(*scenes, length=40):
    return [Scene(scene, (160, 90)).render_frame(index / 25) for scene in scenes for index in range(length)]


LONG_EDIT, SHORT_EDIT, OTHER_ENDING = render_shots(1, 2, 3, 4), render_shots(1, 2), render_shots(1, 2, 3, 5)
IDENT = render_shots(6, length=1) * 100
FILLER = render_shots(7)


@pytest.fixture(autouse=True)
def _private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    directory = tmp_path_factory.mktemp("references")
    for name, frames in {
        "long": LONG_EDIT,
        "short": SHORT_EDIT,
        "=other": OTHER_ENDING,
        "ident": IDENT,
    }.items():
        write_video(directory / f"{name}.mp4", frames)
    (directory / "notes.txt").write_text("not a video")
    return directory


@pytest.fixture
def find_airings(references, tmp_path):
    def run(frames, fps=25):
        events = list(analyze(write_video(tmp_path / "tv.mp4", frames, fps), references=references))
        starts, ends = filter_events(events, "match.start"), filter_events(events, "match.end")
        assert [start.frame for start in starts] == [end.start_frame for end in ends]
        assert [start.seen_frame - start.frame <= 3 * fps for start in starts] == [True] * len(ends)
        return [(end.reference, end.start_frame, end.frame, round(end.fraction, 1)) for end in ends]

    return run


def test_edits_of_one_clip_are_told_apart_back_to_back(find_airings):
    assert find_airings(FILLER + SHORT_EDIT + OTHER_ENDING + LONG_EDIT + LONG_EDIT + FILLER) == [
        ("short", 40, 120, 1),
        ("=other", 120, 280, 1),
        ("long", 280, 440, 1),
        ("long", 440, 600, 1),
    ]


@pytest.mark.parametrize(("name", "frames"), [("long", LONG_EDIT), ("ident", IDENT)])
@pytest.mark.parametrize(("fps", "speed"), [(30, 0.95), (24, 1.05)])
def test_an_airing_survives_size_rate_speed_logo_and_bars(find_airings, name, frames, fps, speed):
    def transform(frame):
        image = np.array(Image.fromarray(frame).resize((256, 144)))
        image[8:24, 210:246] = 250
        return np.pad(image, ((24, 24), (0, 0), (0, 0)))

    aired = [frames[int(index)] for index in np.arange(0, len(frames), speed * 25 / fps)]
    assert find_airings(list(map(transform, FILLER + aired + FILLER)), fps) == [
        (name, 40, 40 + len(aired), 1)
    ]


def apply_tone(frames, offset, gain, gamma):
    table = (offset + 255 * gain * (np.arange(256) / 255) ** gamma).clip(0, 255).astype(np.uint8)
    return [table[frame] for frame in frames]


@pytest.mark.parametrize("is_reference_changed", [False, True])
@pytest.mark.parametrize(
    "tone", [(-30, 1, 1), (25, 1, 1), (0, 0.75, 1), (-30, 1.3, 1), (0, 1, 0.7), (0, 1, 1.4)]
)
def test_an_airing_survives_offset_gain_gamma_and_clipping(tmp_path, tone, is_reference_changed):
    # The first shot has only dark levels, so its tone curve does not fit the others.
    clip = apply_tone(LONG_EDIT[:40], 0, 0.4, 1) + apply_tone(LONG_EDIT[40:], -20, 1.3, 1)
    changed = apply_tone(clip, *tone)
    reference, aired = (changed, clip) if is_reference_changed else (clip, changed)
    other_take = apply_tone(clip[::-1], *tone)
    [end] = filter_events(match_clip(tmp_path, reference, FILLER + aired + other_take), "match.end")
    assert (end.start_frame, end.frame, end.fraction) == (40, pytest.approx(200, abs=2), 1)


def match_clip(directory, reference, frames):
    (directory / "references").mkdir()
    write_video(directory / "references" / "clip.mp4", reference)
    return list(analyze(write_video(directory / "tv.mp4", frames), references=directory / "references"))


def render_billboard(sponsors, length=25):
    """One template, whose panel shows each of `sponsors` for `length` frames."""
    frames = render_shots(1, length=length * len(sponsors))
    for index, frame in enumerate(frames):
        panel = np.random.default_rng(sponsors[index // length]).integers(0, 256, (3, 5, 3), np.uint8)
        frame[25:55, 55:105] = panel.repeat(10, axis=0).repeat(10, axis=1)
    return frames


@pytest.mark.parametrize(
    ("sponsors", "expected"),
    [
        ([1, 2, 3, 4, 11, 12, 13, 14], 0.5),
        ([11, 12, 3, 4, 5, 6, 7, 8], 0.75),
        ([1, 2, 3, 11, 5, 6, 7, 8], 0.875),
        (range(11, 19), 0),
    ],
)
def test_other_sponsors_in_one_template_are_not_counted(tmp_path, sponsors, expected):
    events = match_clip(tmp_path, render_billboard(range(1, 9)), FILLER + render_billboard(sponsors) + FILLER)
    ends = filter_events(events, "match.end")
    assert sum(end.fraction for end in ends) == pytest.approx(expected, abs=0.02)
    assert [start.frame for start in filter_events(events, "match.start")] == [
        end.start_frame for end in ends
    ]


def test_an_overlay_lowers_the_similarity_but_not_the_fraction(references, tmp_path):
    covered = np.array(LONG_EDIT)
    covered[60:, 80:] = 250
    video = write_video(tmp_path / "tv.mp4", [*LONG_EDIT, *FILLER, *covered])
    plain, with_ticker = filter_events(analyze(video, references=references), "match.end")
    assert plain.fraction == with_ticker.fraction == 1
    assert 0.8 < with_ticker.similarity < plain.similarity - 0.03


def test_a_start_that_a_better_alignment_contradicts_is_withdrawn(tmp_path):
    events = match_clip(tmp_path, IDENT[:60] + SHORT_EDIT, FILLER + IDENT[:90] + SHORT_EDIT + FILLER)
    starts, ends = filter_events(events, "match.start"), filter_events(events, "match.end")
    assert (
        [start.frame for start in starts]
        == [end.start_frame for end in ends]
        == [40, pytest.approx(70, abs=3)]
    )
    assert [(end.frame, end.fraction) for end in ends] == [(40, 0), (210, 1)]
    log = tmp_path / "tv.asrun.csv"
    run_streamseg("run", tmp_path / "tv.mp4", "--references", tmp_path / "references", "--export", log)
    assert [row["Fraction Aired"] for row in csv.DictReader(log.read_text("utf-8-sig").splitlines())] == [
        "1.0"
    ]


@pytest.mark.parametrize("damage", ["cut_off", "packet_loss"])
def test_a_damaged_reference_is_used_as_far_as_it_was_read(tmp_path, caplog, damage):
    (directory := tmp_path / "references").mkdir()
    path = write_video(directory / "clip.ts", LONG_EDIT, codec="mpeg2video")
    data = bytearray(path.read_bytes())
    if damage == "cut_off":
        with av.open(path) as container:
            last_keyframe = [packet for packet in container.demux(video=0) if packet.is_keyframe][-1]
        del data[last_keyframe.pos + 2 * 188 :]
    else:
        middle = len(data) // 2 // 188 * 188
        del data[middle : middle + 3 * 188]
    path.write_bytes(data)
    video = write_video(tmp_path / "tv.mp4", FILLER + LONG_EDIT + FILLER)
    [end] = filter_events(analyze(video, references=directory), "match.end")
    assert (end.reference, end.start_frame) == ("clip", 40)
    assert end.fraction > 0.85
    if damage == "packet_loss":
        [warning] = [record.message for record in caplog.records if record.levelname == "WARNING"]
        assert "clip.ts: damaged" in warning
        assert not loading._ClipFile(path, path.stat().st_size, path.stat().st_mtime_ns).cache_path.exists()


def test_a_partial_airing_gives_its_fraction_even_at_the_end_of_the_file(find_airings):
    assert find_airings(FILLER + LONG_EDIT[80:] + FILLER + OTHER_ENDING[64:144]) == [
        ("long", 40, 120, 0.5),
        ("=other", 160, 240, 0.5),
    ]


def test_black_and_another_take_match_nothing(find_airings):
    still_take = LONG_EDIT[20:21] * 80
    assert find_airings([np.zeros_like(FILLER[0])] * 80 + still_take + LONG_EDIT[::-1]) == []


def test_the_as_run_log_lists_each_airing(references, tmp_path):
    video, log = write_video(tmp_path / "tv.mp4", FILLER + OTHER_ENDING + FILLER), tmp_path / "tv.asrun.csv"
    result = run_streamseg("run", video, "--references", references, "--export", log)
    assert "100% aired" in result.stdout
    [row] = csv.DictReader(log.read_text(encoding="utf-8-sig").splitlines())
    assert [row[key] for key in ("Reference", "Start Timecode", "End Timecode", "Fraction Aired")] == [
        "'=other",
        "00:00:01:15",
        "00:00:08:00",
        "1.0",
    ]
    assert 0.9 < float(row["Similarity"]) <= 1


def test_a_crash_ends_the_open_airing(references, tmp_path):
    state = StreamState()
    for event in analyze(write_video(tmp_path / "tv.mp4", FILLER + LONG_EDIT), references=references):
        state.apply_event(event)
        if event.type == "match.start":
            assert {event.reference, *event.alternatives} == {"long", "short", "=other"}
            break
    [end] = filter_events(state.close_interrupted("tv"), "match.end")
    assert (end.start_frame, end.interrupted, state.open_match) == (40, True, None)


def test_a_clip_is_decoded_once(references, monkeypatch):
    loading._build_library.cache_clear()
    first = loading.load_references(str(references))
    loading._build_library.cache_clear()
    monkeypatch.delattr(loading, "_decode_fingerprint")
    np.testing.assert_equal(loading.load_references(str(references)).references, first.references)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "contains no video"),
        ({"a.mp4": FILLER}, "a.mp4 must last from 2"),
        ({"a.mp4": None}, "a.mp4: "),
        ({"a.mp4": IDENT, "a.mkv": IDENT}, "the same name"),
    ],
)
def test_an_unusable_directory_is_refused(tmp_path, files, message):
    for name, frames in files.items():
        write_video(tmp_path / name, frames) if frames else (tmp_path / name).write_text("damaged")
    with pytest.raises(UsageError, match=message):
        loading.load_references(str(tmp_path))


def test_distances_match_numpy():
    rows = np.random.default_rng(0).integers(100, 140, (50, 160), np.uint8)
    bounds = np.array([[105] * 160, [135] * 160], np.uint8)
    expected = np.minimum(abs(rows.clip(*bounds).astype(int) - rows[3]), MAX_CELL_DIFFERENCE).mean(axis=1)
    np.testing.assert_allclose(measure_distances(rows[3], rows, bounds), expected, rtol=1e-6)
