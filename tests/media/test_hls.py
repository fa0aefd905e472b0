"""HLS discontinuities, audio renditions, variables and limits, with real segments."""

import itertools
import subprocess
from collections import Counter
from contextlib import closing
from fractions import Fraction

import pytest

from streamseg import Settings, SourceError, analyze
from streamseg.core.sources import parse_source
from streamseg.media.demux.container import iter_containers
from streamseg.media.demux.playlist import PlaylistCursor
from tests.support.events import analyze_until_failure, filter_events, get_boundary_frames
from tests.support.http_origin import HttpOrigin, build_playlist, create_hls_files
from tests.support.media import run_ffmpeg
from tests.support.mock_camera import write_camera_clip
from tests.support.programs import require_program

FRAME_COUNT, SEGMENT_COUNT = 80, 8
AUDIO_PACKETS_PER_SECOND = 48_000 / 1024


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Eight GOPs of one second, with a cut every two."""
    return write_camera_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", [20] * 4, fps=10, gop=10)


@pytest.fixture(scope="module")
def hls_files(clip):
    return create_hls_files(clip, clip.parent / "hls")


@pytest.fixture(scope="module")
def rendition_files(clip, hls_files):
    """The video, and audio in `de/` and `en/`, which is the default."""
    audio = clip.parent / "audio.m4a"
    options = f"-v error -f lavfi -i sine=d={SEGMENT_COUNT}:r=48000".split()
    subprocess.run([require_program("ffmpeg"), *options, audio], check=True)
    audio_files = create_hls_files(audio, clip.parent / "audio", "-hls_time 1")
    master = "#EXTM3U\n" + "".join(
        f'#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="{name}",DEFAULT={is_default},URI="{name}/index.m3u8"\n'
        for name, is_default in [("de", "NO"), ("en", "YES")]
    )
    master += '#EXT-X-STREAM-INF:BANDWIDTH=1,AUDIO="a"\nindex.m3u8\n'
    files = {f"{language}/{name}": data for language in ("de", "en") for name, data in audio_files.items()}
    return files | hls_files | {"master": master.encode()}


def count_packets(url, cursor=None, **settings):
    counts = Counter()
    with closing(iter_containers(parse_source(url), Settings(**settings), cursor)) as containers:
        for container, _ in containers:
            counts.update(packet.stream.type for packet in container.demux() if packet.size)
    return counts


def serve_in_turn(*responses):
    """The last response repeats."""
    iterator = iter(responses)
    return lambda _: next(iterator, responses[-1])


def shorten_reloads(playlist):
    """FFmpeg reloads a live playlist after its last segment's declared duration."""
    return playlist.replace(b"#EXTINF:1,", b"#EXTINF:0.1,").replace(b"DURATION:1", b"DURATION:0.1")


def build_advert_entries(clip, directory, segment_type, advert_options):
    """Writes the segments of 2 s of program, 4 s of advert with a cut, and the program again."""
    entries = {}
    for name, options in [("a", "-t 2"), ("b", f"-ss 2 -t 4 {advert_options}")]:
        options = f"-g 10 {options} -sc_threshold 0 -f hls -hls_time 1 -hls_segment_type {segment_type}"
        text = run_ffmpeg(clip, f"{options} -hls_fmp4_init_filename {name}.mp4", directory / f"{name}.m3u8")
        map_tag = f'#EXT-X-MAP:URI="{name}.mp4"\n' * (segment_type == "fmp4")
        uris = [line for line in text.read_text().splitlines() if not line.startswith("#")]
        entries[name] = [f"{map_tag}#EXTINF:1,\n{uri}\n" for uri in uris]
    return [
        "#EXT-X-DISCONTINUITY\n" * (part_index > 0 and index == 0) + entry
        for part_index, name in enumerate("aba")
        for index, entry in enumerate(entries[name])
    ]


def join_entries(entries, *, has_ended=True):
    return f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{''.join(entries)}{'#EXT-X-ENDLIST' * has_ended}\n".encode()


