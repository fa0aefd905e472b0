"""Mosquitto with a custom configuration, and a proxy that makes it look like an MQTT 3.1.1 broker."""

import getpass
import select
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.support.programs import require_program
from tests.support.servers import HOST, find_free_port


@contextmanager
def start_mosquitto(directory, extra_config=""):
    """Yield the port and the process."""
    port, path = find_free_port(), directory / "mosquitto.conf"
    path.write_text(
        f"user {getpass.getuser()}\nlistener {port} {HOST}\nallow_anonymous true\n{extra_config}\n"
    )
    with subprocess.Popen([require_program("mosquitto"), "-c", path], stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection((HOST, port)):
                    break
                time.sleep(0.02)
            assert process.poll() is None
            yield port, process
        finally:
            process.kill()


def read_retained(port):
    """Return the retained payloads by topic. Mosquitto sends them before it handles the next request."""
    client, retained, unsubscribed = Client(CallbackAPIVersion.VERSION2), {}, threading.Event()
    client.on_message = lambda _, __, message: (
        message.retain and retained.update({message.topic: message.payload.decode(errors="replace")})
    )
    client.on_unsubscribe = lambda *_: unsubscribed.set()
    client.connect(HOST, port)
    client.subscribe("#")
    client.unsubscribe("#")
    client.loop_start()
    assert unsubscribed.wait(10)
    client.disconnect()
    client.loop_stop()
    return retained


@contextmanager
def start_mqtt_311_proxy(broker_port, rejection):
    """Answer an MQTT 5 CONNECT with the bytes `rejection`, and forward other versions. Yields the port."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            if b"MQTT\x05" in self.request.recv(64, socket.MSG_PEEK):
                self.request.recv(4096)
                return self.request.sendall(rejection)
            with socket.create_connection((HOST, broker_port)) as broker, suppress(OSError):
                peers = {broker: self.request, self.request: broker}
                while data := (readable := select.select(peers, [], [])[0][0]).recv(4096):
                    peers[readable].sendall(data)

    with socketserver.ThreadingTCPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
