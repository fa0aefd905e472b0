"""Flow control for MQTT publications at QoS 1.

paho ignores the broker's Receive Maximum, and retransmits its whole backlog after a reconnection. So the
backlog is kept here, and paho gets only the messages that may be in flight.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple

from paho.mqtt.client import Client
from paho.mqtt.reasoncodes import ReasonCode

_MAX_IN_FLIGHT_COUNT = 20

type Acknowledgement = Future[ReasonCode]


class _Message(NamedTuple):
    topic: str
    payload: str | bytes
    retain: bool
    acknowledgement: Acknowledgement


class SendWindow:
    """Any thread may call its methods, which queue a task for its own thread.

    A lock would deadlock: paho holds the mutex that `Client.publish` needs while it reports a PUBACK.
    """

    def __init__(self) -> None:
        self._backlog = deque[_Message]()
        self._in_flight: dict[int, _Message] = {}
        """By message id, in the order of transmission."""
        self._client: Client | None = None
        self._size = 0
        self._tasks = SimpleQueue[Callable[[], None] | None]()
        threading.Thread(target=self._run_tasks, name="mqtt-window", daemon=True).start()

    def publish(self, topic: str, payload: str | bytes, *, retain: bool) -> Acknowledgement:
        message = _Message(topic, payload, retain, Future())
        self._tasks.put(partial(self._backlog.append, message))
        return message.acknowledgement

    def record_acknowledgement(self, message_id: int, reason: ReasonCode) -> None:
        self._tasks.put(partial(self._complete_message, message_id, reason))

    def resume(self, client: Client, receive_maximum: int | None) -> None:
        """Call it from `on_connect`, after which paho would retransmit."""
        client.drop_out_messages()
        size = min(receive_maximum or _MAX_IN_FLIGHT_COUNT, _MAX_IN_FLIGHT_COUNT)
        self._tasks.put(partial(self._reset_window, client, size))

    def pause(self) -> None:
        self._tasks.put(partial(self._reset_window, None, 0))

    def close(self) -> None:
        self._tasks.put(None)

    def _run_tasks(self) -> None:
        while task := self._tasks.get():
            task()
            while self._client and self._backlog and len(self._in_flight) < self._size:
                self._send_message(self._client, self._backlog.popleft())

    def _send_message(self, client: Client, message: _Message) -> None:
        try:
            message_id = client.publish(message.topic, message.payload, qos=1, retain=message.retain).mid
        except ValueError as error:  # an invalid topic
            message.acknowledgement.set_exception(error)
        else:
            self._in_flight[message_id] = message

    def _complete_message(self, message_id: int, reason: ReasonCode) -> None:
        if message := self._in_flight.pop(message_id, None):  # paho also reports messages at QoS 0
            message.acknowledgement.set_result(reason)

    def _reset_window(self, client: Client | None, size: int) -> None:
        self._backlog.extendleft(reversed(self._in_flight.values()))
        self._in_flight, self._client, self._size = {}, client, size
