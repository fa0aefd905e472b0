"""TCP servers that relay to one port of the loopback address: proxies and a TLS terminator."""

import hashlib
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace

from tests.support.programs import require_program
from tests.support.servers import HOST


@contextmanager
def serve_tcp(handle_connection):
    """Yield the port of a server that calls `handle_connection` with each socket."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                handle_connection(self.request)

    with socketserver.ThreadingTCPServer((HOST, 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def relay_connection(client, port):
    with socket.create_connection((HOST, port)) as origin:
        peers = {origin: client, client: origin}
        while data := (readable := select.select(peers, [], [])[0][0]).recv(1 << 16):
            peers[readable].sendall(data)


@contextmanager
def serve_socks(port):
    """Yield the port of a SOCKS5 proxy, and the list of ports that its clients requested."""
    requested_ports = []

    def handle_connection(client):
        client.recv(256)
        client.sendall(b"\x05\x00")
        requested_ports.append(int.from_bytes(client.recv(256)[-2:]))
        client.sendall(b"\x05\x00\x00\x01" + bytes(6))
        relay_connection(client, port)

    with serve_tcp(handle_connection) as proxy_port:
        yield proxy_port, requested_ports


def create_rsa_certificate(directory):
    path, key_path = directory / "rsa.pem", directory / "rsa.key"
    options = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=camera -addext subjectAltName=IP:{HOST}".split()
    command = [require_program("openssl"), *options, "-out", path, "-keyout", key_path]
    subprocess.run(command, check=True, capture_output=True)
    fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(path.read_text())).hexdigest()
    return SimpleNamespace(path=str(path), key_path=str(key_path), fingerprint=fingerprint)


def serve_tls(port, certificate, ciphers="ECDHE+AESGCM"):
    """A context manager that yields the port of a TLS 1.2 terminator."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(ciphers)
    context.load_cert_chain(certificate.path, certificate.key_path)

    def handle_connection(client):
        with context.wrap_socket(client, server_side=True) as connection:
            relay_connection(connection, port)

    return serve_tcp(handle_connection)
