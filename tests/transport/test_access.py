import stat
from contextlib import ExitStack

import pytest
import zmq

from streamseg import UsageError, subscribe
from streamseg.config import ServiceSettings
from streamseg.core.addresses import derive_replay_endpoint
from streamseg.transport.keys import generate_key_files, load_curve_access, read_key_pair, read_public_keys
from tests.support.cli import run_streamseg
from tests.support.delivery import find_free_endpoint, receive_events
from tests.support.event_load import serve_events


def test_keygen_writes_private_files_and_does_not_overwrite(tmp_path):
    assert run_streamseg("keygen", tmp_path / "server").returncode == 0
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert [stat.S_IMODE(path.stat().st_mode) for path in files] == [0o600, 0o600]
    assert read_public_keys(tmp_path / "server.pub") == [read_key_pair(tmp_path / "server.key")[0]]
    second_run = run_streamseg("keygen", tmp_path / "server")
    assert (second_run.returncode, "exists" in second_run.stderr) == (2, True)
    assert files == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_key_list_accepts_comments_labels_crlf_and_boms(tmp_path):
    secret, public = generate_key_files(tmp_path / "one")
    hash_prefixed_key = "#" + "a" * 39
    (tmp_path / "list").write_bytes(
        f"\ufeff# clients\r\n\r\n  {public.read_text()}\ufeff{hash_prefixed_key}\tBob".encode()
    )
    assert read_public_keys(tmp_path / "list") == [read_key_pair(secret)[0], hash_prefixed_key.encode()]
    for read, path in ((read_public_keys, secret), (read_key_pair, public)):
        with pytest.raises(UsageError) as raised:
            read(path)
        assert read_key_pair(secret)[1].decode() not in str(raised.value)


def test_only_authorized_clients_receive_messages(tmp_path):
    server, authorized, unauthorized = (
        generate_key_files(tmp_path / name) for name in ("server", "authorized", "unauthorized")
    )
    endpoint, access = (
        find_free_endpoint(),
        load_curve_access(ServiceSettings(key=str(server[0]), allow=str(authorized[1]))),
    )
    with ExitStack() as stack:
        publish, context = (
            stack.enter_context(serve_events(endpoint, access=access)),
            stack.enter_context(zmq.Context()),
        )
        clients = {}
        for keys in (None, unauthorized, authorized):
            for socket_type, address in ((zmq.SUB, endpoint), (zmq.DEALER, derive_replay_endpoint(endpoint))):
                client = clients[keys, socket_type] = stack.enter_context(context.socket(socket_type))
                client.linger = 0
                if keys:
                    client.curve_publickey, client.curve_secretkey = read_key_pair(keys[0])
                    client.curve_serverkey = read_public_keys(server[1])[0]
                client.connect(address)
                client.subscribe(b"") if socket_type == zmq.SUB else client.send(b"{}", zmq.DONTWAIT)
        subscription = stack.enter_context(subscribe(endpoint, key=authorized[0], server_key=server[1]))
        assert publish(10) == receive_events(subscription, 10)
        assert subscription.receive(1.2) is None
        assert {keys for (keys, _), client in clients.items() if client.poll(0)} == {authorized}
        assert clients[authorized, zmq.SUB].poll(0) and clients[authorized, zmq.DEALER].poll(0)


@pytest.mark.parametrize("setting", ["publish", "replay"])
def test_non_local_endpoint_requires_keys_or_insecure(setting):
    with pytest.raises(UsageError, match="--insecure"):
        load_curve_access(ServiceSettings(**{setting: "tcp://*:5557"}))
    assert load_curve_access(ServiceSettings(insecure=True, **{setting: "tcp://*:5557"})) is None


def test_advertised_replay_endpoint_cannot_change_the_host():
    assert derive_replay_endpoint("tcp://a.example:1", "tcp://b.example:7") == "tcp://a.example:7"
    assert derive_replay_endpoint("tcp://a.example:1", "ipc:///run/other") == "tcp://a.example:2"