@pytest.mark.parametrize(
    ("segment_type", "advert_options"),
    [("fmp4", ""), ("fmp4", "-s 240x136"), ("mpegts", "-c:v mpeg2video -q:v 2")],
)
def test_advert_between_discontinuities_has_every_frame(clip, tmp_path, segment_type, advert_options):
    entries = build_advert_entries(clip, tmp_path, segment_type, advert_options)
    (tmp_path / "index.m3u8").write_bytes(join_entries(entries))
    files = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    # The first discontinuity is published after its preceding segment was read, and the second before.
    live_playlists = [shorten_reloads(join_entries(entries[:n], has_ended=n == 8)) for n in (2, 3, 7, 8)]
    with HttpOrigin(files) as origin:
        results = [list(analyze(source)) for source in (tmp_path / "index.m3u8", f"{origin.url}/index.m3u8")]
        origin.files["live"] = serve_in_turn(*live_playlists)
        with closing(analyze(f"{origin.url}/live", live=True)) as events:
            results.append(list(itertools.takewhile(lambda event: event.type != "stream.down", events)))
    for events in results:
        assert get_boundary_frames(events) == [20, 40, 60]
        last_shot = filter_events(events, "shot.end")[-1]
        assert (last_shot.frame, last_shot.time) == (FRAME_COUNT, pytest.approx(8))


def test_new_initialization_section_without_a_discontinuity(clip, tmp_path):
    entries = build_advert_entries(clip, tmp_path, "fmp4", "-s 240x136")
    (path := tmp_path / "index.m3u8").write_bytes(join_entries(entries).replace(b"#EXT-X-DISCONTINUITY", b""))
    assert get_boundary_frames(list(analyze(path))) == [20, 40, 60]


def test_only_the_default_language_is_fetched(rendition_files):
    with HttpOrigin(rendition_files) as origin:
        counts = count_packets(f"{origin.url}/master")
    assert counts["audio"] == pytest.approx(8 * AUDIO_PACKETS_PER_SECOND, abs=2)
    assert not [name for name, _ in origin.requests if name.startswith("de/")]


def test_audio_tracks_are_numbered_in_playlist_order(rendition_files):
    with HttpOrigin(rendition_files) as origin:
        count_packets(f"{origin.url}/master", audio_tracks=(1,))
    assert {name[:3] for name, _ in origin.requests if "/" in name} == {"de/"}


def test_audio_rendition_follows_the_video_across_discontinuities(rendition_files):
    entries = [f"#EXTINF:1,\nindex{number}.ts\n" for number in range(3)]
    playlist = join_entries([*entries, "#EXT-X-DISCONTINUITY\n", *entries[:2]])
    audio_playlist = playlist.replace(b"#EXTM3U", b"#EXTM3U\n#EXT-X-MEDIA-SEQUENCE:1")
    with HttpOrigin(rendition_files | {"index.m3u8": playlist, "en/index.m3u8": audio_playlist}) as origin:
        packet_counts = [
            Counter(packet.stream.type for packet in container.demux() if packet.size)
            for container, _ in iter_containers(parse_source(f"{origin.url}/master"))
        ]
    assert [counts["video"] for counts in packet_counts] == [30, 20]
    assert [round(counts["audio"] / AUDIO_PACKETS_PER_SECOND) for counts in packet_counts] == [3, 2]


@pytest.mark.parametrize(
    ("missing_numbers", "is_declared"),
    [([0], True), ([2, 3, 4, 5], True), ([0], False), ([2, 3, 4, 5], False)],
)
def test_missing_audio_segments_lose_nothing_else(rendition_files, missing_numbers, is_declared):
    files = dict(rendition_files)
    for name in (f"index{number}.ts" for number in missing_numbers):
        del files[f"en/{name}"]
        if is_declared:
            files["en/index.m3u8"] = files["en/index.m3u8"].replace(
                name.encode(), f"#EXT-X-GAP\n{name}".encode()
            )
    with HttpOrigin(files) as origin:
        counts = count_packets(f"{origin.url}/master")
    assert counts["video"] == FRAME_COUNT
    assert round(counts["audio"] / AUDIO_PACKETS_PER_SECOND) == SEGMENT_COUNT - len(missing_numbers)
    assert all(name in files for name, _ in origin.requests) == is_declared


