"""Sources and webhooks behind TLS terminators and proxies."""

import os
import socket
import subprocess
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import pytest
from streamseg_plugins.webhook import Webhook

from streamseg import SourceError, UsageError, analyze
from streamseg.config import load_configuration
from streamseg.runtime.sinks.worker import create_sink
from tests.support.cli import write_three_shots
from tests.support.event_builder import make_event
from tests.support.http_origin import HttpOrigin
from tests.support.media import run_ffmpeg
from tests.support.programs import require_program
from tests.support.relays import create_rsa_certificate, relay_connection, serve_socks, serve_tcp, serve_tls
from tests.support.rtsp_origin import build_interleaved_packets, serve_rtsp
from tests.support.servers import HOST
from tests.support.webhook_receiver import start_receiver

EVENT = make_event("stream.down", 0, reason="timed out")


@pytest.fixture(autouse=True)
def clear_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return create_rsa_certificate(tmp_path_factory.mktemp("certificate"))


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = write_three_shots(tmp_path_factory.mktemp("clip") / "clip.mp4")
    run_ffmpeg(path, "-c copy", path.with_suffix(".ts"))
    return path.with_suffix(".ts")


@pytest.fixture
def refusing_port():
    with socket.socket() as bound:
        bound.bind((HOST, 0))
        yield bound.getsockname()[1]


def assert_source_opens(url, **settings):
    with closing(analyze(url, live=False, **settings)) as events:
        assert next(events).type == "stream.up"


@pytest.fixture(params=["source", "webhook"])
def server(request, clip):
    """Has a `port`, and `assert_opens(base_url, **settings)`, which raises `error_type` on failure."""

    def assert_clip_opens(base_url, **settings):
        assert_source_opens(f"{base_url}/clip.ts", **settings)

    def assert_event_arrives(base_url, **settings):
        with closing(Webhook(f"{base_url}/hook", **settings)) as sink:
            sink.send(EVENT)
        assert [len(events) for events in origin.events.values()] == [1]

    is_source = request.param == "source"
    with HttpOrigin({"clip.ts": clip.read_bytes()}) if is_source else start_receiver() as origin:
        yield SimpleNamespace(
            url=origin.url,
            port=urlsplit(origin.url).port,
            assert_opens=assert_clip_opens if is_source else assert_event_arrives,
            error_type=SourceError if is_source else httpx.TransportError,
        )


@pytest.mark.parametrize("ciphers", ["AES128-GCM-SHA256", "AES256-SHA"])
@pytest.mark.parametrize("key", ["tls_fingerprint", "ca_file"])
def test_https_with_only_rsa_key_exchange_opens(server, certificate, ciphers, key):
    value = certificate.path if key == "ca_file" else certificate.fingerprint.upper()
    with serve_tls(server.port, certificate, ciphers) as port:
        server.assert_opens(f"https://{HOST}:{port}", **{key: value})


def test_pinned_rtsps_with_only_rsa_key_exchange_opens(clip, certificate):
    with (
        serve_rtsp(list(build_interleaved_packets(clip, 0, 0, ()))) as url,
        serve_tls(urlsplit(url).port, certificate, "AES128-SHA") as port,
    ):
        assert_source_opens(f"rtsps://{HOST}:{port}/test", tls_fingerprint=certificate.fingerprint)


@pytest.mark.parametrize("settings", [{}, {"tls_fingerprint": "0" * 64}])
@pytest.mark.parametrize("has_proxy", [False, True])
def test_untrusted_certificate_is_refused(server, certificate, settings, has_proxy, monkeypatch):
    with serve_tls(server.port, certificate) as port, serve_socks(port) as (proxy_port, _):
        monkeypatch.setenv("ALL_PROXY", f"socks5://{HOST}:{proxy_port}" * has_proxy)
        with pytest.raises(server.error_type, match="bad TLS certificate"):
            server.assert_opens(f"https://{HOST}:{port}", **settings)


