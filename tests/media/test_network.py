"""HTTP, HLS and TLS sources, against real servers on the loopback address."""

import base64
import hashlib
import io
import itertools
import logging
import socket
import subprocess
import time
from collections import Counter
from contextlib import closing
from urllib.request import parse_http_list, parse_keqv_list

import pytest
from PIL import Image

from streamseg import Settings, SourceError, analyze
from streamseg.core.sources import parse_source
from streamseg.media.demux.container import iter_containers, open_container
from streamseg.media.demux.playlist import PlaylistCursor
from tests.support.events import analyze_until_failure, filter_events, get_boundary_frames
from tests.support.http_origin import (
    HttpOrigin,
    TlsMediaServer,
    build_playlist,
    create_certificate,
    create_hls_files,
)
from tests.support.media import read_samples, run_ffmpeg
from tests.support.mock_camera import write_camera_clip
from tests.support.programs import require_program
from tests.support.servers import HOST
from tests.support.video import generate_shots

FRAME_COUNT = 40


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Four GOPs of one second."""
    return write_camera_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", (20, 20), fps=10, gop=10)


@pytest.fixture(scope="module")
def hls_files(clip):
    return create_hls_files(clip, clip.parent / "hls")


@pytest.fixture(scope="module")
def encrypted_files(clip):
    key_path, key_info = clip.parent / "key", clip.parent / "key_info"
    key_path.write_bytes(bytes(range(16)))
    key_info.write_text(f"key\n{key_path}\n")
    files = create_hls_files(clip, clip.parent / "encrypted", f"-hls_key_info_file {key_info}")
    return files | {"key": key_path.read_bytes()}


@pytest.fixture(scope="module")
def certificate(clip):
    return create_certificate(clip.parent, "camera")


@pytest.fixture(scope="module")
def tls_server(clip, certificate):
    with TlsMediaServer(certificate, "p@ss") as server:
        server.publish("door", write_camera_clip(clip.parent / "live.mp4"))
        yield server


@pytest.fixture(scope="module")
def jpeg():
    Image.fromarray(generate_shots([1])[0]).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def iter_packet_times(url, cursor=None, **settings):
    with closing(iter_containers(parse_source(url), Settings(**settings), cursor)) as containers:
        for container, _ in containers:
            yield from (
                float(p.pts * p.time_base) for p in container.demux(video=0) if p.size and p.pts is not None
            )


def read_packet_times(url, count=None, **settings):
    with closing(iter_packet_times(url, **settings)) as times:
        return list(itertools.islice(times, count))


def read_events_until(events, event_type):
    result = [next(events)]
    while result[-1].type != event_type:
        result.append(next(events))
    return result


@pytest.mark.parametrize("options", ["", "-hls_segment_type fmp4", "-hls_flags single_file"])
def test_recorded_hls_has_the_times_of_its_file(clip, tmp_path, options):
    with HttpOrigin(create_hls_files(clip, tmp_path / "hls", options)) as origin:
        samples = read_samples(f"{origin.url}/index.m3u8", decode_all=True)
    assert [sample.position.time for sample in samples] == pytest.approx([n / 10 for n in range(FRAME_COUNT)])


def test_mp4_with_its_index_at_the_end_is_read_by_range_requests(clip):
    data = clip.read_bytes()
    index_offset = data.rindex(b"moov") - 4
    padding = (1 << 20).to_bytes(4) + b"free" + bytes((1 << 20) - 8)
    with HttpOrigin({"a.mp4": data[:index_offset] + padding + data[index_offset:]}) as origin:
        assert get_boundary_frames(list(analyze(f"{origin.url}/a.mp4"))) == [20]


def test_master_playlist_reads_one_variant_whose_segments_have_no_extension(hls_files):
    files = {f"high/{name.removesuffix('.ts')}": data for name, data in hls_files.items()}
    files["high/index.m3u8"] = hls_files["index.m3u8"].replace(b".ts", b"")
    files["master"] = b"#EXTM3U\n" + b"".join(
        b"#EXT-X-STREAM-INF:BANDWIDTH=%d,RESOLUTION=160x90\n%b/index.m3u8\n" % variant
        for variant in [(900, b"low"), (3000, b"high"), (1000, b"middle")]
    )
    with HttpOrigin(files) as origin:
        assert len(read_packet_times(f"{origin.url}/master")) == FRAME_COUNT
    assert {name.partition("/")[0] for name, _ in origin.requests} == {"master", "high"}


def test_segment_is_retried(hls_files):
    responses = iter([503, hls_files["index2.ts"]])
    with HttpOrigin(hls_files | {"index2.ts": lambda _: next(responses)}) as origin:
        assert len(read_packet_times(f"{origin.url}/index.m3u8")) == FRAME_COUNT


@pytest.mark.parametrize("missing_number", [0, 1])
def test_missing_segment_fails_a_recording_and_keeps_later_times(tmp_path, missing_number):
    video = write_camera_clip(tmp_path / "long.mp4", (150, 30), fps=5, gop=60)  # segments of 12 s
    files = create_hls_files(video, tmp_path / "hls")
    del files[f"index{missing_number}.ts"]
    with HttpOrigin(files) as origin:
        events, message = analyze_until_failure(f"{origin.url}/index.m3u8")
    assert message.endswith(f"segment {missing_number} could not be read: server returned 404 Not Found")
    assert filter_events(events, "shot.start")[-1].time == pytest.approx(30)
    assert events[-1].reason == "failed"


def test_origin_that_stops_while_a_segment_is_due_is_an_outage(hls_files):
    def stop_origin(handler):
        origin.stop()
        handler.close_connection = True

    playlists = iter([build_playlist([0, 1])])
    files = hls_files | {
        "index.m3u8": lambda _: next(playlists, build_playlist([0, 1, 2])),
        "index2.ts": stop_origin,
    }
    with HttpOrigin(files) as origin, closing(analyze(f"{origin.url}/index.m3u8", live=True)) as events:
        down = read_events_until(events, "stream.down")[-1]
    assert (down.frame, down.reason) == (20, "segment 2 could not be read: connection refused")


def test_encoder_restart_is_an_outage_and_repeats_no_frame(hls_files):
    with (
        HttpOrigin(hls_files | {"index.m3u8": build_playlist([0, 1, 2])}) as origin,
        closing(analyze(f"{origin.url}/index.m3u8")) as events,
    ):
        read_events_until(events, "stream.up")
        origin.files["index.m3u8"] = build_playlist([0, 1, 2, 3], has_ended=True)
        assert read_events_until(events, "stream.down")[-1].frame == FRAME_COUNT
        ended, restarted = origin.files["index.m3u8"], build_playlist([0, 1])
        playlists = iter([ended, restarted])
        origin.files["index.m3u8"] = lambda _: next(playlists, build_playlist([0, 1], has_ended=True))
        assert next(e for e in events if e.type.startswith("stream.")).frame == FRAME_COUNT
        last_event = next(e for e in events if e.type.startswith("stream."))
    assert (last_event.type, last_event.frame) == ("stream.down", FRAME_COUNT + 20)


def test_restart_without_an_end_tag_ends_the_connection(hls_files):
    playlists = iter([build_playlist([2, 3])])
    files = hls_files | {"live": lambda _: next(playlists, build_playlist([0]))}
    with HttpOrigin(files) as origin, pytest.raises(SourceError, match="the playlist was restarted"):
        read_packet_times(f"{origin.url}/live")


def test_variant_keeps_its_audio_rendition(clip, tmp_path):
    options = "-f lavfi -i sine=d=4 -c:v copy -c:a aac -map 0 -map 1 -f hls -hls_segment_type fmp4"
    command = [require_program("ffmpeg"), "-v", "error", "-i", clip, *options.split()]
    command += ["-var_stream_map", "v:0,agroup:a a:0,agroup:a", "-master_pl_name", "master.m3u8"]
    subprocess.run([*command, tmp_path / "%v.m3u8"], check=True)
    with (
        HttpOrigin({path.name: path.read_bytes() for path in tmp_path.iterdir()}) as origin,
        open_container(parse_source(f"{origin.url}/master.m3u8")) as container,
    ):
        counts = Counter(packet.stream.type for packet in container.demux() if packet.size)
    assert counts["video"] == FRAME_COUNT
    assert counts["audio"] >= 4 * 44_100 // 1024


def test_reconnection_skips_the_segments_already_read(hls_files):
    cursor = PlaylistCursor()
    with HttpOrigin(hls_files | {"index.m3u8": build_playlist([0, 1], has_ended=True)}) as origin:
        first_times = read_packet_times(f"{origin.url}/index.m3u8", cursor=cursor, live=True)
        origin.files["index.m3u8"] = build_playlist([0, 1, 2, 3], has_ended=True)
        later_times = read_packet_times(f"{origin.url}/index.m3u8", cursor=cursor, live=True)
    assert len(set(first_times + later_times)) == len(first_times + later_times) == FRAME_COUNT


@pytest.mark.parametrize(
    "template",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nfile://{}\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nfile://{}\n",
        "ffconcat version 1.0\nfile 'file://{}'\n",
    ],
)
def test_playlist_cannot_read_a_local_file(clip, template):
    with HttpOrigin({"list": template.format(clip).encode()}) as origin, pytest.raises(SourceError):
        read_packet_times(f"{origin.url}/list")


def check_basic(handler):
    if handler.headers["Authorization"] == f"Basic {base64.b64encode(b'viewer:p%40ss').decode()}":
        return True
    return handler.send_body(401, headers={"WWW-Authenticate": 'Basic realm="camera"'})


def check_digest(handler):
    def compute_md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    fields = parse_keqv_list(
        parse_http_list(handler.headers.get("Authorization", "").removeprefix("Digest "))
    )
    secret, request = compute_md5("viewer", "camera", "p%40ss"), compute_md5("GET", handler.path)
    if fields.get("response") == compute_md5(secret, "123", request):
        return True
    return handler.send_body(401, headers={"WWW-Authenticate": 'Digest realm="camera", nonce="123"'})


@pytest.mark.parametrize("check_authorization", [check_basic, check_digest])
def test_credentials_go_only_to_the_source_origin(hls_files, check_authorization, caplog):
    caplog.set_level(logging.INFO)
    with HttpOrigin(hls_files) as other, HttpOrigin(hls_files, None, check_authorization) as origin:
        origin.files["index.m3u8"] = hls_files["index.m3u8"].replace(
            b"index1", f"{other.url}/index1".encode()
        )
        origin.files["index2.ts"] = lambda h: h.send_body(302, headers={"Location": f"{other.url}/index2.ts"})
        url = origin.url.replace("://", "://viewer:p%40ss@") + "/index.m3u8?token=hidden"
        assert len(read_packet_times(url)) == FRAME_COUNT
    assert other.requests == [("index1.ts", None), ("index2.ts", None)]
    assert "hidden" not in caplog.text


@pytest.mark.parametrize("scheme", ["https", "rtsps", "rtmps"])
@pytest.mark.parametrize("trust", ["system", "ca_file", "tls_fingerprint", "none", "other_fingerprint"])
def test_tls_source_opens_only_if_trusted(
    scheme, trust, certificate, encrypted_files, tls_server, monkeypatch
):
    if trust == "system":
        monkeypatch.setenv("SSL_CERT_FILE", certificate.path)
    settings = {
        "ca_file": {"ca_file": certificate.path},
        "tls_fingerprint": {"tls_fingerprint": certificate.fingerprint},
        "other_fingerprint": {"tls_fingerprint": "0" * 64, "ca_file": certificate.path},
    }.get(trust, {})
    with HttpOrigin(encrypted_files, certificate) as origin:
        url = f"{origin.url}/index.m3u8" if scheme == "https" else tls_server.get_tls_url("door", scheme)
        count = FRAME_COUNT if scheme == "https" else 5
        if trust in ("none", "other_fingerprint"):
            cause = "self-signed" if trust == "none" else certificate.fingerprint
            with pytest.raises(SourceError, match=f"^bad TLS certificate: .*{cause}"):
                read_packet_times(url, count, **settings)
            assert not origin.requests
        else:
            assert len(read_packet_times(url, count, **settings)) == count


@pytest.mark.parametrize("scheme", ["rtsps", "rtmps"])
def test_certificate_of_another_host_is_rejected(scheme, tmp_path, clip):
    certificate = create_certificate(tmp_path, "other", "DNS:other.invalid")
    with TlsMediaServer(certificate, None) as server:
        server.publish("door", clip)
        with pytest.raises(SourceError, match=r"^bad TLS certificate: IP address mismatch"):
            read_packet_times(server.get_tls_url("door", scheme), 1, ca_file=certificate.path)


@pytest.mark.parametrize("has_tls", [True, False])
def test_pin_also_applies_to_segments(hls_files, certificate, tmp_path, has_tls):
    other_certificate = create_certificate(tmp_path, "other") if has_tls else None
    with HttpOrigin(hls_files, other_certificate) as other, HttpOrigin({}, certificate) as origin:
        origin.files["live"] = build_playlist([0]).replace(b"index", f"{other.url}/index".encode())
        with pytest.raises(SourceError, match="tls_fingerprint"):
            read_packet_times(f"{origin.url}/live", tls_fingerprint=certificate.fingerprint)
    assert not other.requests


def test_mjpeg_has_arrival_times(jpeg):
    def send_frames(handler):
        handler.close_connection = True
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=b\r\n\r\n")
        for _ in range(8):
            handler.wfile.write(b"--b\r\nContent-Type: image/jpeg\r\n\r\n%b\r\n" % jpeg)
            time.sleep(0.2)

    with HttpOrigin({"video": send_frames}) as origin:
        samples = read_samples(f"{origin.url}/video", is_live=True, decode_all=True)
    assert len(samples) == 8
    assert samples[-1].position.time > 0.8  # 0.28 at FFmpeg's assumed 25 fps


def test_snapshot_url_is_polled_only_if_live(jpeg):
    responses = iter([jpeg] * 4)
    with HttpOrigin({"a.jpg": jpeg, "b.jpg": lambda _: next(responses, 503)}) as origin:
        assert "use --live" in analyze_until_failure(f"{origin.url}/a.jpg")[1]
        with closing(analyze(f"{origin.url}/b.jpg", live=True)) as events:
            down = read_events_until(events, "stream.down")[-1]
    assert (down.frame, down.reason) == (4, "server returned 503 Service Unavailable")
    assert down.time > 0.8


def test_dash_fails_at_once_with_the_pipe_command(clip, tmp_path):
    manifest = run_ffmpeg(clip, "-c copy -f dash", tmp_path / "a.mpd")
    with HttpOrigin({"manifest": manifest.read_bytes()}) as origin:
        for source in (f"{origin.url}/manifest", manifest):
            assert "DASH is not supported; pipe it in with `ffmpeg" in analyze_until_failure(source)[1]


def test_silent_rtsp_server_is_a_timeout():
    with socket.create_server((HOST, 0)) as server, pytest.raises(SourceError, match=r"^timed out"):
        read_packet_times(f"rtsp://{HOST}:{server.getsockname()[1]}/door", timeout=0.5)


def test_image_sequence(clip, tmp_path):
    run_ffmpeg(clip, "-start_number 100", tmp_path / "%04d.jpg")
    directory = tmp_path.rename(tmp_path.with_name("100%d"))
    events = list(analyze(directory / "%04d.jpg"))
    assert (get_boundary_frames(events), events[-1].frame) == ([20], FRAME_COUNT)
    (directory / "0110.jpg").unlink()
    assert analyze_until_failure(directory / "%04d.jpg")[1].endswith("lacks number 110")
    assert "no file matches" in analyze_until_failure(directory / "%04d.png")[1]