def test_missing_audio_playlist_loses_no_video(rendition_files):
    with HttpOrigin(rendition_files | {"en/index.m3u8": None}) as origin:
        events = list(analyze(f"{origin.url}/master"))
    assert (get_boundary_frames(events), events[-1].frame) == ([20, 40, 60], FRAME_COUNT)


def test_live_video_continues_while_audio_is_down_and_audio_then_returns(rendition_files):
    """The audio returns only once the video has passed the outage, so waiting for it would never end."""

    def serve_audio(_):
        has_returned = any(name == "index5.ts" for name, _ in origin.requests)
        return complete if has_returned else shorten_reloads(build_playlist([0, 1]))

    complete = shorten_reloads(build_playlist(range(SEGMENT_COUNT), has_ended=True))
    video = serve_in_turn(shorten_reloads(build_playlist([0, 1])), complete)
    with HttpOrigin(rendition_files | {"index.m3u8": video, "en/index.m3u8": serve_audio}) as origin:
        counts = count_packets(f"{origin.url}/master")
    assert counts["video"] == FRAME_COUNT
    assert "en/index7.ts" in dict(origin.requests)
    assert counts["audio"] > 3.9 * AUDIO_PACKETS_PER_SECOND


@pytest.mark.parametrize(("content_offset", "expected_count"), [(0, 20), (4, 40)])
def test_renamed_segments_are_read_again_only_if_their_content_differs(
    hls_files, content_offset, expected_count
):
    cursor = PlaylistCursor()
    files = {f"w1_index{n}.ts": hls_files[f"index{n}.ts"] for n in range(2)}
    files |= {f"w2_index{n}.ts": hls_files[f"index{n + content_offset}.ts"] for n in range(4)}
    files["live"] = serve_in_turn(
        build_playlist(range(2), has_ended=True).replace(b"index", b"w1_index"),
        build_playlist(range(4), has_ended=True).replace(b"index", b"w2_index"),
    )
    with HttpOrigin(files) as origin:
        counts = [count_packets(f"{origin.url}/live", cursor, live=True)["video"] for _ in range(2)]
    assert counts == [20, expected_count]


def test_variables_are_substituted(hls_files):
    files = {f"cdn/a+b/{name}": data for name, data in hls_files.items()}
    files["master"] = (
        b'#EXTM3U\n#EXT-X-DEFINE:NAME="root",VALUE="cdn"\n#EXT-X-DEFINE:QUERYPARAM="token"\n'
        b"#EXT-X-STREAM-INF:BANDWIDTH=1\n{$root}/media?token={$token}\n"
    )
    definitions = b'#EXTM3U\n#EXT-X-DEFINE:IMPORT="root"\n#EXT-X-DEFINE:QUERYPARAM="token"'
    media = hls_files["index.m3u8"].replace(b"index", b"/{$root}/{$token}/index")
    with HttpOrigin(files | {"cdn/media": media.replace(b"#EXTM3U", definitions)}) as origin:
        assert count_packets(f"{origin.url}/master?token=a+b")["video"] == FRAME_COUNT
        with pytest.raises(SourceError, match="variable token is not defined"):
            count_packets(f"{origin.url}/master")


@pytest.mark.parametrize(
    ("header", "entry", "entry_count", "limit"),
    [
        ("", "#EXTINF:1,\nsegment-000000000.ts\n", 1 << 20, "16 MiB"),
        ("", "a\n", 1 << 20, "500,000 lines"),
        (f'#EXT-X-DEFINE:NAME="a",VALUE="{"a" * 100_000}"\n', "{$a}\n", 1000, "16 MiB with its variables"),
    ],
    ids=["bytes", "lines", "variables"],
)
def test_oversized_playlist_is_refused(tmp_path, header, entry, entry_count, limit):
    (path := tmp_path / "index.m3u8").write_bytes(join_entries([header, entry * entry_count]))
    with HttpOrigin({"index.m3u8": path.read_bytes()}) as origin:
        for source in (f"{origin.url}/index.m3u8", path):
            assert f"the playlist exceeds the limit of {limit}" in analyze_until_failure(source)[1]