def test_system_authorities_are_trusted(server, certificate, tmp_path, monkeypatch):
    """OpenSSL's default directory counts beside its default file; httpx by itself reads only one."""
    (tmp_path / "empty.pem").touch()
    (tmp_path / "ca.pem").symlink_to(certificate.path)
    subprocess.run([require_program("openssl"), "rehash", tmp_path], check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "empty.pem"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    with serve_tls(server.port, certificate) as port:
        server.assert_opens(f"https://{HOST}:{port}")


@pytest.mark.parametrize("level", ["option", "defaults", "sink"])
def test_webhook_trusts_the_configured_ca_file(certificate, tmp_path, level):
    (tmp_path / "ca.pem").symlink_to(certificate.path)
    lines = dict.fromkeys(("defaults", "sink"), "") | {level: 'ca_file = "ca.pem"'}
    with start_receiver() as receiver, serve_tls(receiver.server_port, certificate) as port:
        (path := tmp_path / "c.toml").write_text(
            f'[defaults]\n{lines["defaults"]}\n[sinks.webhook]\nurl = "https://{HOST}:{port}/"\n{lines["sink"]}'
        )
        options = {"ca_file": certificate.path} if level == "option" else {}
        with closing(create_sink(load_configuration(path, ["a.mp4"], options).sinks[0])) as sink:
            sink.send(EVENT)
    assert [event["type"] for event in receiver.events["/"]] == ["stream.down"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"ca_file": "absent.pem"}, "not a readable PEM"), ({"tls_fingerprint": "0" * 64}, "needs an https")],
)
def test_webhook_refuses_bad_tls_settings(options, message):
    with pytest.raises(UsageError, match=message):
        Webhook(f"http://{HOST}/", **options)


@pytest.mark.parametrize("entry", ["127.0.0.0/8", HOST, f"{HOST}:PORT", f"http://{HOST}", "*"])
def test_no_proxy_with_ranges_bypasses_the_proxy(server, refusing_port, entry, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks4://{HOST}:{refusing_port}")
    monkeypatch.setenv("NO_PROXY", f"localhost,fd00::/8, [::1]:80,{entry.replace('PORT', str(server.port))}")
    server.assert_opens(server.url)


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_socks_proxy_is_used(server, scheme, monkeypatch):
    with serve_socks(server.port) as (port, requested_ports):
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://{HOST}:{port}")
        monkeypatch.setenv("NO_PROXY", f"localhost,fd00::/8,10.0.0.0/8,{HOST}:1,https://{HOST}")
        server.assert_opens(server.url)
    assert set(requested_ports) == {server.port}


def test_pinned_origin_opens_through_an_http_proxy(server, certificate, monkeypatch):
    methods = []

    def handle_connection(client):
        methods.append(client.recv(4096).split()[0])
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        relay_connection(client, port)

    with serve_tls(server.port, certificate) as port, serve_tcp(handle_connection) as proxy_port:
        monkeypatch.setenv("HTTPS_PROXY", f"{HOST}:{proxy_port}")
        server.assert_opens(f"https://{HOST}:{port}", tls_fingerprint=certificate.fingerprint)
    assert set(methods) == {b"CONNECT"}


@pytest.mark.parametrize(
    ("scheme", "cause"),
    [("socks5", "connection refused"), ("http", "connection refused"), ("socks4", "expected SCHEME://")],
)
def test_unusable_proxy_is_named_without_its_password(server, refusing_port, scheme, cause, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://user:hunter2@{HOST}:{refusing_port}")
    with pytest.raises(server.error_type, match=f"the proxy in ALL_PROXY: {cause}") as error:
        server.assert_opens(server.url)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("reply", "cause"), [(b"", "timed out"), (b"HTTP/1.1 400", "not respond with SOCKS5")]
)
def test_socks_proxy_without_a_valid_reply_fails(server, reply, cause, monkeypatch):
    def handle_connection(client):
        while client.recv(256):
            client.sendall(reply)

    with serve_tcp(handle_connection) as port:
        monkeypatch.setenv("ALL_PROXY", f"socks5://{HOST}:{port}")
        with pytest.raises(server.error_type, match=cause):
            server.assert_opens(server.url, timeout=5 if reply else 0.2)
