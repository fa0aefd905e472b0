"""Sends a transport stream as datagrams that stay on the loopback interface."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.servers import HOST

GROUP = "239.255.0.1"
DATAGRAM_BYTES = 1316


@contextmanager
def transmit_file(path, address):
    def send_datagrams():
        with socket.socket(type=socket.SOCK_DGRAM) as sender, path.open("rb") as file:
            sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(HOST))
            sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)
            while not stop_event.wait(0.002) and (datagram := file.read(DATAGRAM_BYTES)):
                sender.sendto(datagram, address)

    stop_event = threading.Event()
    with ThreadPoolExecutor() as executor:
        executor.submit(send_datagrams)
        try:
            yield
        finally:
            stop_event.set()