def test_pts_and_dates_survive_an_advert_with_another_time_base(clip, tmp_path):
    entries = build_advert_entries(clip, tmp_path, "fmp4", "-r 25 -g 25")
    entries[2] = entries[2].replace("#EXTINF", "#EXT-X-PROGRAM-DATE-TIME:1970-01-01T00:01:00Z\n#EXTINF")
    (path := tmp_path / "index.m3u8").write_bytes(join_entries(entries))
    events = list(analyze(path))
    _, advert, cut, _ = filter_events(events, "shot.start")
    assert (advert.source_utc, cut.source_utc) == pytest.approx((60, 60 + cut.time - advert.time))
    assert (cut.pts - advert.pts) * Fraction(events[0].time_base) == pytest.approx(cut.time - advert.time)


def test_local_playlist_cannot_refer_to_a_url(hls_files, tmp_path):
    with HttpOrigin(hls_files) as origin:
        (path := tmp_path / "a.m3u8").write_bytes(join_entries([f"#EXTINF:1,\n{origin.url}/index0.ts\n"]))
        assert analyze_until_failure(path)[1].endswith("a local playlist can refer only to local files")
    assert not origin.requests


def test_period_without_video_is_skipped(rendition_files):
    audio = ["#EXT-X-DISCONTINUITY\n", "#EXTINF:1,\nen/index0.ts\n", "#EXT-X-DISCONTINUITY\n"]
    video = [f"#EXTINF:1,\nindex{number}.ts\n" for number in range(4)]
    entries = [*video[:2], *audio, *video[2:]]
    live_playlists = [shorten_reloads(join_entries(entries[:n], has_ended=n == 7)) for n in (2, 4, 4, 7)]
    files = {
        "recording": join_entries([*audio, *entries, *audio]),
        "live": serve_in_turn(*live_playlists),
    }
    with HttpOrigin(rendition_files | files) as origin:
        assert [count_packets(f"{origin.url}/{name}")["video"] for name in files] == [40, 40]
        with pytest.raises(SourceError, match="has no video stream"):
            count_packets(f"{origin.url}/en/index.m3u8")


def test_discontinuity_without_a_keyframe_loses_no_frame(clip, tmp_path):
    options = "-c copy -f hls -hls_time 0.7 -hls_list_size 0 -hls_flags split_by_time"
    path = run_ffmpeg(clip, options, tmp_path / "index.m3u8")
    path.write_text(path.read_text().replace("index1.ts\n", "index1.ts\n#EXT-X-DISCONTINUITY\n"))
    events = list(analyze(path))
    assert (get_boundary_frames(events), events[-1].frame) == ([20, 40, 60], FRAME_COUNT)


@pytest.mark.parametrize("segment_type", ["mpegts", "fmp4"])
@pytest.mark.parametrize("missing_index", [0, 2, 3, 5])
def test_missing_segment_near_a_discontinuity_keeps_later_times(clip, tmp_path, segment_type, missing_index):
    entries = build_advert_entries(clip, tmp_path, segment_type, "")
    entries[missing_index] = entries[missing_index].replace("1,\n", "1,\nmissing-")
    (path := tmp_path / "index.m3u8").write_bytes(join_entries(entries))
    events, message = analyze_until_failure(path)
    assert f"segment {missing_index} could not be read" in message
    last_shot = filter_events(events, "shot.end")[-1]
    assert (last_shot.frame, last_shot.start_time, last_shot.time) == pytest.approx((FRAME_COUNT - 10, 6, 8))


def test_attributes_after_a_segment_duration_are_ignored(hls_files):
    playlist = build_playlist(range(2), has_ended=True).replace(b"#EXTINF:1,", b'#EXTINF:1.0 tvg-id="x",')
    with HttpOrigin(hls_files | {"index.m3u8": playlist}) as origin:
        assert count_packets(f"{origin.url}/index.m3u8")["video"] == 20


@pytest.mark.parametrize("best_variant", ["\nen/index.m3u8", ",RESOLUTION=640x360\nmissing.m3u8"])
def test_variant_without_video_or_a_playlist_is_skipped(rendition_files, best_variant):
    master = (
        f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nindex.m3u8\n#EXT-X-STREAM-INF:BANDWIDTH=2{best_variant}\n"
    )
    with HttpOrigin(rendition_files | {"master": master.encode()}) as origin:
        assert count_packets(f"{origin.url}/master")["video"] == FRAME_COUNT
